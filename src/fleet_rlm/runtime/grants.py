"""What the user lets sandboxes have: `--copy`, `--env`, and the same in the config file.

Nothing else makes a grant: no file of a repository, no model and no client of a server.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import SecretStr

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.mission import Loan
from fleet_rlm.domain.text import one_line, without_credentials
from fleet_rlm.integrations.folders import expanded
from fleet_rlm.runtime.model.providers import PROVIDERS, default_provider, provider_of
from fleet_rlm.runtime.settings import Settings, config_file
from fleet_rlm.workspace.ignored_files import IgnoredFiles
from fleet_rlm.workspace.lending import SEARCH_PATHS, Lent, check_variable
from fleet_rlm.workspace.repository import Repository, is_url
from fleet_rlm.workspace.tree import Tree

Paths = Sequence[str | os.PathLike[str]]
Variables = Sequence[str] | Mapping[str, str | None]
SHORTEST_KEY = 12
"""A shorter key is a placeholder for a server that needs none, and could occur in any file."""


@dataclass(frozen=True)
class Grant:
    loan: Loan
    """The part that may be stored."""
    value: str | None = field(default=None, repr=False)
    """A variable's value, if it was spelled out."""
    is_configured: bool = False

    @property
    def origin(self) -> str:
        """Where the user gave it, for messages."""
        kind, name = self.loan.kind, one_line(self.loan.name, 200)
        return f"`{name}` under `{kind}` in {config_file()}" if self.is_configured else f"--{kind} {name}"


def from_flags(copy: Paths, env: Variables) -> tuple[Grant, ...]:
    paths = [copy] if isinstance(copy, str | os.PathLike) else copy
    return tuple(_parse(paths, [env] if isinstance(env, str) else env, is_configured=False))


def from_config(settings: Settings, repository: Repository, url: str | None) -> Iterator[Grant]:
    """Yield the config file's grants for a repository, which it names by its path or by its URL."""
    for key, entry in settings.repositories.items():
        is_same = _bare(key) == _bare(url or "") if is_url(key) else expanded(key).resolve() == repository.root
        if is_same:
            folder = expanded(entry.copy_from) if entry.copy_from else None
            if url and entry.files and not folder:
                raise FleetError(
                    f"A URL has no ignored files. Set `copy_from` for {url} in {config_file()} to their folder."
                )
            variables = [variable.get_secret_value() for variable in entry.env]
            yield from _parse(entry.files, variables, is_configured=True, folder=folder)


def combine(granted: Sequence[Grant], earlier: Sequence[Loan], url: str | None) -> tuple[Grant, ...]:
    """Return the last grant of each name, with all that a mission was lent before. Raises if one of those is gone."""
    grants = {(loan.kind, loan.name): Grant(loan) for loan in earlier if loan.is_repeatable}
    for grant in granted:
        key = (grant.loan.kind, grant.loan.name)
        if not (grant.is_configured and key in grants):  # A flag wins over the config file, also after a resume.
            is_file_for_url = url and grant.loan.kind == "copy" and not grant.loan.folder
            grants[key] = Grant(grant.loan.replace(folder=Path.cwd())) if is_file_for_url else grant
    if gone := [loan for loan in earlier if (loan.kind, loan.name) not in grants]:
        flags = " ".join(
            f"--env {loan.name}=VALUE" if loan.kind == "env" else f"--copy {shlex.quote(loan.name)}" for loan in gone
        )
        raise FleetError(
            f"The mission was lent {', '.join(loan.name for loan in gone)}, and stores only the names. Add `{flags}` "
            f"to `fleet-rlm resume`, or grant the same in {config_file()}."
        )
    return tuple(grants.values())


def read(grants: Sequence[Grant], root: Path, trees: Sequence[Tree], keys: Mapping[str, str]) -> Lent:
    """Read the files and the values as they are now. `keys` are fleet-rlm's own, which are refused."""
    files, variables = IgnoredFiles(trees), {}
    for grant in grants:
        name = grant.loan.name
        if grant.loan.kind == "copy":
            for path in files.add(grant.loan.folder or root, name, grant.origin):
                _refuse_own_keys(files.files[path], path, grant, keys)
            continue
        value = os.environ.get(name) if grant.value is None else grant.value
        if value is None:
            raise FleetError(f"{grant.origin}: {name} is not set here. Export it, or give `--env {name}=VALUE`.")
        check_variable(name, value, grant.origin)
        _refuse_own_keys(os.fsencode(value), name, grant, keys)
        variables[name] = _from_the_root(value, root) if name in SEARCH_PATHS else value
    return Lent(files.files, variables, frozenset(files.executables))


def own_keys(settings: Settings, model: str | None) -> dict[str, str]:
    """Return the secrets that fleet-rlm itself uses, by variable. Another provider's key may be the project's."""
    keys = {"DAYTONA_API_KEY": os.environ.get("DAYTONA_API_KEY", "")}
    for name in ("api_key", "token", "forge_token", "temporal_api_key"):
        keys[f"FLEET_RLM_{name.upper()}"] = _plain(getattr(settings, name))
    for number, url in enumerate(re.split(r"[\s,]+(?=\w+://)", _plain(settings.notify))):
        keys["FLEET_RLM_NOTIFY" + (f", URL {number + 1}" if number else "")] = url
    if re.search(r"://[^/]*:[^/]*@|password=", database_url := _plain(settings.database_url)):
        keys["FLEET_RLM_DATABASE_URL"] = database_url
    workers = [] if settings.api_key else [model or settings.model or default_provider() or ""]
    for name in (*workers, settings.review_model or ""):
        if provider := PROVIDERS.get(provider_of(name)):
            keys |= {key: os.environ.get(key, "") for key in provider.keys}
    return {name: key.strip() for name, key in keys.items() if key.strip()}


def _plain(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def _refuse_own_keys(content: bytes, holder: str, grant: Grant, keys: Mapping[str, str]) -> None:
    for name, key in keys.items():
        is_itself = holder == name and content.strip() == os.fsencode(key)
        if is_itself or (len(key) >= SHORTEST_KEY and os.fsencode(key) in content):
            raise FleetError(
                f"{grant.origin}: {holder} holds fleet-rlm's own key ({name}), which never enters a sandbox. "
                "Give the tests a key of their own."
            )


def _parse(paths: Paths, env: Variables, *, is_configured: bool, folder: Path | None = None) -> Iterator[Grant]:
    for path in (os.fspath(given) for given in paths):
        if not path.isprintable():
            raise FleetError(f"--copy {path!r} is not a printable path. Rename the file, or lend its folder.")
        loan = Loan(kind="copy", name=os.path.normpath(path), folder=folder, is_repeatable=not is_configured)
        yield Grant(loan, None, is_configured)
    if not isinstance(env, Mapping):
        env = {name: value if equals else None for name, equals, value in (entry.partition("=") for entry in env)}
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):  # It is not shown, since it may be a mistyped secret.
            place = f"`env` in {config_file()}" if is_configured else "--env"
            raise FleetError(f"{place} takes NAME or NAME=VALUE, with only letters, digits and underscores in NAME.")
        loan = Loan(kind="env", name=name, is_repeatable=value is None and not is_configured)
        yield Grant(loan, None if value is None else str(value), is_configured)


def _from_the_root(search_path: str, root: Path) -> str:
    """Make the checkout's folders relative, so that they name the sandbox's copy and not the user's files."""
    folders = [Path(entry) for entry in search_path.split(":") if entry]
    return ":".join(str(folder.relative_to(root) if folder.is_relative_to(root) else folder) for folder in folders)


def _bare(url: str) -> str:
    return without_credentials(url).rstrip("/").removesuffix(".git")
