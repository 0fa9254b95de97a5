"""Decides whether a fix needs a test that fails without it."""

import re
from collections.abc import Collection, Sequence

from fleet_rlm.domain.feature import REFACTOR_SKILL, ROUND_SKILL, Feature, Kind
from fleet_rlm.domain.test_files import is_test_material

_NOT_THE_PRODUCT = re.compile(
    r"^(docs?|\.factory)/|\.(md|mdx|rst|adoc)$|(^|/)(README|CHANGELOG|CHANGES|LICENSE)(\.txt)?$"
)


def kind_of_fix(
    original: Feature, skill: str, changed: Sequence[str], evidence: Sequence[str], files: Collection[str]
) -> Kind | None:
    """Return `feature`, unless the fix is of a refactoring, or of documents or tests alone.

    `changed` has the paths that the original changed, and `evidence` has one text for each fault, which may name
    some of the repository's `files`.
    """
    if original.is_refactoring or skill in (REFACTOR_SKILL, ROUND_SKILL) or _leaves_behaviour_alone(changed):
        return None
    named = ([word for word in re.findall(r"[\w./@-]*\w", text) if word in files] for text in evidence)
    return None if all(map(_leaves_behaviour_alone, named)) else "feature"


def _leaves_behaviour_alone(paths: Sequence[str]) -> bool:
    return bool(paths) and all(is_test_material(path) or _NOT_THE_PRODUCT.search(path) for path in paths)
