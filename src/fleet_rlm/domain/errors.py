"""Errors that the user can mend, and pauses after which the work can go on."""


class FleetError(Exception):
    """Bad input or set-up. The message names the cause and the fix, and is all that a user needs to see."""


class NotFoundError(FleetError):
    """What was named does not exist."""


class ConflictError(FleetError):
    """The request is sound, but not in the present state."""


class ForbiddenError(FleetError):
    """A server does not do this for its clients."""


class BusyError(FleetError):
    """A limit on work at once is reached. The same request may pass later."""


class UnavailableError(FleetError):
    """The database, or a service that we depend on, has failed."""


class DatabaseError(UnavailableError):
    """The database has failed."""


class SandboxLostError(FleetError):
    """The sandbox is gone. A command that merely failed is a result, never this."""


class Pause(BaseException):
    """The mission must stop here, and `resume` can go on.

    It is no `Exception`, since DSPy turns those into observations and carries on.
    """


class Interrupted(Pause):
    """The user asked to stop."""

    def __init__(self) -> None:
        super().__init__("Interrupted.")


class Superseded(Pause):
    """The work is no longer this process's: it was cancelled, skipped or taken over."""


class Outage(Pause):
    """Something that the mission depends on, such as the model or the disk, has failed."""

    @staticmethod
    def of(error: Exception) -> "Outage":
        return (DatabaseOutage if isinstance(error, DatabaseError) else Outage)(str(error))


class DatabaseOutage(Outage):
    """The database has failed. Where it is a server, it may be back soon."""


class BudgetSpent(Pause):
    """The mission has reached a limit that only the user can raise."""


class Unanswered(Pause):
    """The work waits for a person's answer, or for the result of a tool that a chat's client runs."""

    def __init__(self, question: object) -> None:
        """`question` is its text, or a refactoring round's `Choice`."""
        super().__init__(question)
        self.question = question
