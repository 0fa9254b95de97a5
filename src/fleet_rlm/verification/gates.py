"""A gate: a command by which a repository judges itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.verification.results import Run

TEST, PRE_COMMIT = "test", "pre-commit"


@dataclass(frozen=True)
class Gate:
    name: str
    command: str
    origin: str
    probe: str | None = None
    """Succeeds where the gate's tool is installed. A gate in the manifest has none: it must run."""
    junit: str | None = None
    shown: str | None = None
    """What a person would type, if not the command."""
    fallback: "Gate | None" = field(default=None, repr=False)
    """Takes its place where its tool is not installed."""
    folder: str = ""
    """The folder of the project that it judges. The command still starts at the repository's root."""
    language: str = ""
    """Of that project: `python`, `javascript`, `go` or `rust`. It is empty where we cannot tell."""
    parts: "tuple[Gate, ...]" = ()
    """The gates of several projects that this one joins. Each runs, whether or not another fails."""
    left_out: tuple[str, ...] = ()
    """The commands in the project's own test script that an inferred gate does without."""
    keeps_going: bool = False
    """Whether the package scripts that it runs carry on past a command that fails."""

    @classmethod
    def joined(cls, gates: "Sequence[Gate]") -> "Gate":
        """One gate for the gates of the same name in several projects."""
        if len(gates) == 1:
            return gates[0]
        command = " && ".join(f"({gate.shown or gate.command})" for gate in gates)
        origins = ", ".join(dict.fromkeys(gate.origin for gate in gates))
        return cls(gates[0].name, command, origins, parts=tuple(gates))

    def is_absent(self, run: Run) -> bool:
        """Whether a run shows that the gate's tool is not installed, where that excuses it."""
        # Python names a missing program bare, and a module that the project's code imports in quotes.
        missing = run.result.exit_code == 127 or bool(
            re.search(r"\] Error 127|: No module named \w", run.result.output)
        )
        return bool(self.probe) and missing and not run.runners

    def going_on(self) -> "Gate":
        """The same command, made to carry on past a suite that fails."""
        return replace(self, command=without_stops(self.command), shown=self.shown or self.command, keeps_going=True)

    def as_installed_in(self, sandbox: Sandbox) -> "Gate | None":
        if self.parts:
            installed = [gate for part in self.parts if (gate := part.as_installed_in(sandbox))]
            return Gate.joined(installed) if installed else None
        return self if self.is_installed_in(sandbox) else self.fallback

    def is_installed_in(self, sandbox: Sandbox) -> bool:
        return self.probe is None or sandbox.run(self.probe, timeout=60).ok


def without_stops(command: str) -> str:
    """A shell command that carries on where one of its commands, make targets or Cargo suites fails."""
    command = re.sub(r"\bcargo test\b(?!.*--no-fail-fast)", "cargo test --no-fail-fast", command)
    command = re.sub(r"\b(run-[sp]|npm-run-all)(?= )", r"\1 --continue-on-error", command)
    return re.sub(r" *&& *", "; ", re.sub(r"\bmake(?= |$)", "make --ignore-errors", command))
