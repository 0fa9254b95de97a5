"""Reads the documents that Kiro, spec-kit and OpenSpec keep beside a tasks.md, as its brief."""

from pathlib import Path

from fleet_rlm.formats.folders import MissionFolder

ROOM = 16_000
"""How much of a brief a worker is shown. A design that would push the spec out of it is left out."""
_SPECS = ("proposal.md", "requirements.md", "bugfix.md", "spec.md")
_DESIGNS = ("design.md", "plan.md")
_MAX_SPECS = 100
_PLACE = (
    "The spec and the design of this work are in a folder whose path ends in {folder}. If it is among your files, "
    "read there what is left out or cut below."
)


def has_spec(file: Path) -> bool:
    return file.name.lower() == "tasks.md" and any(file.with_name(name).is_file() for name in _SPECS)


def brief_with_specs(file: Path, brief: str) -> tuple[str, list[str]]:
    """Returns the brief, and warnings. `brief` is the plan's own text outside its tasks."""
    if file.name.lower() != "tasks.md":
        return brief, []
    root, folder = file.parent, MissionFolder(file.parent, named=False)
    changed = sorted(root.glob("specs/**/spec.md"))[:_MAX_SPECS] if (root / "proposal.md").is_file() else []

    def document(name: str) -> str:
        text = folder.text(name).strip()
        return f"From {name}:\n\n{text}" if text else ""

    parts = [document(name) for name in (*_SPECS, *(path.relative_to(root).as_posix() for path in changed))]
    warnings = []
    for name in _DESIGNS:
        if (design := document(name)) and sum(len(part) + 2 for part in (*parts, design, brief)) > ROOM - 500:
            warnings.append(f"{root / name} does not fit in the brief. Commit it, or give it with --context.")
        else:
            parts.append(design)
    if not (any(parts) or warnings):
        return brief, folder.warnings
    place = _PLACE.format(folder="/".join(root.absolute().parts[-2:]))
    return "\n\n".join(filter(None, [place, *parts, brief])), [*folder.warnings, *warnings]
