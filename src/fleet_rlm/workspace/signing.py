"""Signs commits with the user's own git settings, if they say to sign."""

from collections.abc import Mapping, Sequence
from tempfile import TemporaryDirectory

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.text import one_line
from fleet_rlm.integrations.git import GitError
from fleet_rlm.workspace.repository import Repository

TIMEOUT = 30
"""Seconds for one signature: enough to touch a hardware key, and an end to a prompt that nobody answers."""
_NO_PROMPTS = {"SSH_ASKPASS_REQUIRE": "never", "GPG_TTY": ""}


class SigningError(FleetError):
    """The user signs commits, and the key cannot be used now."""


def is_on(repository: Repository) -> bool:
    return repository.git("config", "--type=bool", "--default=false", "commit.gpgsign") == "true"


def commit(repository: Repository, tree: str, parents: Sequence[str], message: str, env: Mapping[str, str]) -> str:
    """Makes a signed commit. `env` may give the identity and the object folder. Raises `SigningError`."""
    command = ("commit-tree", "-S", *(word for parent in parents for word in ("-p", parent)), tree)
    try:
        made = repository.git.raw(*command, stdin=message.encode(), env={**env, **_NO_PROMPTS}, timeout=TIMEOUT)
    except GitError as error:
        raise SigningError(
            f"Your git settings sign commits, and signing failed: {one_line(error.said, 300).rstrip('.')}. "
            "Make the key usable without a prompt: `ssh-add` it, or unlock it with `echo | gpg --clearsign`. "
            "Or stop signing in this repository with `git config commit.gpgsign false`."
        ) from None
    return made.decode().strip()


def problem(repository: Repository) -> str | None:
    """Tries a signature, and returns the cause and the fix if it fails. Nothing is written to the repository."""
    if not is_on(repository):
        return None
    with TemporaryDirectory() as objects:
        env = {"GIT_OBJECT_DIRECTORY": objects}
        try:
            commit(repository, repository.git("mktree", env=env), (), "A trial signature", env)
        except SigningError as error:
            return str(error)
    return None
