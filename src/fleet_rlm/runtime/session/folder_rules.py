"""Gives an agent a folder's own rules when it first works there.

They go into a tool's result, so the prompt still grows only at its end. The stored results show which rules were given,
so nothing else has to be stored for a resume.
"""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property

from fleet_rlm.domain.events import Note, Report
from fleet_rlm.domain.step import Step, Window
from fleet_rlm.runtime.agent_rules import FILE_NAMES, MAX_DOCUMENT, AgentRules, read_rules
from fleet_rlm.runtime.prompts import agent_rules as prompts
from fleet_rlm.workspace.tree import Tree


class FolderRules:
    def __init__(self, tree: Tree, report: Report) -> None:
        """`tree` is the commit that the agent starts on, so the agent cannot write rules for itself."""
        self._tree, self._report = tree, report
        self._read: dict[str, AgentRules] = {}
        self._given_in: dict[str, int] = {}
        """For each folder, the number of the step in which this process gave its rules."""

    def due(self, paths: Sequence[str], steps: Sequence[Step], window: Window) -> str:
        """Return what to add to the result of a call on these paths. `steps` are those before the call's own."""
        added = ""
        for folder in dict.fromkeys(folder for path in paths for folder in self._folders_above(path)):
            heading, rules = prompts.folder_heading(folder), self._rules(folder)
            is_in_this_step = self._given_in.get(folder) == len(steps)
            if is_in_this_step or _has(steps[max(window.blanked, window.dropped) :], heading):
                continue
            if _has(steps, heading):  # Compaction took them. In a small context, the whole text would fill it again.
                text = prompts.reminder(folder, rules)
            else:
                text = prompts.for_folder(folder, rules) if rules.texts else ""
                if added and len(added + text) > MAX_DOCUMENT:  # They come with the next call in that folder.
                    continue
                while rules.warnings:
                    self._report(Note(text=rules.warnings.pop(0)))
            added += text
            self._given_in[folder] = len(steps)
        return added

    @cached_property
    def _folders(self) -> set[str]:
        endings = [f"/{name}" for name in FILE_NAMES]
        return {path.removesuffix(end) for path in self._tree.entries for end in endings if path.endswith(end)}

    def _folders_above(self, path: str) -> Iterator[str]:
        """Yield the folders with rules that hold a path, the outermost first."""
        if self._folders and (real := self._tree.resolve(path)):
            parts = real.split("/")
            folders = ("/".join(parts[:length]) for length in range(1, len(parts) + 1))
            yield from (folder for folder in folders if folder in self._folders)

    def _rules(self, folder: str) -> AgentRules:
        """Read a folder's rules, without the files that those of the folders above it already hold."""
        if folder not in self._read:
            above = ["", *self._folders_above(posixpath.dirname(folder))] if folder else []
            known = {path for outer in above for path in self._rules(outer).texts}
            self._read[folder] = read_rules(self._tree, folder, known)
        return self._read[folder]


def _has(steps: Sequence[Step], heading: str) -> bool:
    return any(heading in result for step in steps for result in step.results)
