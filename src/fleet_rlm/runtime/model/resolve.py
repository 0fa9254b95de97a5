"""Chooses where a mission's replies come from, and writes them down when asked to."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from threading import Event

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Report
from fleet_rlm.domain.mission import Limits, MissionConfig
from fleet_rlm.domain.step import Usage
from fleet_rlm.domain.store import MissionTransaction
from fleet_rlm.runtime.config import Settings
from fleet_rlm.runtime.model.endpoint import Endpoint
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Model
from fleet_rlm.runtime.model.providers import provider_of
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.model.recording import Line, Recording, ReplayedModel, is_recording, write_recording


def pin(config: MissionConfig, settings: Settings, *, overridden: bool) -> tuple[MissionConfig, Settings]:
    """A mission keeps its model unless told otherwise, so that `resume` sends no code to another provider."""
    if config.replay:
        return config.replace(review=Recording(config.replay).review), settings
    if not config.model or "review" in settings.model_fields_set:
        config = config.replace(review=settings.review)
    config = config.replace(review_model=settings.review_model or config.review_model)
    if config.model and not overridden:
        return config, as_before(settings, config.model, config.api_base)
    return config.replace(model=Endpoint.of(settings).model, api_base=storable(settings.api_base)), settings


def as_before(settings: Settings, model: str, api_base: str | None) -> Settings:
    """A base and a key that are set for another provider are not this model's."""
    is_other = settings.model and provider_of(settings.model) != provider_of(model)
    kept = {"api_base": api_base, "api_key": None} if is_other else {"api_base": settings.api_base or api_base}
    return settings.model_copy(update={"model": model, **kept})


def for_another(settings: Settings, model: str) -> Settings:
    """Beside the model that is set. Prices and a context size are that one's, and a base and a key its provider's."""
    if settings.model in (None, model):
        return settings.model_copy(update={"model": model})
    unknown = dict.fromkeys(("input_price", "output_price", "context_tokens"))
    return as_before(settings, model, None).model_copy(update=unknown)


def storable(api_base: str | None) -> str | None:
    """Not one that could hold a password."""
    return None if re.search("[@?]", api_base or "") else api_base


class Models:
    """Nothing is set up until a worker needs it, so a mission that has only merges left needs no model."""

    def __init__(
        self,
        settings: Settings,
        config: MissionConfig,
        rate_limiter: RateLimiter,
        gate: Callable[[Model], Model] = lambda model: model,
    ) -> None:
        self._settings, self.config, self.rate_limiter, self._gate = settings, config, rate_limiter, gate

    def check(self) -> None:
        """Refuses a model that is not set up. Calls nothing."""
        record = self.config.record
        if record and (record.is_dir() or not record.parent.is_dir()):
            raise FleetError(f"Cannot write the recording {record}. Name a file in a folder that exists.")
        if record and record.exists() and not is_recording(record):
            raise FleetError(f"{record} exists and is no recording. Give --record another name.")
        _ = self._source, self.config.review != "off" and self._judge

    def for_attempt(self, attempt: Attempt, stop: Event, report: Report, *, judges: bool = False) -> Model:
        if isinstance(self._source, Recording):
            return ReplayedModel(self._source, attempt.feature, attempt.number)
        return self._gate(((judges and self._judge) or self._source).stopped_by(stop, report))

    @cached_property
    def _source(self) -> Recording | LiveModel:
        return (
            Recording(self.config.replay)
            if self.config.replay
            else live(self._settings, self.config.limits, self.rate_limiter)
        )

    @cached_property
    def _judge(self) -> LiveModel | None:
        """The workers' endpoint and key are kept only for a model of the same provider."""
        name, own = self.config.review_model, self.config.model or ""
        if self.config.replay or not name or name == own:
            return None
        same = provider_of(name) == provider_of(own)
        other = dict.fromkeys(() if same else ("api_base", "api_key", "input_price", "output_price", "context_tokens"))
        try:
            return live(
                self._settings.model_copy(update={"model": name, **other}), self.config.limits, self.rate_limiter
            )
        except FleetError as error:
            raise FleetError(f"FLEET_RLM_REVIEW_MODEL cannot be used. {error}") from None


def live(settings: Settings, limits: Limits, rate_limiter: RateLimiter) -> LiveModel:
    endpoint = Endpoint.of(settings)
    if (limits.max_cost or limits.attempt_cost) and not endpoint.priced:
        raise FleetError(
            f"The price of {endpoint.model} is unknown, so a limit on cost could never stop it. Set "
            "FLEET_RLM_INPUT_PRICE and FLEET_RLM_OUTPUT_PRICE, in dollars per million tokens, or limit tokens."
        )
    return LiveModel(endpoint, lambda _: None, Event(), rate_limiter)


def record(tx: MissionTransaction) -> None:
    """Made from the stored steps, so it is whole even if the mission was resumed."""

    def lines() -> Iterator[Line]:
        for track in tx.rows():
            for number in range(1, track.state.attempts + 1):
                attempt = tx.attempt(track.id, number)
                replies = [*(step.reply for step in tx.steps(track.id, number)), attempt and attempt.pending]
                for step, reply in enumerate(filter(None, replies), 1):
                    yield Line(
                        feature=track.id, attempt=number, step=step, reply=reply.replace(sealed=None, usage=Usage())
                    )

    if tx.config.record and tx.state.steps:
        write_recording(tx.config.record, lines(), tx.config.review)
