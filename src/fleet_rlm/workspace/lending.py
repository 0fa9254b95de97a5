"""Gives a sandbox the ignored files and the variables that tests need, and that no commit holds."""

import hashlib
import io
import posixpath
import re
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.sandbox import Sandbox
from fleet_rlm.domain.text import one_line

MAX_VALUE_BYTES = 32_000
SEARCH_PATHS = ("PATH", "PYTHONPATH")
"""These add folders to the sandbox's own, which they would otherwise hide."""
_RESERVED = re.compile(
    r"HOME|TMPDIR|PWD|UID|EUID|PPID|SHELLOPTS|BASHOPTS|BASH_\w+|POSIXLY_CORRECT|PYTHONHOME|VIRTUAL_ENV|UV_NO_SYNC"
    r"|UV_PROJECT_ENVIRONMENT|FLEET_(JOB|REPORT|ORDERS|TRACE)|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|EXEC_PATH)"
    r"|GIT_(OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE|CONFIG\w*|TRACE\w*|\w+_PATHSPECS)"
)


def check_variable(name: str, value: str, origin: str) -> None:
    """Refuses a variable that a sandbox cannot take. `origin` says where it was given."""
    if _RESERVED.fullmatch(name):
        raise FleetError(
            f"{origin}: the sandbox depends on its own {name}. Leave it out, or set it inside the one command that "
            f"needs it, as in `{name}=... pytest`."
        )
    if "\0" in value or len(value.encode(errors="replace")) > MAX_VALUE_BYTES:
        raise FleetError(
            f"{origin}: a value is text of at most {MAX_VALUE_BYTES:,} bytes. Lend anything else with --copy."
        )


@dataclass(frozen=True)
class Lent:
    """The files and variables that the user lends to sandboxes."""

    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """By their paths in the repository."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    executables: frozenset[str] = frozenset()
    """The files that can be run."""

    @cached_property
    def digest(self) -> str:
        """A hash that changes when a file or a value does."""
        files = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in self.files.items())
        return hashlib.sha256(
            repr((files, sorted(self.executables), sorted(self.variables.items()))).encode()
        ).hexdigest()

    def put_into(self, sandbox: Sandbox) -> None:
        """Writes the files, and sets the variables for every later command."""
        if self.files:
            self._unpack(sandbox)
        sandbox.set_variables(self._variables_in(sandbox))

    def _unpack(self, sandbox: Sandbox) -> None:
        """Sends all the files as one archive, since each write to a remote sandbox is a round trip."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for path, data in self.files.items():
                entry = tarfile.TarInfo(path)
                entry.size, entry.mode = len(data), 0o755 if path in self.executables else 0o644
                archive.addfile(entry, io.BytesIO(data))
        place = f"{sandbox.scratch}/lent.tar"
        sandbox.write(place, buffer.getvalue())
        result = sandbox.run('tar -xmof "$ARCHIVE" && rm "$ARCHIVE"', timeout=300, env={"ARCHIVE": place})
        if not result.ok:
            raise FleetError(
                f"The lent files could not be written in the sandbox: {one_line(result.output, 400)}\n"
                "Lend nothing inside .venv or node_modules, which are read-only there."
            )

    def _variables_in(self, sandbox: Sandbox) -> dict[str, str]:
        variables = dict(self.variables)
        for name in variables.keys() & SEARCH_PATHS:
            own = [folder for folder in sandbox.run(f'printf %s "${name}"', timeout=60).output.split(":") if folder]
            entries = (entry for entry in variables[name].split(":") if entry not in ("", f"${name}", f"${{{name}}}"))
            added = [posixpath.normpath(posixpath.join(sandbox.root, entry)) for entry in entries]
            # The project's own environment stays first, or its tests would run with another interpreter.
            first = [folder for folder in own if folder.startswith(f"{sandbox.root}/")]
            variables[name] = ":".join(dict.fromkeys([*first, *added, *own]))
        return variables
