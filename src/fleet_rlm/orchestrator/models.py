"""Chooses where a mission's replies come from, and writes them down when asked to."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from threading import Event

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.mission import Order
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.store import Store
from fleet_rlm.runtime.config import Settings
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.model.recording import Line, Recording, ReplayedModel, is_recording, write_recording


def pin(order: Order, settings: Settings, *, overridden: bool) -> tuple[Order, Settings]:
    """A mission keeps its model unless told otherwise, so that `resume` sends no code to another provider."""
    if order.replay:
        return order, settings
    if order.model and not overridden:
        settings = settings.model_copy(update={"model": order.model, "api_base": settings.api_base or order.api_base})
    base = settings.api_base
    return order.but(
        model=Endpoint.of(settings).model, api_base=None if re.search("[@?]", base or "") else base
    ), settings


def choose(settings: Settings, order: Order, report: Report, stop: Event) -> Callable[[str, int], Model]:
    """Refuses a model that is not set up. Calls nothing."""
    if order.record and (order.record.is_dir() or not order.record.parent.is_dir()):
        raise FleetError(f"Cannot write the recording {order.record}. Name a file in a folder that exists.")
    if order.record and order.record.exists() and not is_recording(order.record):
        raise FleetError(f"{order.record} exists and is no recording. Give --record another name.")
    if order.replay:
        return partial(ReplayedModel, Recording(order.replay))
    endpoint = Endpoint.of(settings)
    if order.limits.max_cost and not endpoint.priced:
        raise FleetError(
            f"The price of {endpoint.model} is unknown, so --max-cost could never stop it. Set FLEET_RLM_INPUT_PRICE "
            "and FLEET_RLM_OUTPUT_PRICE, in dollars per million tokens, or use --max-tokens."
        )
    model = LiveModel(endpoint, report, stop)
    return lambda feature, number: model


def record(store: Store, mission: str) -> None:
    """Made from the stored steps, so it is whole even if the mission was resumed."""

    def lines() -> Iterator[Line]:
        for state in store.mission(mission).features:
            for attempt in range(1, state.attempts + 1):
                for number, step in enumerate(store.steps(mission, state.id, attempt), 1):
                    reply = step.reply.but(sealed=None, usage=Usage())
                    yield Line(feature=state.id, attempt=attempt, step=number, reply=reply)

    if path := store.order(mission).record:
        write_recording(path, lines())
