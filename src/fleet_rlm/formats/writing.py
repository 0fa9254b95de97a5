"""Writes a mission as a folder in Factory's form."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import Assertion, Feature
from fleet_rlm.domain.text import encodable
from fleet_rlm.domain.views import HandoffRecord
from fleet_rlm.formats.contracts import CONTRACT, contract_text
from fleet_rlm.formats.feature_removal import claims_of
from fleet_rlm.formats.folders import FACTORY_FILES, PLANNED

_OMITTED_IF_EMPTY = ("fulfills", "mayChangeTests", "offLimits", "acceptance")
_SEVERITIES = {
    **dict.fromkeys(("blocking", "blocker", "critical", "high"), "blocking"),
    **dict.fromkeys(("suggestion", "info", "nit"), "suggestion"),
}


def write_mission(
    folder: Path,
    features: Sequence[Feature],
    *,
    brief: str = "",
    contract: Sequence[Assertion] = (),
    handoffs: Sequence[HandoffRecord] = (),
    commits: Mapping[str, str] = {},
    factory_files: Mapping[str, bytes] = {},
) -> list[Path]:
    """Writes into a new or empty folder, and returns the files."""
    texts = {"features.json": _json({"features": [_feature(feature) for feature in features]}), "mission.md": brief}
    texts[CONTRACT] = contract_text(contract) if contract else ""
    if contract or brief:
        texts[PLANNED] = _json(claims_of(features))
    last = {record.feature: record for record in handoffs}
    for position, record in enumerate(handoffs, 1):
        slug = re.sub(r"[^A-Za-z0-9_-]+", "-", record.feature)[:80].strip("-") or "feature"
        commit = commits.get(record.feature) if last[record.feature] is record else None
        texts[f"handoffs/{position:04}__{slug}__attempt-{record.attempt}.json"] = _json(_envelope(record, commit))
    files = {name: encodable(text).encode() for name, text in texts.items()}
    files |= {_folder_path(key): data for key, data in factory_files.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FleetError(f"{folder} is not empty. Name a new or empty folder.")
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch(0o777 if data.startswith(b"#!") and name not in texts else 0o666, exist_ok=False)
            (folder / name).write_bytes(data)
    except OSError as error:
        raise FleetError(f"Cannot write {error.filename or folder}: {error.strerror}. Name another folder.") from None
    return [folder / name for name in files]


def _json(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _feature(feature: Feature) -> dict[str, Any]:
    whole = feature.replace(status=feature.status or "pending")  # Factory requires one.
    fields = whole.model_dump(mode="json", exclude_none=True)
    return {key: value for key, value in fields.items() if value or key not in _OMITTED_IF_EMPTY}


def _envelope(record: HandoffRecord, commit: str | None) -> dict[str, Any]:
    handoff = record.handoff.model_dump(mode="json", exclude_none=True)
    handoff["tests"].setdefault("coverage", "")
    for issue in handoff["discoveredIssues"]:
        issue["severity"] = _SEVERITIES.get(issue["severity"].strip().lower(), "non_blocking")
    if isinstance(feedback := handoff.get("skillFeedback"), str):
        handoff["skillFeedback"] = {"followedProcedure": True, "deviations": [], "suggestedChanges": [feedback]}
    return {
        "featureId": record.feature,
        "successState": handoff.pop("successState"),
        "returnToOrchestrator": handoff.pop("returnToOrchestrator"),
        **({"commitId": commit} if commit else {}),
        "attempt": record.attempt,
        "result": record.result,
        **({"verdict": record.verdict.model_dump(mode="json")} if record.verdict else {}),
        "handoff": handoff,
    }


def _folder_path(key: str) -> str:
    parts = key.removeprefix(".factory/").split("/")
    if parts[0] not in FACTORY_FILES or {"", ".", ".."} & set(parts) or not key.isprintable():
        raise FleetError(f"{key!r} cannot be part of a mission folder. It holds only {', '.join(FACTORY_FILES)}.")
    return "/".join(parts)
