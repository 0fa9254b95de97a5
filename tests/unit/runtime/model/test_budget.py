"""The one wrapper that counts model calls."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fleet_rlm.domain.errors import BudgetSpent, Interrupted
from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.domain.step import Reply, Usage
from fleet_rlm.runtime.model.budget import Budget, BudgetedModel, Spending, has_room
from fleet_rlm.runtime.model.protocol import Prompt, TooLongError

PROMPT, EACH = Prompt("Be brief.", "Hello.", (), ()), Usage(input_tokens=100, cost=1)


class FixedModel:
    context_tokens = None

    def complete(self, prompt):
        if not prompt.opening:
            raise TooLongError
        return Reply(usage=EACH)


def test_many_threads_overshoot_by_no_more_than_one_call():
    used, refused = [], []
    model = BudgetedModel(FixedModel(), Budget(Limits(max_cost=2.5)), used.append, on_spent=lambda: refused.append(1))
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(model.complete, PROMPT) for _ in range(8)]
    assert used == [EACH] * 3 and model.budget.usage.cost == 3
    assert len(refused) == sum(isinstance(call.exception(), BudgetSpent) for call in calls) == 5


def test_a_failed_call_counts_for_nothing_and_frees_its_place():
    model = BudgetedModel(FixedModel(), Budget(Limits(max_total_steps=1)))
    with pytest.raises(TooLongError):
        model.complete(Prompt("", "", (), ()))
    assert model.complete(PROMPT).usage == model.budget.usage


def test_earlier_spending_counts_and_a_stop_comes_first():
    model = BudgetedModel(FixedModel(), Budget(Limits(max_tokens=100), Spending(usage=EACH), advice="Start anew."))
    with pytest.raises(BudgetSpent, match=r"--max-tokens 100 is spent\. Start anew"):
        model.complete(PROMPT)
    model.stop.set()
    with pytest.raises(Interrupted):
        model.complete(PROMPT)


def test_a_stored_state_that_lags_takes_back_no_call():
    budget = Budget(Limits(), stored := MissionState(tip="abc"))
    BudgetedModel(FixedModel(), budget).complete(PROMPT)
    budget.observe(stored.replace(seconds=7))
    assert (budget.usage, budget.totals.seconds) == (EACH, 7)
    budget.observe(stored.replace(steps=2, usage=EACH + EACH))
    assert budget.usage.cost == 2


@pytest.mark.parametrize("limits", [Limits(max_tokens=100), Limits(max_cost=1)])
def test_calls_go_one_at_a_time_until_a_reply_has_shown_their_size(limits):
    after_a_lost_call = Spending(steps=1)
    assert has_room(limits, after_a_lost_call, 0) and not has_room(limits, after_a_lost_call, 1)
