import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.domain.events import Note
from fleet_rlm.domain.feature import Feature
from fleet_rlm.domain.mission import Order
from fleet_rlm.integrations.database.connection import connect
from fleet_rlm.integrations.database.store import SqlStore
from fleet_rlm.integrations.database.tables import REVISION, metadata


def test_the_migrations_give_the_schema_that_the_code_uses(tmp_path):
    with connect(tmp_path / "a?%b.db").connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "fleet_version"})
        assert (context.get_current_revision(), compare_metadata(context, metadata)) == (REVISION, [])


def test_a_newer_schema_is_refused(tmp_path):
    with connect(tmp_path / "a.db").begin() as connection:
        connection.execute(sa.text("UPDATE fleet_version SET version_num = '9999'"))
    with pytest.raises(FleetError, match="newer fleet-rlm"):
        connect(tmp_path / "a.db")


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "a.db").write_text("Something else. " * 100)
    with pytest.raises(FleetError, match=r"a\.db.*not a database"):
        connect(tmp_path / "a.db")
    assert (tmp_path / "a.db").read_text() == "Something else. " * 100


def test_events_come_back_in_order_across_pages(tmp_path, monkeypatch):
    monkeypatch.setattr("fleet_rlm.integrations.database.store._PAGE", 2)
    store = SqlStore(connect(tmp_path / "a.db"))
    store.create("m", Order(repo=tmp_path, base="0", sandbox="local"), [Feature(id="f", description="d")])
    written = [store.append("m", "f", Note(text=f"'; {n}\0")) for n in range(4)]
    assert list(store.events("m")) == written
