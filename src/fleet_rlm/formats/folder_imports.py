"""Reads the documents that a mission folder's AGENTS.md imports with `@path`."""

import os
from pathlib import Path

from fleet_rlm.formats.rule_imports import MAX_HOPS, as_imported, imported_names, is_document, without_punctuation
from fleet_rlm.formats.source import read_text

MAX_IMPORTS = 100


def imported_documents(folder: Path, rules: str, warnings: list[str]) -> list[str]:
    """Returns the documents that `rules` lead to, the nearest first, and adds a warning for each that is left out.

    Only prose within the folder counts. A features file holds acceptance commands, which no worker may see.
    """
    root = folder.resolve()
    seen, queue = {root / "mission.md", root / "AGENTS.md"}, [(root / "AGENTS.md", rules, 0)]
    for importer, text, hops in queue:
        for name in map(without_punctuation, imported_names(text)):
            file = Path(os.path.realpath(importer.parent / name))
            is_there = file.is_relative_to(root) and os.path.isfile(file)  # noqa: PTH113  It takes any name.
            if file in seen or not (is_there or is_document(name)):  # Such as `@someone`.
                continue
            seen.add(file)
            left_out = f"{folder / importer.relative_to(root)} imports {name[:200]}, which agents do not get"
            if not is_there:
                warnings.append(f"{left_out}: it is not in the mission folder. Put a copy there.")
            elif not is_document(file.name):
                warnings.append(f"{left_out}: a mission folder can import only Markdown and text files.")
            elif hops >= MAX_HOPS or len(queue) > MAX_IMPORTS:
                warnings.append(f"{left_out}: there may be {MAX_IMPORTS} imports, {MAX_HOPS} deep. Import fewer.")
            else:
                queue.append((file, read_text(file), hops + 1))
    return [as_imported(file.relative_to(root).as_posix(), text.strip()) for file, text, _ in queue[1:]]
