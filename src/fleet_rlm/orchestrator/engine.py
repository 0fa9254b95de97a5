"""Runs attempts as DBOS workflows.

A workflow is one stretch of an attempt: a single step that checkpoints itself and returns a plain value. Carrying on
after a pause or a crash is a new workflow, so no version of fleet-rlm has to replay the workflows of another.
"""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from dbos import DBOS, DBOSConfig, SetWorkflowID
from dbos._serialization import DBOSPortableJSONSerializer

from fleet_rlm.domain.errors import BudgetSpent, FleetError, Interrupted, Outage, Pause

Work = Callable[[str, int], None]
"""Takes a feature's id and an attempt's number."""

_APPLICATION_VERSION = "1"  # The default is a hash of the source, which would strand pending work at each upgrade.
_ONE_ENGINE = threading.Lock()  # DBOS is a singleton.


@contextmanager
def durably(database: sa.Engine, mission: str, work: Work) -> Iterator[Work]:
    """`work`, as a workflow. The caller holds the mission's lock."""

    def step(feature: str, number: int) -> dict[str, str]:
        try:
            work(feature, number)
        except (Pause, FleetError) as error:
            return {"paused": type(error).__name__, "reason": str(error)}
        return {}

    def attempt(feature: str, number: int) -> dict[str, str]:
        return DBOS.run_step({"name": "work"}, step, feature, number)

    def run(feature: str, number: int) -> None:
        with SetWorkflowID(f"{mission}/{uuid.uuid4().hex}"):
            ended = workflow(feature, number)
        if ended.get("paused") == Interrupted.__name__:
            raise Interrupted
        if ended:
            raise (BudgetSpent if ended["paused"] == BudgetSpent.__name__ else Outage)(ended["reason"])

    config: DBOSConfig = {
        "name": "fleet-rlm",
        "system_database_url": "sqlite:///unused",
        "system_database_engine": database,
        "application_version": _APPLICATION_VERSION,
        "executor_id": uuid.uuid4().hex,
        "serializer": DBOSPortableJSONSerializer(),
        "log_level": "CRITICAL",
        "notification_listener_polling_interval_sec": 0.05,
    }
    with _ONE_ENGINE:
        # Without one, DBOS adds a handler that holds on to whatever stderr is now.
        logging.getLogger("dbos").handlers = logging.getLogger("dbos").handlers or [logging.NullHandler()]
        try:
            DBOS(config=config)
            workflow = DBOS.workflow(name="attempt")(attempt)
            DBOS.launch()
            abandoned = DBOS.list_workflows(workflow_id_prefix=f"{mission}/", status="PENDING", load_input=False)
            DBOS.cancel_workflows([it.workflow_id for it in abandoned])
            yield run
        finally:
            DBOS.destroy(destroy_registry=True)
