"""The store, on both databases."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support.postgres import PASSWORD
from support.waiting import until

from fleet_rlm import Feature, Fleet, FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.integrations.database.backend import migrate
from fleet_rlm.integrations.database.postgres import Postgres
from fleet_rlm.integrations.database.sqlite import Sqlite
from fleet_rlm.integrations.database.store import SqlStore
from fleet_rlm.integrations.database.tables import REVISION, metadata
from fleet_rlm.orchestrator import schedule
from fleet_rlm.orchestrator.views import status


@pytest.fixture
def backend(either_database, tmp_path):
    url = os.environ.get("FLEET_RLM_DATABASE_URL")
    return lambda: Postgres(url, 30) if url else Sqlite(tmp_path / "a?%b.db")


@pytest.fixture
def store(backend, tmp_path):
    made, plan = SqlStore(backend()), schedule.build_graph([Feature(id="f", description="d")])
    made.create("m", MissionConfig(repo=tmp_path, base="0", sandbox="local"), MissionState(tip="0"), plan)
    return made


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_give_the_schema_that_the_code_uses(backend):
    with backend().engine.connect() as connection:
        migrate(connection)
        context = MigrationContext.configure(connection, opts={"version_table": "fleet_version"})
        assert (context.get_current_revision(), compare_metadata(context, metadata)) == (REVISION, [])


def test_a_newer_schema_is_refused(backend, store):
    with backend().engine.begin() as connection:
        connection.execute(sa.text("UPDATE fleet_version SET version_num = '9999'"))
    with pytest.raises(FleetError, match=r"newer fleet-rlm.*Upgrade"):
        SqlStore(backend())


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "a.db").write_text("Something else. " * 100)
    with pytest.raises(FleetError, match=r"a\.db.*not a database"):
        SqlStore(Sqlite(tmp_path / "a.db"))
    assert (tmp_path / "a.db").read_text() == "Something else. " * 100


def test_writers_lose_no_update_and_events_come_back_in_order(backend, store, monkeypatch):
    monkeypatch.setattr("fleet_rlm.integrations.database.missions._PAGE", 7)

    def write(own):
        for _ in range(10):
            with own.edit("m") as tx:
                tx.update(steps=tx.state.steps + 1)
                tx.log("f", Note(text=f"'; {tx.state.steps}\0"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [SqlStore(backend()) for _ in range(4)]))
    assert [(event.id, event.data.text) for event in status.events(store, "m")] == [
        (n, f"'; {n}\0") for n in range(1, 41)
    ]


def test_an_edit_that_fails_keeps_nothing(store):
    with pytest.raises(FleetError, match="no feature"), store.edit("m") as tx:
        tx.put(tx.row("f").replace(phase="closed"))
        tx.row("absent")
    with store.read("m") as tx:
        assert [row.id for row in tx.due("queued")] == ["f"]


def test_a_process_is_alive_only_while_it_is_present(store):
    def alive():
        with store.read("m") as tx:
            return tx.alive([process, None, "0" * 14])

    with store.process_lease() as process:
        assert alive() == {process} and not store.has_workers()
    until(lambda: not alive())


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("mysql://fleet:{0}@127.0.0.1:{1}/db", "does not name a PostgreSQL"),
        ("{0}", "not a URL"),
        ("postgresql://fleet:{0}@127.0.0.1:{1}/postgres?port=abc", "option"),
        ("postgresql://fleet:{0}@127.0.0.1:{1}/absent", "does not exist"),
        ("postgres://fleet:{0}x@127.0.0.1:{1}/postgres", "authentication failed"),
    ],
)
def test_a_bad_url_is_named_without_its_password(postgres_server, url, said):
    with pytest.raises(FleetError, match=said) as caught:
        Fleet(database_url=url.format(PASSWORD, postgres_server.port)).missions()
    assert PASSWORD not in str(caught.value) and "FLEET_RLM_DATABASE_URL" in str(caught.value)
