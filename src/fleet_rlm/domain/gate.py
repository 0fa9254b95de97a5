"""A repository's own commands: the gates by which it judges itself, and the services that it needs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from fleet_rlm.domain.base import Frozen
from fleet_rlm.domain.sandbox import Sandbox

TEST, LINT, TYPECHECK, PRE_COMMIT = "test", "lint", "typecheck", "pre-commit"
PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"


@dataclass(frozen=True)
class Gate:
    name: str
    command: str
    origin: str
    probe: str | None = None
    """A command that succeeds where the gate's tool is installed. A gate in the manifest has none: it must run."""
    folder: str = ""
    """The folder of the project that it judges. The command still starts at the repository's root."""
    language: str = ""
    """That project's language: `python`, `javascript`, `go` or `rust`. It is empty where we cannot tell."""
    fallback: "Gate | None" = field(default=None, repr=False)
    """The gate that takes its place where its tool is not installed."""
    junit: str | None = None
    shown: str | None = None
    """What a person would type, if not the command."""
    parts: "tuple[Gate, ...]" = ()
    """The gates of several projects that this one joins. Each runs, whether or not another fails."""
    left_out: tuple[str, ...] = ()
    """The commands in the project's own test script that need a browser, and that an inferred gate does without."""
    keeps_going: bool = False
    """Whether the package scripts that it runs carry on past a command that fails."""

    @property
    def shown_command(self) -> str:
        return self.shown or self.command

    @classmethod
    def joined(cls, gates: "Sequence[Gate]") -> "Gate":
        """Join the gates of one name in several projects into one gate."""
        if len(gates) == 1:
            return gates[0]
        command = " && ".join(f"({gate.shown_command})" for gate in gates)
        origins = ", ".join(dict.fromkeys(gate.origin for gate in gates))
        return cls(gates[0].name, command, origins, parts=tuple(gates))

    def keeping_going(self) -> "Gate":
        """Return the same gate, made to carry on past a suite that fails."""
        parts = tuple(part.keeping_going() for part in self.parts)
        return replace(
            self, command=without_stops(self.command), shown=self.shown_command, parts=parts, keeps_going=True
        )

    def as_installed_in(self, sandbox: Sandbox) -> "Gate | None":
        """Return the form of this gate that can run in a sandbox, if there is one."""
        if self.parts:
            installed = [gate for part in self.parts if (gate := part.as_installed_in(sandbox))]
            return Gate.joined(installed) if installed else None
        return self if self.is_installed_in(sandbox) else self.fallback

    def is_installed_in(self, sandbox: Sandbox) -> bool:
        return self.probe is None or sandbox.run(self.probe, timeout=60).ok


def without_stops(command: str) -> str:
    """Rewrite a shell command to carry on where one of its commands, make targets or Cargo suites fails."""
    command = re.sub(r"\bcargo test\b(?!.*--no-fail-fast)", "cargo test --no-fail-fast", command)
    command = re.sub(r"\b(run-[sp]|npm-run-all)(?= )", r"\1 --continue-on-error", command)
    return re.sub(r" *&& *", "; ", re.sub(r"\bmake(?= |$)", "make --ignore-errors", command))


class Service(Frozen):
    """A server that a project needs while it is worked on or tested."""

    start: str
    stop: str | None = None
    healthcheck: str | None = None
    port: int | None = None
    depends_on: tuple[str, ...] = ()
    timeout: float = 30
    """Seconds in which it must become healthy."""


def find_test_gate(gates: Iterable[Gate]) -> Gate | None:
    return next((gate for gate in gates if gate.name == TEST), None)
