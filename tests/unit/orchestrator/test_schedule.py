import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import MAX_FEATURES, Feature, dependencies
from fleet_rlm.orchestrator.merge.queue import longest_passing
from fleet_rlm.orchestrator.schedule import build_graph


def feature(id_, **fields):
    return Feature(id=id_, description="Something.", **fields)


def test_a_feature_waits_for_the_open_one_before_it_unless_it_says_otherwise():
    plan = [
        feature("a"),
        feature("b", status="Done"),
        feature("c"),
        feature("d", dependsOn=[]),
        feature("e", dependsOn=["b"]),
    ]
    assert dependencies(plan) == {"a": (), "c": ("a",), "d": (), "e": ()}


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        ([], "no features"),
        ([feature("twin"), feature("twin")], "'twin'"),
        ([feature("a", dependsOn=["ghost"])], "'ghost'"),
        ([feature("hen", dependsOn=["egg"]), feature("egg")], "hen -> egg"),
        ([feature("a")] * (MAX_FEATURES + 1), "10,000"),
    ],
)
def test_a_plan_that_cannot_finish_is_refused(plan, said):
    with pytest.raises(FleetError, match=said):
        dependencies(plan)


@given(st.data(), st.integers(1, 12))
def test_a_features_rank_is_the_longest_chain_that_it_starts(data, size):
    needs = {str(n): [*map(str, data.draw(st.lists(st.integers(0, n - 1))) if n else ())] for n in range(size)}

    def chain(id_):
        return 1 + max((chain(other) for other in needs if id_ in needs[other]), default=0)

    plan = build_graph([feature(id_, dependsOn=needs[id_]) for id_ in data.draw(st.permutations(list(needs)))])
    for spec, links, row in plan:
        assert (row.rank, row.needs) == (chain(spec.id), len(set(needs[spec.id])))
        assert sorted(links.dependants) == sorted(other for other in needs if spec.id in needs[other])


def test_the_largest_plan_may_be_one_chain():
    assert build_graph([feature(f"f{n}") for n in range(MAX_FEATURES)])[0][2].rank == MAX_FEATURES


@given(st.lists(st.booleans(), max_size=32), st.integers(0, 1))
def test_bisection_lands_only_what_passed_and_blames_only_what_failed(results, known):
    tried = []

    def passes(length):
        tried.append(length)
        return results[length - 1]

    good = longest_passing(len(results), min(known, len(results)), passes)
    assert good <= known or (good in tried and results[good - 1])
    assert good == len(results) or (good + 1 in tried and not results[good])
    assert len(set(tried)) == len(tried) <= 6
