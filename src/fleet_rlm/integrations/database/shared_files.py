"""The `SharedFiles` protocol in SQL."""

import itertools
from contextlib import suppress
from typing import IO

import sqlalchemy as sa

from fleet_rlm.domain.errors import FleetError
from fleet_rlm.integrations.database.backend import Backend, database_errors, transaction
from fleet_rlm.integrations.database.tables import shared_files

PART = 8 * 2**20


class SqlSharedFiles:
    def __init__(self, backend: Backend, repository: str) -> None:
        self._backend, self._repository = backend, repository

    def names(self) -> set[str]:
        with transaction(self._backend, write=False) as db:
            return set(db.scalars(sa.select(shared_files.c.name).filter_by(repository=self._repository, part=0)))

    def put(self, name: str, file: IO[bytes]) -> None:
        parts = itertools.chain([file.read(PART)], iter(lambda: file.read(PART), b""))
        # Where another process has just stored the same name, its copy is as good.
        with database_errors(self._backend), suppress(sa.exc.IntegrityError), self._backend.engine.begin() as db:
            self._backend.begin(db, write=True)
            for number, data in enumerate(parts):
                row = {"repository": self._repository, "name": name, "part": number, "data": data}
                db.execute(shared_files.insert(), row)

    def get(self, name: str, file: IO[bytes]) -> None:
        query = sa.select(shared_files.c.data).filter_by(repository=self._repository, name=name)
        for number in itertools.count():
            with transaction(self._backend, write=False) as db:
                data = db.scalar(query.filter_by(part=number).execution_options(binary=True))
            if data is None and not number:
                raise FleetError(f"The database lacks the shared file {name}. `fleet-rlm resume` stores it again.")
            if data is None:
                return
            file.write(data)
