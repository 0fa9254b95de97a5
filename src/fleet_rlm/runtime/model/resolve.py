"""Chooses a model, its key and its base. For a mission, a recording may be replayed in its place."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import Event

from fleet_rlm.domain.attempt import Attempt
from fleet_rlm.domain.chat import Chat
from fleet_rlm.domain.errors import FleetError, Outage
from fleet_rlm.domain.events import Replied, Report
from fleet_rlm.domain.mission import Limits, MissionConfig
from fleet_rlm.domain.step import Reply
from fleet_rlm.runtime.model.budget import Budget, BudgetedModel
from fleet_rlm.runtime.model.endpoint import NO_KEY, Endpoint
from fleet_rlm.runtime.model.live import LiveModel
from fleet_rlm.runtime.model.protocol import Model, Prompt
from fleet_rlm.runtime.model.providers import provider_of
from fleet_rlm.runtime.model.rate_limit import RateLimiter
from fleet_rlm.runtime.model.recording import Recording, ReplayedModel, check_destination
from fleet_rlm.runtime.settings import Settings

UNKNOWN_FACTS = dict.fromkeys((
    "input_price", "output_price", "cached_input_price", "cache_write_price", "context_tokens", "max_reply_tokens",
    "temperature", "top_p", "vision",
))  # fmt: skip
"""The settings that describe one model, as changes that unset them."""


def resolve_model(settings: Settings, model: str, stored_base: str | None = None) -> Settings:
    """Return the settings with which to call `model`, which need not be the one that they name.

    Their base, key, headers, options and prices hold only for the provider that they name. `stored_base` is where a
    mission or a chat called this model before. It stands in for a missing base, but gets no key meant for elsewhere.
    """
    if settings.model and provider_of(settings.model) != provider_of(model):
        settings = settings.replace(api_base=None, api_key=None, headers={}, extra_body={}, **UNKNOWN_FACTS)
    if stored_base and not settings.api_base:
        key, headers = (None, {}) if settings.model else (settings.api_key, settings.headers)
        settings = settings.replace(api_base=stored_base, api_key=key or NO_KEY, headers=headers)
    return settings.replace(model=model)


def for_chat(settings: Settings, chat: Chat) -> Settings:
    """Return the settings with which a stored chat goes on. It keeps its model, so that no other provider reads it.

    It takes the settings' model if its own has never replied, or if its provider's settings now name another server.
    """
    if not chat.model:
        return settings
    if not settings.model:  # Nothing says that the key and the headers are for the chat's own server.
        own = settings if settings.api_base else settings.replace(api_key=None, headers={})
        return resolve_model(own, chat.model, chat.api_base)
    has_moved = settings.api_base and storable(settings.api_base) != chat.api_base
    if not chat.usage.tokens or (has_moved and provider_of(settings.model) == provider_of(chat.model)):
        return settings
    return resolve_model(settings, chat.model, chat.api_base)


def pin(config: MissionConfig, settings: Settings, *, overridden: bool) -> tuple[MissionConfig, Settings]:
    """Fix a mission's models. It keeps them unless `overridden`, so that `resume` sends no code to another provider."""
    if config.replay:
        return config.replace(review=Recording(config.replay).review), settings
    if not (config.model or settings.model) and settings.signs_in(config.agent):
        return config.replace(review="off"), settings  # The agent brings its own model, and reviewers have none.
    if not config.model or "review" in settings.model_fields_set:
        config = config.replace(review=settings.review)
    config = config.replace(review_model=settings.review_model or config.review_model)
    if config.model and not overridden:
        if config.has_own_lm:
            raise FleetError(
                f"This mission ran on a program's own LM, {config.model}. Resume it with Fleet(lm=...), or name a "
                "model with --model."
            )
        return config, resolve_model(settings, config.model, config.api_base)
    endpoint, base = Endpoint.of(settings), storable(settings.api_base)
    return config.replace(model=endpoint.model, api_base=base, has_own_lm=bool(endpoint.own_lm)), settings


def storable(api_base: str | None) -> str | None:
    """Return the base, unless it could hold a password."""
    return None if re.search("[@?]", api_base or "") else api_base


class NoModel:
    """Stands in where an agent signs in to its vendor, and the settings name no model."""

    context_tokens = None

    def complete(self, prompt: Prompt) -> Reply:
        raise Outage("This work needs a model, and the mission has only an agent's sign-in. Resume it with --model.")


@dataclass
class Models:
    """A mission's models. Each is set up at its first use, so a mission that has only merges left needs none."""

    settings: Settings
    config: MissionConfig
    rate_limiter: RateLimiter
    wrap_model: Callable[[Model], Model] = lambda model: model
    is_patient: bool = False
    """Whether to wait for a server that has never replied. That is right where nobody watches the terminal."""

    def check(self) -> None:
        """Raise `FleetError` if a model or the recording is not set up. No model is called."""
        if self.config.record:
            check_destination(self.config.record)
        if self._has_no_model:
            return
        _ = self._source, self.config.review != "off" and self._reviewer  # Reading them sets them up.

    def for_attempt(self, attempt: Attempt, stop: Event, report: Report, *, judges: bool = False) -> Model:
        if self._has_no_model:
            return NoModel()
        if isinstance(self._source, Recording):
            return ReplayedModel(self._source, attempt.feature, attempt.number)
        model = ((judges and self._reviewer) or self._source).stopped_by(stop, report)
        model.is_patient = self.is_patient
        return self.wrap_model(model)

    @property
    def _has_no_model(self) -> bool:
        return not (self.config.model or self.config.replay) and self.settings.signs_in(self.config.agent)

    @cached_property
    def _source(self) -> Recording | LiveModel:
        if self.config.replay:
            return Recording(self.config.replay)
        return live(self.settings, self.config.limits, self.rate_limiter)

    @cached_property
    def _reviewer(self) -> LiveModel | None:
        """The reviewers' model, if it is not the workers'."""
        name, own = self.config.review_model, self.config.model
        if self.config.replay or not name or name == own:
            return None
        try:
            settings = resolve_model(self.settings.replace(model=self.settings.model or own), name)
            return live(settings, self.config.limits, self.rate_limiter)
        except FleetError as error:
            raise FleetError(f"FLEET_RLM_REVIEW_MODEL cannot be used. {error}") from None


def live(settings: Settings, limits: Limits, rate_limiter: RateLimiter) -> LiveModel:
    """Return the model that the settings name. Raises `FleetError` if it is not set up, or lacks a needed price."""
    endpoint = Endpoint.of(settings)
    if (limits.max_cost or limits.attempt_cost) and not endpoint.priced:
        raise FleetError(
            f"The price of {endpoint.model} is unknown, so a limit on cost could never stop it. Set "
            "FLEET_RLM_INPUT_PRICE and FLEET_RLM_OUTPUT_PRICE, in dollars per million tokens, or limit tokens."
        )
    return LiveModel(endpoint, rate_limiter)


def budgeted(
    settings: Settings, rate_limiter: RateLimiter, limits: Limits, stop: Event, report: Report
) -> BudgetedModel:
    """Return the settings' model with a budget of its own, for work outside any mission."""
    model, budget = live(settings, limits, rate_limiter).stopped_by(stop, report), Budget(limits)
    return BudgetedModel(
        model, budget, lambda usage: report(Replied(step=budget.totals.steps, text="", usage=usage)), stop
    )
