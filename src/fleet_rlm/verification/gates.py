"""A gate: a command by which a repository judges itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.verification.results import Run

TEST = "test"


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

    @classmethod
    def joined(cls, gates: "Sequence[Gate]") -> "Gate":
        """One gate for the gates of the same name in several projects."""
        if len(gates) == 1:
            return gates[0]
        command = " && ".join(f"({gate.command})" for gate in gates)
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
        command = re.sub(r"\bcargo test\b(?!.*--no-fail-fast)", "cargo test --no-fail-fast", self.command)
        command = re.sub(r"\bmake(?= |$)", "make --ignore-errors", command).replace(" && ", "; ")
        return self if command == self.command else replace(self, command=command, shown=self.command)

    def as_installed_in(self, sandbox: Sandbox) -> "Gate | None":
        return self if self.is_installed_in(sandbox) else self.fallback

    def is_installed_in(self, sandbox: Sandbox) -> bool:
        return self.probe is None or sandbox.run(self.probe, timeout=60).ok
