"""Runs `init`: it infers a manifest, has a worker explore for one, or adopts the last draft."""

import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from rich.text import Text

from fleet_rlm.cli.display import questions, verdicts
from fleet_rlm.cli.display.terminal import console, plain, print_hanging, print_json, print_lines, usage_text
from fleet_rlm.cli.display.timeline import step_printer
from fleet_rlm.cli.flags import lending_arguments
from fleet_rlm.domain.check import Exploration
from fleet_rlm.domain.text import without_credentials
from fleet_rlm.fleet import Fleet
from fleet_rlm.formats.manifest import MANIFEST
from fleet_rlm.workspace.repository import is_url

_CHOICES = {
    "repository": f"write it to {MANIFEST}, for you to commit",
    "home": "keep it in fleet-rlm's home, for this repository",
    "drop": "delete the draft",
}
_LISTED_FILES = 20


@dataclass(frozen=True)
class Init:
    repo: str
    settings: dict[str, Any]
    as_json: bool

    def infer(self, *, claude: bool, home: bool) -> None:
        files = Fleet(**self.settings).init(self.repo, claude=claude, home=home)
        written, kept = ([name for name, is_new in files.items() if is_new is wanted] for wanted in (True, False))
        if self.as_json:
            print_json({"written": written, "kept": kept})
            return
        self._print("\n".join(f"{'wrote' if is_new else 'kept '} {name}" for name, is_new in files.items()))
        if not home and (overruling := next((name for name in kept if Path(name).is_absolute()), None)):
            self._print(f"\nWhile {overruling} exists, it is used in the place of {MANIFEST}.")
        if written:
            commit = "" if home else " and commit them, since a mission sees only commits"
            self._print(f"\nLook them over{commit}. Then run `{self._doctor}`.")

    def adopt(self, *, home: bool) -> None:
        adopted = self._adopt(Fleet(**self.settings), home=home)
        if self.as_json:
            print_json({"adopted": adopted})

    def explore(self, limits: dict[str, Any], *, adopt: bool, home: bool) -> NoReturn:
        fleet = Fleet(**self.settings)
        exploration = fleet.explore(self.repo, **limits, on_progress=step_printer("yellow"))
        self._show(exploration)
        choice = None
        if adopt and exploration.proof.ok:
            choice = "home" if home or is_url(self.repo) else "repository"
        elif questions.can_ask():
            choice = self._ask(exploration)
        adopted = self._adopt(fleet, home=choice == "home") if choice in ("repository", "home") else None
        if choice == "drop":
            exploration.draft.unlink(missing_ok=True)
            self._print("Dropped it.")
        elif not adopted:
            self._explain_adoption(exploration, home=home or is_url(self.repo))
        if self.as_json:
            print_json({"ok": exploration.proof.ok, "adopted": adopted, **exploration.model_dump(mode="json")})
        if not exploration.proof.ok or choice == "drop":
            sys.exit(1)
        sys.exit(0 if adopted else 3)

    def _show(self, exploration: Exploration) -> None:
        out, proof = console(stderr=self.as_json), exploration.proof
        out.print("\nThe manifest", style="bold")
        self._print(exploration.manifest.rstrip())
        if exploration.summary:
            out.print("\nThe worker says", style="bold")
            out.print(plain(f"{exploration.summary}\n{exploration.left_undone}".strip()))
        out.print("\nIn a clean sandbox", style="bold")
        for check in proof.checks:
            verdicts.print_check(out, check)
        self._print(f"\nTests passed: {proof.tests_passed:,} of {proof.tests_heard:,} heard")
        self._print(
            f"Test files heard: {proof.test_files - len(proof.unheard_files):,} of {proof.test_files:,} present"
        )
        if names := list(proof.unheard_files[:_LISTED_FILES]):
            if more := len(proof.unheard_files) - len(names):
                names.append(f"and {more:,} more, which --json lists")
            print_hanging(out, Text("Not heard: ", "yellow"), plain("\n".join(names)))
        if used := usage_text(exploration.usage):
            out.print(f"Exploring used {used}.", style="dim")
        if not proof.ok:
            out.print("The manifest is not proven.", style="bold red")

    def _ask(self, exploration: Exploration) -> str | None:
        """Ask what to do with the draft. Returns None if the user leaves the choice for later."""
        errors = console(stderr=True)
        choices = [name for name in _CHOICES if name != "repository" or not is_url(self.repo)]
        errors.print(plain(f"\nYou can edit the draft before you answer: {exploration.draft}"), soft_wrap=True)
        for name in choices:
            errors.print(Text.assemble((f"  {name[0]}  ", "bold"), _CHOICES[name]))
        hint = f"Type one of {', '.join(name[0] for name in choices)}. Enter alone leaves it for later."
        try:
            while typed := (questions.read(errors, lambda: True, hint) or "").strip().lower():
                if chosen := next((name for name in choices if name.startswith(typed)), None):
                    return chosen
        except KeyboardInterrupt:
            with suppress(OSError):  # The terminal may be what has gone.
                self._explain_adoption(exploration, home=is_url(self.repo))
            raise
        return None

    def _explain_adoption(self, exploration: Exploration, *, home: bool) -> None:
        command = self._command("init", "--adopt", *(["--home"] if home else []))
        other = "" if home else "\nAdd --home to keep it out of the repository."
        self._print(f"\nThe draft is in {exploration.draft}, and is not in use. To adopt it:\n  {command}{other}")

    def _adopt(self, fleet: Fleet, *, home: bool) -> str:
        file = fleet.adopt(self.repo, home=home, on_note=self._print)
        if home:
            self._print(f"Wrote {file}. It is used for this repository from now on.")
        else:
            self._print(f"Wrote {file}. Commit it, since a mission sees only commits.")
        if not is_url(self.repo):
            self._print(f"`{self._doctor}` tries it as a mission would.")
        return str(file)

    @property
    def _doctor(self) -> str:
        return self._command("doctor", *lending_arguments(self.settings))

    def _command(self, name: str, *words: str) -> str:
        place = [] if self.repo == "." else ["--repo", without_credentials(self.repo)]
        return shlex.join(["fleet-rlm", name, *place, *words])

    def _print(self, text: str) -> None:
        print_lines(text, stderr=self.as_json)
