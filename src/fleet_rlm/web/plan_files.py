"""Moves a pending plan's files between the database, where they are kept, and folders, from which plans are read."""

import hashlib
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from fleet_rlm.domain.errors import ConflictError, FleetError
from fleet_rlm.domain.plan import PendingPlan
from fleet_rlm.domain.store import Plans
from fleet_rlm.formats.contracts import CONTRACT
from fleet_rlm.formats.model import Plan
from fleet_rlm.formats.writing import write_mission
from fleet_rlm.orchestrator.start import request
from fleet_rlm.serving.context import ServerContext

Files = Mapping[str, bytes]
EDITABLE = {"text": "features.json", "brief": "mission.md", "contract": CONTRACT}
"""The files that the page can edit, by the names of their fields."""


def digest(files: Files) -> str:
    """Hash the editable files, so that a change to them is noticed."""
    return hashlib.sha256(b"\0".join(files.get(name, b"") for name in EDITABLE.values())).hexdigest()


@contextmanager
def temporary_folder(files: Files) -> Iterator[Path]:
    """Yield a folder that holds these files. An error names them without it, as the user knows them."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
        try:
            yield Path(folder)
        except FleetError as error:
            error.args = (str(error).replace(f"{folder}/", ""),)
            raise


def from_folder(folder: Path) -> dict[str, bytes]:
    """Read a folder's files, except for links that lead out of it and odd names, which no plan would use."""
    inside = (path for path in folder.rglob("*") if path.is_file() and path.resolve().is_relative_to(folder.resolve()))
    named = {path.relative_to(folder).as_posix(): path for path in inside}
    return {name: path.read_bytes() for name, path in named.items() if name.isprintable()}


def from_plan(plan: Plan) -> Files:
    with temporary_folder({}) as folder:
        write_mission(folder, plan.features, brief=plan.brief, contract=plan.contract, factory_files=plan.factory_files)
        return from_folder(folder)


def parse(files: Files, name: str = "") -> Plan:
    """Read the files as a mission folder, or read the one with this name as a plan."""
    with temporary_folder(files) as folder:
        plan = request.plan_of(folder / name, None)
    return replace(plan, warnings=tuple(warning.replace(f"{folder}/", "") for warning in plan.warnings))


def parse_upload(name: str, data: bytes) -> Plan:
    safe_name = re.sub(r"[^\w .()-]|^\.", "_", name)[-60:]
    plan = parse({safe_name: data}, safe_name)
    if re.fullmatch(r"(?i)tasks(?: ?\(\d+\))?\.md", name):  # A browser numbers a second download.
        alone = f"{name} was uploaded without the spec beside it. If it has one, give its path, or edit the brief."
        return replace(plan, warnings=(alone, *plan.warnings))
    return plan


def import_from_home(server: ServerContext) -> None:
    """Move into the database the plans that earlier versions kept as `plans/ID.json` and the folder `plans/ID`.

    The JSON file goes only after the plan is stored, so an import that is cut off is repeated. The folder stays.
    """
    for file in sorted((server.home / "plans").glob("*.json")):
        folder = file.with_suffix("")
        try:
            plan, files = PendingPlan.model_validate_json(file.read_bytes()), {}
            if plan.is_ready and not plan.mission:
                request.plan_of(folder, None)  # A broken plan stays where its files can be corrected.
                files = from_folder(folder)
            _create_once(server.store.plans, plan, files)
            file.unlink(missing_ok=True)
        except ValidationError:
            server.notify(f"{file} is damaged. Remove it, and plan again.")
        except (FleetError, OSError) as error:
            if file.exists():  # Otherwise another server has just imported it.
                server.notify(f"The plan in {folder} stays there until the next start. {error}")
        else:
            if files:
                server.notify(f"The plan in {folder} is now in the database. Edits to that folder no longer reach it.")


def _create_once(plans: Plans, plan: PendingPlan, files: Files) -> None:
    """Store a plan unless it is there already. If a plan from another home has its id, it gets a longer one."""
    try:
        plans.create(plan, files)
    except ConflictError:
        with plans.read(plan.id) as tx:
            is_same = tx.plan.created_at == plan.created_at
        if not is_same:
            _create_once(plans, plan.replace(id=f"{plan.id}-2"), files)
