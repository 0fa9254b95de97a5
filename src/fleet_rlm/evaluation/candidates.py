"""A candidate is what an evaluation measures: a skill's text and files, with a model and an agent."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fleet_rlm.app_context import AppContext
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import DEFAULT_AGENT, ROUND_SKILL, Skill
from fleet_rlm.domain.text import printable
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.runtime.skills import BASE_SKILL, IN_REPOSITORY, Skills, skill_at


@dataclass(frozen=True)
class Candidate:
    label: str
    skill: Skill
    app: AppContext
    """Its settings name the model and the agent."""
    model: str

    @cached_property
    def factory_files(self) -> Mapping[str, bytes]:
        """The skill as files that stand in for the repository's own, so that every base commit has it."""
        folder = f"{IN_REPOSITORY[0]}/{slug(self.skill.name)}"
        files = {f"{folder}/{name}": read() for name, read in self.skill.files.items()}
        return files | {f"{folder}/SKILL.md": self.skill.text.encode()}

    @cached_property
    def digest(self) -> str:
        parts = self.model, sorted(self.factory_files.items()), *([self.agent] if self.agent != DEFAULT_AGENT else [])
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @property
    def agent(self) -> str:
        return self.app.settings.agent

    def with_body(self, body: str) -> "Candidate":
        text, old = printable(self.skill.text), self.skill.body
        if body.strip() == old:
            return self
        head = text[: text.rindex(old)] if old else f"{text.rstrip()}\n\n"
        return replace(self, skill=replace(self.skill, body=body.strip(), text=f"{head}{body.strip()}\n"))


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[:80].strip("-.") or "skill"


def find_skill(name: str, known: Skills) -> Skill:
    """Find a skill by its name, or by the path of its folder or its file."""
    is_path = os.sep in name or name.endswith(".md")
    skill = skill_at(Path(expanded(name)).absolute()) if is_path else known.get(name)
    if skill.name in (BASE_SKILL, ROUND_SKILL):
        raise FleetError(f"{skill.name} builds no feature by itself. Name a skill such as backend-worker.")
    return skill
