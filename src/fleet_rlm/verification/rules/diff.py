"""Rules on the files of a change."""

from collections.abc import Iterator, Sequence

from fleet_rlm.domain.text import count
from fleet_rlm.domain.verdict import Finding
from fleet_rlm.formats.manifest import MANIFEST
from fleet_rlm.verification.evidence import Evidence, Location, Structure
from fleet_rlm.verification.rules.messages import MAX_DETAILED


def findings(evidence: Evidence) -> Iterator[Finding]:
    diff = evidence.diff
    if not diff.paths:
        yield Finding(rule="empty-change", severity="reject", message="No file has changed.")
    for path in diff.off_limits[:MAX_DETAILED]:
        yield Finding(rule="off-limits", severity="reject", message=f"{path} is off limits.", path=path)
    for path in diff.nested_repositories:
        message = f"{path} is a git repository of its own, so its files are not in the change. Remove {path}/.git."
        yield Finding(rule="nested-repository", severity="reject", message=message, path=path)
    yield from _structure(evidence.structure)
    if evidence.install_failure is not None:
        message = "The changed dependencies do not install."
        yield Finding(rule="install-failed", severity="reject", message=message, evidence=evidence.install_failure)
    for path, line, kind in diff.secrets[:MAX_DETAILED]:
        message = f"{path}, line {line}, seems to hold {kind}."
        yield Finding(rule="secret", severity="review", message=message, path=path)
    for path, _, size in diff.huge_files[:MAX_DETAILED]:
        yield Finding(rule="huge-file", severity="review", message=f"{path} is {size}.", path=path)
    for path in diff.leftovers[:MAX_DETAILED]:
        message = f"{path} looks like a backup or a leftover of an edit. Delete it, unless it is meant to land."
        yield Finding(rule="leftover-file", severity="review", message=message, path=path)
    if diff.new_known_failures:
        added = ", ".join(diff.new_known_failures[:MAX_DETAILED])
        message = f"The change adds to `knownFailures`, which only a person may do: {added}."
        yield Finding(rule="known-failures-added", severity="review", message=message, path=MANIFEST)
    for path, line, text in evidence.runner_detection[:MAX_DETAILED]:
        message = f"{path}, line {line}, asks whether it is being tested, so its tests may not show what it does."
        yield Finding(rule="detects-runner", severity="review", message=message, path=path, evidence=text)
    yield from _notes("suppression-added", evidence.suppressions, "turns a check off")
    what = "imports a package that is declared only for development, so users may not have it"
    yield from _notes("development-import", evidence.development_imports, what)
    for old, new in diff.changed_gates:
        message = f"The change {'rewords' if new else 'removes'} the {old.name} gate. It was judged by the old one."
        both = f"Before: {old.command}" + (f"\nAfter: {new.command}" if new else "")
        yield Finding(
            rule="gate-changed", severity="review", message=message, evidence=both, gate=old.name, path=MANIFEST
        )
    if paths := evidence.configuration[:MAX_DETAILED]:
        message = f"Configuration has changed, so the gates were also run without that: {', '.join(paths)}."
        yield Finding(rule="configuration-changed", severity="note", message=message, path=paths[0])


def _notes(rule: str, places: Sequence[Location], what: str) -> Iterator[Finding]:
    """Yield a note at each place, and past `MAX_DETAILED` of those, one that lists the rest."""
    for path, line, text in places[:MAX_DETAILED]:
        message = f"{path}, line {line}, {what}."
        yield Finding(rule=rule, severity="note", message=message, path=path, line=line, evidence=text)
    if rest := places[MAX_DETAILED:]:
        listed = "\n".join(f"{path}:{line}: {text}" for path, line, text in rest[:100])
        message = f"The same holds for {count(len(rest), 'more line')}."
        yield Finding(rule=rule, severity="note", message=message, evidence=listed)


def _structure(structure: Structure) -> Iterator[Finding]:
    for path, line, name in structure.dangling[:MAX_DETAILED]:
        message = f"{path}, line {line}, refers to {name}, which is not there."
        yield Finding(rule="dangling-import", severity="reject", message=message, path=path)
    for cycle in structure.cycles[:MAX_DETAILED]:
        message = f"These modules now import each other as they load: {', '.join(cycle[:MAX_DETAILED])}."
        yield Finding(rule="import-cycle", severity="reject", message=message, path=cycle[0])
    if structure.breakages:
        listed = structure.breakages[:100]
        message = f"The public API has {count(len(structure.breakages), 'breaking change')}: {'; '.join(listed[:3])}."
        yield Finding(rule="api-changed", severity="note", message=message, evidence="\n".join(listed))
