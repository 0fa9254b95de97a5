"""One budget for all the trials and proposals of an evaluation."""

import threading
from collections import defaultdict
from collections.abc import Callable

from fleet_rlm.domain.mission import Limits
from fleet_rlm.domain.step import Usage
from fleet_rlm.runtime.model.budget import Budget, BudgetedModel
from fleet_rlm.runtime.model.protocol import Model


class RunBudget(Budget):
    """Counts usage by trial or proposal, whichever process paid, so that a resumed run counts as one run."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits, advice="Run the command again with a higher one.")
        self._by_id = defaultdict[str, Usage](Usage)

    def record(self, id_: str, usage: Usage) -> None:
        """Set all that one trial or proposal has used."""
        with self._changed:
            if self._by_id[id_] != usage:
                self._by_id[id_] = usage
                self.totals = self.totals.replace(usage=sum(self._by_id.values(), Usage()))

    def model(
        self, id_: str, model: Model, stop: threading.Event, on_spent: Callable[[], None] = lambda: None
    ) -> BudgetedModel:
        """Wrap a model so that its calls count for one trial or proposal."""

        def add(usage: Usage) -> None:
            with self._changed:
                self.record(id_, self._by_id[id_] + usage)

        return BudgetedModel(model, self, add, stop, on_spent=on_spent)
