"""maggma's MongoDB stores on a connection that is made elsewhere, so that they hold no password.

Every operation here can be repeated safely, and is, until a server that went away is back.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar

from gridfs import GridFS
from maggma.stores.gridfs import GridFSStore
from maggma.stores.mongolike import MongoStore
from pymongo import IndexModel, MongoClient
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from perovflow.errors import StoreError

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 3600
SHUTTING_DOWN = {91, 11600, 11602}  # the server's error codes

T = TypeVar("T")


class Server(Protocol):
    """What a profile says of a database."""

    @property
    def database(self) -> str: ...

    @property
    def host(self) -> str: ...

    @property
    def port(self) -> int: ...

    @property
    def address(self) -> str: ...

    def client_options(self) -> dict[str, Any]: ...


@cache
def _client(**options: Any) -> MongoClient[Any]:
    return MongoClient(**options, serverSelectionTimeoutMS=5000, journal=True)


def connected(profile: Server) -> Any:
    """The database, once it has answered. A command that cannot reach it says so at once."""
    try:
        database = _client(**profile.client_options())[profile.database]
        database.list_collection_names(filter={"name": "campaigns"})
    except PyMongoError as error:
        reason = str(error).split(" (configured")[0].split(", full error")[0]
        raise StoreError(f"Cannot use {profile.address}: {reason}") from None
    return database


def is_outage(error: Exception) -> bool:
    stopping = isinstance(error, OperationFailure) and error.code in SHUTTING_DOWN
    return stopping or isinstance(error, ConnectionFailure)


def _patiently(address: str, operation: Callable[[], T]) -> T:
    began, warned = time.monotonic(), False
    while True:
        try:
            return operation()
        except PyMongoError as error:
            if not is_outage(error) or time.monotonic() - began > PATIENCE_SECONDS:
                raise StoreError(f"{address}: {error!s:.300}") from None
        if not warned:
            log.warning("%s does not answer; waiting for it.", address)
        warned = True
        time.sleep(1)


class _Patient:
    profile: Server

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        operation = getattr(super(), method)

        def whole() -> Any:
            result = operation(*arguments, **options)
            return list(result) if isinstance(result, Iterator) else result

        return _patiently(self.profile.address, whole)

    def query(
        self, criteria: Any = None, properties: Any = None, sort: Any = None, **options: Any
    ) -> Iterator[Any]:
        return iter(self._call("query", criteria, properties, sort, **options))

    def count(self, criteria: Any = None) -> int:
        return int(self._call("count", criteria))

    def update(self, docs: Any, key: Any = None) -> None:
        self._call("update", docs, key)

    def remove_docs(self, criteria: Any) -> None:
        self._call("remove_docs", criteria)

    def close(self) -> None:
        """The connection is the process's, and others may be using it."""


class MongoCollection(_Patient, MongoStore):  # type: ignore[misc]
    def __init__(
        self, profile: Server, name: str, key: str, indexes: Sequence[Sequence[str]]
    ) -> None:
        super().__init__(profile.database, name, profile.host, profile.port, key=key)
        self.profile, self.indexes = profile, indexes

    def connect(self, force_reset: bool = False) -> None:
        if self._coll is None:
            collection = connected(self.profile)[self.collection_name]
            wanted = {"+".join(index): list(index) for index in ([self.key], *self.indexes)}

            def index() -> None:
                known = collection.index_information()
                if missing := [
                    IndexModel(f, name=name) for name, f in wanted.items() if name not in known
                ]:
                    collection.create_indexes(missing)

            _patiently(self.profile.address, index)
            self._coll = collection

    def total(self, field: str, criteria: dict[str, Any]) -> float:
        """The sum of a field over the matching documents."""
        stages = [{"$match": criteria}, {"$group": {"_id": None, "sum": {"$sum": f"${field}"}}}]
        hint = next(({"hint": "+".join(index)} for index in self.indexes if field in index), {})
        groups = _patiently(
            self.profile.address, lambda: list(self._collection.aggregate(stages, **hint))
        )
        return float(groups[0]["sum"]) if groups else 0.0


class MongoFiles(_Patient, GridFSStore):  # type: ignore[misc]
    """For documents of any size."""

    def __init__(
        self, profile: Server, name: str, key: str, indexes: Sequence[Sequence[str]]
    ) -> None:
        fields = sorted({field for index in indexes for field in index})
        super().__init__(
            profile.database,
            name,
            profile.host,
            profile.port,
            compression=True,
            searchable_fields=fields,
            key=key,
        )
        self.profile = profile
        inner = [[f"metadata.{field}" for field in index] for index in indexes]
        self._fs: Any = MongoCollection(profile, f"{name}.files", f"metadata.{key}", inner)

    def connect(self, force_reset: bool = False) -> None:
        if self._coll is None:
            self._files_store.connect()
            self._files_collection = self._files_store._collection
            self._coll = GridFS(self._files_collection.database, self.collection_name)
