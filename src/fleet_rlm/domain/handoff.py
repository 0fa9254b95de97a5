"""What a worker claims when it ends. The field descriptions reach the model and the published schema."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fleet_rlm.domain.base import FactoryModel, Lines, Prose


def _bare(field: str) -> BeforeValidator:
    """Take a plain string for an object with only this field."""
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)


class CommandRun(FactoryModel):
    command: str = Field(description="Exactly as it was run.")
    exit_code: int
    observation: Prose = ""


class InteractiveCheck(FactoryModel):
    action: str
    observed: Prose = ""


class Verification(FactoryModel):
    commands_run: tuple[CommandRun, ...] = ()
    interactive_checks: tuple[Annotated[InteractiveCheck, _bare("action")], ...] = ()


class AddedCase(FactoryModel):
    name: str = Field(description="As the test runner names it.")
    verifies: Prose = ""


class AddedFile(FactoryModel):
    file: str
    cases: tuple[Annotated[AddedCase, _bare("name")], ...] = ()


class ClaimedTests(FactoryModel):
    added: tuple[AddedFile, ...] = ()
    changed_on_purpose: Lines = Field(
        (), description="Names of existing tests that had to change or go.", exclude_if=lambda names: not names
    )


class DiscoveredIssue(FactoryModel):
    description: Prose
    severity: str = Field("non_blocking", description="blocking, non_blocking or suggestion.")
    suggested_fix: Prose = ""


class Handoff(FactoryModel):
    salient_summary: Prose = Field(min_length=1, description="What was done and how it was checked, in 1-4 sentences.")
    what_was_implemented: Prose = ""
    what_was_left_undone: Prose = Field("", description="Empty if nothing.")
    verification: Verification = Verification()
    tests: ClaimedTests = ClaimedTests()
    discovered_issues: tuple[Annotated[DiscoveredIssue, _bare("description")], ...] = Field(
        (), description="Problems that were noticed outside this feature."
    )
    success_state: Literal["success", "partial", "failure"] = Field(
        "success", description="Only success is verified and can land."
    )
    return_to_orchestrator: bool = Field(False, description="True if a person must decide before work can go on.")
    skill_feedback: Prose | dict[str, Any] | None = Field(
        None, description="Where the procedure was wrong or unclear, if anywhere."
    )


def schema_text() -> str:
    """Render the JSON Schema that `make schema` publishes as docs/handoff.schema.json."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Handoff.model_json_schema()}
    return json.dumps(schema, indent=2)
