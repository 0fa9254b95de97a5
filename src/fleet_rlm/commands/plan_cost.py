"""Estimates what a plan will cost, from what earlier missions with the same model used for each feature."""

from collections.abc import Iterator, Sequence
from itertools import islice

from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.plan import Estimate
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.store import Store
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.settings import Settings

MAX_MISSIONS = 20


def estimate(store: Store, settings: Settings, features: Sequence[Feature]) -> Estimate:
    """Scale the latest missions to the plan's size. The range runs from the cheapest of them to the dearest."""
    model, size = Endpoint.of(settings).model, sum(not feature.closed_as for feature in features)
    past = [(usage, size / built) for usage, built in islice(_past(store, model), MAX_MISSIONS)]
    tokens = [round(usage.tokens * scale) for usage, scale in past]
    costs = [usage.cost * scale for usage, scale in past if usage.cost is not None]
    return Estimate(
        model=model,
        missions=len(costs or tokens),
        tokens=(min(tokens), max(tokens)) if tokens else None,
        cost=(min(costs), max(costs)) if costs else None,
    )


def _past(store: Store, model: str) -> Iterator[tuple[Usage, int]]:
    """Yield each ended mission's usage, which includes its reviews and fixes, and how many features it worked on."""
    for mission in store.ids("completed", "failed"):
        with store.read(mission) as tx:
            usage = tx.state.usage
            rows = tx.rows() if tx.config.model == model and not tx.config.replay and usage.tokens else []
        if built := sum(row.state.attempts > 0 and not (row.review_spec or row.generation or row.sync) for row in rows):
            yield usage, built
