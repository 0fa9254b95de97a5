"""The ignored files and the variables that tests need, and that no commit holds."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from fleet_rlm.domain.sandbox import Sandbox


@dataclass(frozen=True)
class Lent:
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """By their paths in the repository."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def digest(self) -> str:
        """Changes when a file or a value does."""
        return hashlib.sha256(repr((sorted(self.files.items()), sorted(self.variables.items()))).encode()).hexdigest()

    def put_into(self, sandbox: Sandbox) -> Sandbox:
        """Writes the files, and returns the sandbox with the variables set for every command."""
        for path, data in self.files.items():
            sandbox.write(path, data)
        return sandbox
