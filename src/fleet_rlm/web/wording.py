"""Puts our messages into the pages' own words.

A message is written once, for every interface, and is often stored. It names a setting by its flag or its variable, as
a terminal needs. A page has a field for that setting, so it names the field. What no page can set keeps its name.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fleet_rlm.domain.text import flag

SETTINGS = {
    "model": "Model",
    "api_base": "API base",
    "api_key": "API key",
    "reasoning": "Reasoning",
    "review": "Review",
    "review_model": "Model for reviews",
    "context_tokens": "Context in tokens",
    "input_price": "$ per million in",
    "output_price": "$ per million out",
    "sandbox": "Where commands run",
    "daytona_image": "Image on Daytona",
    "volume": "Volume for every repository",
    "memory_mb": "Memory in MB",
    "processes": "Processes",
    "gate_timeout": "Seconds for a gate",
    "workers": "Workers at once",
    "attempts": "Attempts",
    "max_steps": "Steps in an attempt",
    "batch_concurrency": "Concurrent sub-calls",
    "max_tokens": "Budget in tokens",
    "max_cost": "Budget in dollars",
}
"""The labels of the fields in Settings."""
_WITH_FLAGS = {
    "attempt_tokens": "Tokens for an attempt",
    "attempt_cost": "Dollars for an attempt",
    "attempt_minutes": "Minutes for an attempt",
    "max_total_steps": "Budget in model calls",
    "max_minutes": "Budget in minutes",
    "review_rounds": "Rounds of review",
    "max_added_features": "Features that reviews may add",
    "id": "Name",
    "repo": "Repository",
    "ref": "Ref",
    "context": "Context paths",
    "onto": "Catch up with",
    "remote": "Remote",
}
_FIELDS = {
    "issue_url": "The issue's URL",
    "repo_url": "Repository",
    "repo_ref": "Ref",
    "context_paths": "Context paths",
}
LABELS = SETTINGS | _WITH_FLAGS | _FIELDS
_NAMES = {
    **{flag(name): f"“{label}”" for name, label in (SETTINGS | _WITH_FLAGS).items()},
    **{f"FLEET_RLM_{name.upper()}": f"“{label}” in Settings" for name, label in SETTINGS.items()},
    "the api_key of your settings": "“API key” in Settings",
    "repo_url": "“Repository”",
}
_PHRASES = (
    (r"The budget of --max-cost (\S+) is", r"The budget of $\1 is"),
    (r"The budget of --max-(tokens|minutes) (\S+) is", r"The budget in \1, \2, is"),
    (r"The budget of --max-total-steps (\S+) is", r"The budget in model calls, \1, is"),
    (r"\s+The work so far is kept: `fleet-rlm resume \S+` goes on\.", " The work so far is kept."),
    (r"`fleet-rlm resume \S+` lands", "Resume lands"),
    (r"`fleet-rlm doctor`(?! here)", "“Run the checks” in Settings"),
    (r"`fleet-rlm amend \S+ --task TEXT`", "“Add a feature”"),
    (r"`fleet-rlm volumes --sandbox \w+`", "The page Volumes"),
    (r"`fleet-rlm (?:status|chat --list)` lists", "The Workbench lists"),
    (r"`fleet-rlm status \S+` (lists|shows)", r"Its page \1"),
    (r"another --id(?:, or see `fleet-rlm status \S+`)?", "another name"),
    (r"Name one with --question: .*", "Reload the page."),
    (r" Watch it with `fleet-rlm log .*", ""),
    (r" `fleet web` can store them too\.", ""),
    (r"Without --push, the branch", "The branch"),
    (r"`fleet-rlm sync \S+ --onto (\w+)`", r"“Catch up with” `\1`"),
    (r"fewer --workers", "fewer workers at once"),
    (r", or use --task\.", ", or start from a goal."),
    (r"FLEET_RLM_SANDBOX=daytona", "“On Daytona” in Settings"),
    (r"(Lend (?:it|an ignored file)) with --(copy|env)", r"\1 with `\2` under `repositories` in your config file"),
)
_NAME = re.compile(rf"`[^`\n]*`|'[^'\s]*'|(?<![\w-])(?<!is set by )(?:{'|'.join(map(re.escape, _NAMES))})(?![\w=-])")
_BAD_VALUE = re.compile(r"(?:Bad (?:setting|limit) |(?<=; ))(\w+): (?:Input|String|List) ")


def for_pages(message: str) -> str:
    """Reword one of our own messages. A command in backticks and a quoted value stay as they are."""
    for pattern, words in _PHRASES:
        message = re.sub(pattern, words, message)
    message = _BAD_VALUE.sub(lambda found: f"{_label(found[1])} ", message)
    return _NAME.sub(lambda found: _NAMES.get(found[0], found[0]), message)


def invalid(faults: Sequence[Mapping[str, Any]]) -> str:
    """Say which fields of a form Pydantic has refused, and why."""

    def sentence(fault: Mapping[str, Any]) -> str:
        names = [part for part in fault["loc"] if isinstance(part, str)]
        label = _label(next((name for name in reversed(names) if name in LABELS), names[-1]))
        words = {"missing": "is empty. Fill it in", "string_pattern_mismatch": "holds a character that it cannot take"}
        rest = words.get(fault["type"]) or re.sub(r"^(Input|String|List|Value error,) ", "", fault["msg"])
        return f"{label} {rest}."

    return " ".join(dict.fromkeys(map(sentence, faults[:5])))


def _label(name: str) -> str:
    return f"“{LABELS.get(name) or name.replace('_', ' ').capitalize()}”"
