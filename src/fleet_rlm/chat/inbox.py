"""The messages that the user sends while a turn is under way."""

from fleet_rlm.chat.writer import ChatWriter
from fleet_rlm.domain.chat import MAX_MESSAGE, UserSaid
from fleet_rlm.domain.errors import ConflictError


class Inbox:
    """Stores each message until the step that shows it to the model is stored, so that a crash loses none.

    It shares the writer's lock, because a listener runs under that lock and may send a message.
    """

    def __init__(self, writer: ChatWriter) -> None:
        self._writer, self._is_closed = writer, False

    def put(self, text: str) -> bool:
        """Store a message, and return True, unless no turn is under way that could still read it."""
        with self._writer.lock:
            state = self._writer.state
            if self._is_closed or state.chat.status != "running":
                return False
            if sum(map(len, state.unread)) + len(text) > MAX_MESSAGE:
                raise ConflictError(f"Unread messages may have {MAX_MESSAGE:,} characters. Wait for the next step.")
            self._writer.write(UserSaid(text=text), unread=(*state.unread, text))
            return True

    def close_if_empty(self) -> bool:
        """Say whether the turn may end. If so, a later message has to begin the next turn."""
        with self._writer.lock:
            self._is_closed = not self._writer.state.unread
            return self._is_closed

    def reopen(self) -> None:
        self._is_closed = False
