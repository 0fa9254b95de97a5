"""The store, on both databases."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support.postgres import PASSWORD
from support.waiting import until

from fleet_rlm import Feature, Fleet, FleetError
from fleet_rlm.domain.attempt import Attempt, Snapshot
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.mission import MissionConfig
from fleet_rlm.domain.progress import MissionState
from fleet_rlm.integrations.database.backend import migrate, transaction
from fleet_rlm.integrations.database.postgres import Postgres
from fleet_rlm.integrations.database.sqlite import Sqlite
from fleet_rlm.integrations.database.store import SqlStore
from fleet_rlm.integrations.database.tables import REVISION, metadata
from fleet_rlm.orchestrator import controls, schedule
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


def statements_of(store):
    """Collect each statement from now on, once for each row of its parameters, with their size."""
    sizes = []

    @sa.event.listens_for(store._backend.engine, "before_cursor_execute")
    def collect(db, cursor, statement, parameters, context, is_many):
        for row in parameters if is_many else [parameters]:
            values = row.values() if isinstance(row, dict) else row
            sizes.append(
                sum(len(getattr(value, "obj", value)) for value in values if not isinstance(value, int | float | None))
            )

    return sizes


def test_a_small_edit_beside_a_large_file_writes_little(store):
    large, sizes = random.Random(1).randbytes(4 * 2**20), statements_of(store)
    packs = [b"PACK" + b"edit" * number + large + bytes([number]) for number in range(10)]
    for number, pack in enumerate([*packs, b"PACK small", packs[0]]):
        attempt = Attempt(mission="m", feature="f", number=1, start="0", snapshot=Snapshot(tree=str(number), pack=pack))
        with store.edit("m") as tx:
            tx.checkpoint(attempt)
            assert tx.attempt("f", 1).snapshot.pack == pack
        assert number != 9 or len(large) < sum(sizes) < 2 * len(large)


@pytest.mark.thorough(after=1)
def test_cancelling_many_features_takes_few_statements(store, tmp_path):
    plan = schedule.build_graph([Feature(id=f"f{number}", description="d") for number in range(2500)])
    store.create("many", MissionConfig(repo=tmp_path, base="0", sandbox="local"), MissionState(tip="0"), plan)
    sizes = statements_of(store)
    with store.edit("many") as tx:
        controls.cancel(tx)
    assert len(sizes) < 20
    with store.read("many") as tx:
        assert {row.state.status for row in tx.rows()} == {"cancelled"} and not tx.due("queued")
        assert [event.feature for event in tx.events(1998)[:3]] == ["f1998", "f1999", "f2000"]


def test_ctrl_c_is_not_lost_in_a_transaction_whose_connection_is_gone(postgres):
    backend = Postgres(os.environ["FLEET_RLM_DATABASE_URL"], lease=30)
    with pytest.raises(KeyboardInterrupt), transaction(backend, write=False) as db:
        ours = db.scalar(sa.select(sa.func.pg_backend_pid()))
        with transaction(backend, write=True) as other:
            other.execute(sa.select(sa.func.pg_terminate_backend(ours, 10_000)))
        raise KeyboardInterrupt
