import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.feature import MAX_FEATURES, Feature, dependencies
from fleet_rlm.orchestrator.mission import in_order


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
def test_the_next_feature_is_always_the_first_that_is_ready(data, size):
    needs = {str(n): tuple(map(str, data.draw(st.sets(st.integers(0, n - 1))) if n else ())) for n in range(size)}
    graph = {id_: needs[id_] for id_ in data.draw(st.permutations(list(needs)))}
    done = []
    for id_ in in_order(graph):
        assert id_ == next(it for it in graph if it not in done and set(graph[it]) <= set(done))
        done.append(id_)
    assert len(done) == size
