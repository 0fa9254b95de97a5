"""Tells the user of a mission's questions, halts and end, at the Apprise URLs in FLEET_RLM_NOTIFY.

All of it runs in threads that are not waited for at exit, so a service that fails or hangs stops nothing.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from pydantic import SecretStr

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import FeatureChanged, Note
from fleet_rlm.domain.mission import FINISHED, Mission, Question
from fleet_rlm.domain.store import Store
from fleet_rlm.domain.text import clip, count, printable
from fleet_rlm.domain.threads import in_background
from fleet_rlm.orchestrator.views import status

if TYPE_CHECKING:
    from apprise import Apprise

MAX_BODY = 1_500
"""Discord, for one, refuses a message of over 2,000 characters."""
LAST_WAIT_SECONDS = 15
"""How long the end of a run waits for the messages that are on their way."""
_POLL_SECONDS = 0.5


class Message(NamedTuple):
    title: str
    body: str
    kind: str = "warning"
    """Apprise's type of message, which chooses its icon and colour."""


@contextmanager
def notifying(urls: SecretStr | None, store: Store, mission: str) -> Iterator[None]:
    """Send each question that is asked while the block runs the mission, and then how the run has ended."""
    if not urls:
        yield
        return
    notifier, failure = _Notifier(urls, store, mission), None
    try:
        yield
    except Exception as error:
        failure = str(error) if isinstance(error, FleetError) else f"fleet-rlm failed with {type(error).__name__}."
        raise
    finally:
        notifier.finish(failure)


class _Notifier:
    def __init__(self, urls: SecretStr, store: Store, mission: str) -> None:
        self._store, self._mission = store, mission
        with store.read(mission) as tx:
            self._last_event, self._told = tx.last_event, {question.id for question in status.view(tx).questions}
        self._services = in_background(lambda: self._load(urls))
        self._sending: list[Future[None]] = []
        self._stop = threading.Event()
        self._watcher = in_background(self._watch)

    def finish(self, failure: str | None) -> None:
        self._stop.set()
        wait([self._watcher])
        ending = Message(f"Mission {self._mission} has stopped", failure, "failure") if failure else None
        with suppress(FleetError):  # The database may be what failed.
            with self._store.read(self._mission) as tx:
                mission, is_halted = status.view(tx), tx.state.halted
            self._send_questions(mission)
            ending = ending or _ending(mission, is_halted=is_halted)
        if ending:
            self._send(ending)
        deadline = time.monotonic() + LAST_WAIT_SECONDS
        while (left := [future for future in self._sending if not future.done()]) and time.monotonic() < deadline:
            wait(left, 0.2)
        if left:
            self._note(f"{count(len(left), 'notification')} got no answer within {LAST_WAIT_SECONDS} s.")

    def _watch(self) -> None:
        """Follow the events here, since the runner's own thread may be waiting for an answer in a terminal."""
        while not self._stop.wait(_POLL_SECONDS):
            with suppress(FleetError):  # The database may come back.
                events = list(status.events(self._store, self._mission, self._last_event))
                if any(isinstance(event.data, FeatureChanged) and event.data.status == "waiting" for event in events):
                    with self._store.read(self._mission) as tx:
                        self._send_questions(status.view(tx))
                self._last_event = events[-1].id if events else self._last_event

    def _send_questions(self, mission: Mission) -> None:
        for question in mission.questions:
            if question.id not in self._told:
                self._told.add(question.id)
                self._send(_asking(mission.id, question))

    def _send(self, message: Message) -> None:
        def to_all() -> None:
            wait([in_background(partial(self._deliver, *service, message)) for service in self._services.result()])

        self._sending.append(in_background(to_all))

    def _load(self, urls: SecretStr) -> "list[tuple[str, Apprise]]":
        """Return each service with a name that gives away no part of its URL. Apprise takes a second to load."""
        from apprise import Apprise, AppriseAsset

        # With either its parallel mode or its timeout, Apprise sends in a pool that Python waits for at exit.
        asset = AppriseAsset(async_mode=False, service_timeout=0, app_id="fleet-rlm", app_desc="fleet-rlm")
        listed = Apprise(asset=asset)
        if not listed.add(urls.get_secret_value()):
            self._note("FLEET_RLM_NOTIFY holds something that is not an Apprise URL, and nothing is sent there.")
        return [(str(service.service_name), Apprise(service, asset=asset)) for service in listed]

    def _deliver(self, name: str, service: "Apprise", message: Message) -> None:
        body = clip(printable(message.body), MAX_BODY)
        if not service.notify(body, message.title, message.kind, body_format="text"):
            self._note(f"A notification did not reach the {name} service. Check its URL in FLEET_RLM_NOTIFY.")

    def _note(self, text: str) -> None:
        with suppress(FleetError), self._store.edit(self._mission) as tx:
            tx.log(None, Note(text=text))


def _asking(mission: str, question: Question) -> Message:
    title = f"Mission {mission} {'needs your review' if question.kind == 'review' else 'has a question'}"
    command = f"fleet-rlm answer {mission} TEXT --question {question.id}"
    return Message(title, f"{question.feature}: {question.text}\n\nTo answer: {command}")


def _ending(mission: Mission, *, is_halted: bool) -> Message | None:
    """Describe how a run has ended. Nothing is said of one that the user interrupted, or that only awaits answers."""
    counts = Counter(feature.status for feature in mission.features)
    landed = f"{mission.branch} has {counts['completed']} of {count(counts.total(), 'feature')}."
    lines = [mission.reason, landed]
    if failed := [feature.id for feature in mission.features if feature.status == "failed"]:
        lines.append(f"Failed: {', '.join(failed[:10])}.")
    body = "\n".join(filter(None, [*lines, f"For more: fleet-rlm status {mission.id}"]))
    if mission.status in FINISHED:
        verb = "was cancelled" if mission.status == "cancelled" else f"has {mission.status}"
        kind = {"completed": "success", "failed": "failure"}.get(mission.status, "info")
        return Message(f"Mission {mission.id} {verb}", body, kind)
    return Message(f"Mission {mission.id} has stopped", body) if is_halted or mission.spent_budgets else None
