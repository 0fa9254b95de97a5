"""What a mission stores about its issue and its pull request."""

from fleet_rlm.domain.base import Frozen


class PullRequest(Frozen):
    url: str
    number: int
    base: str
    """The branch that it would be merged into."""
    commit: str
    """The mission's last verified commit, which the forge now has."""
    created: bool
    """Whether this call opened it. Otherwise it was updated."""


class WatchOrigin(Frozen):
    """How `watch` came to start a mission."""

    label: str
    event: int
    """The forge's id of the event that put the label on."""
    last_comment: int = 0
    """The id of the issue's last comment at the start. Later ones steer the mission."""


class WatchState(Frozen):
    """What `watch` has done for a mission. A comment is listed in the same transaction that acts on it."""

    handled: tuple[str, ...] = ()
    """The keys of the comments and checks that it has acted on, and of the comments that it has posted."""
    follow_ups: dict[str, str] = {}  # noqa: RUF012  Pydantic copies it.
    """The features that it has added, each with the address of its cause."""
    pushed: str | None = None
    """The last commit that it saw arrive on the forge."""
    ended: bool = False
