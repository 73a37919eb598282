"""A maggma store in one SQLite file: no server, safe against kill -9 and concurrent writers.

It uses the rollback journal. The write-ahead log needs shared memory, which machines on a network
file system do not have.
"""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from bson import json_util
from maggma.core import Sort, Store

from perovflow.errors import StoreError
from perovflow.stores.locking import require_locks

BUSY_SECONDS = 120
NAME = re.compile(r"[A-Za-z_]\w*")

Document = dict[str, Any]
Order = Mapping[str, Sort | int] | None
Fields = dict[str, Any] | list[str] | None


def _value(field: str) -> str:
    return f"json_extract(doc, '$.{field}')"


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _text(doc: Document) -> str:
    try:
        return json.dumps(doc, default=json_util.default, allow_nan=False, separators=(",", ":"))
    except ValueError:  # bson's own writer can spell NaN, at five times the cost
        return json_util.dumps(doc)


def _in_memory(docs: list[Document]) -> Any:
    """A collection that answers whatever SQL here cannot, as MongoDB would."""
    from mongomock_ng import MongoClient

    collection: Any = MongoClient().db.docs
    if docs:
        collection.insert_many(docs)
    return collection


class SQLiteStore(Store):
    """`indexes` are lists of top-level fields, which like `key` must hold text or numbers.

    Equality, `$in`, `$ne: None` and sorting on those run in SQL. Other queries read the rows
    that remain.
    """

    def __init__(
        self,
        path: str,
        collection_name: str,
        key: str = "task_id",
        indexes: Sequence[Sequence[str]] = (),
        **kwargs: Any,
    ) -> None:
        self.path, self.collection_name, self.indexes, self.kwargs = (
            path,
            collection_name,
            indexes,
            kwargs,
        )
        self._indexed = {key, *(field for index in indexes for field in index)}
        if odd := [name for name in (collection_name, *self._indexed) if not NAME.fullmatch(name)]:
            raise StoreError(
                f"'{odd[0]}' is not a plain name for a collection or an indexed field."
            )
        self._table = f'"{collection_name}"'
        self._connection: sqlite3.Connection | None = None
        super().__init__(key=key, **kwargs)

    @property
    def name(self) -> str:
        return f"sqlite://{self.path}/{self.collection_name}"

    @property
    def _collection(self) -> sqlite3.Connection:
        if self._connection is None:
            raise StoreError(f"{self.name} is not connected.")
        return self._connection

    def _index_name(self, fields: Sequence[str]) -> str:
        return ".".join([self.collection_name, *fields])

    def _run(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Reads every row at once: an open cursor would keep writers out."""
        try:
            return self._collection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}.") from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._run("BEGIN IMMEDIATE")
            yield
            self._run("COMMIT")
        finally:
            self._collection.rollback()

    def connect(self, force_reset: bool = False) -> None:
        if self._connection is not None and not force_reset:
            return
        self.close()
        require_locks(Path(self.path))
        try:
            self._connection = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None
            )
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}.") from error
        self._run("PRAGMA synchronous = FULL")
        wanted = {self.collection_name: f"TABLE IF NOT EXISTS {self._table} (doc TEXT NOT NULL)"}
        for index in ([self.key], *self.indexes):
            name, columns = self._index_name(index), ", ".join(map(_value, index))
            wanted[name] = f'INDEX IF NOT EXISTS "{name}" ON {self._table} ({columns})'
        if set(wanted) - {name for (name,) in self._run("SELECT name FROM sqlite_master")}:
            with self._writing():
                for what in wanted.values():
                    self._run(f"CREATE {what}")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _where(self, criteria: Document | None) -> tuple[str, list[object], Document]:
        """The FROM and WHERE clauses, their values, and the criteria that they leave out."""
        values: list[object] = []
        clauses, rest = ["1"], {}
        for field, test in (criteria or {}).items():
            options = test["$in"] if isinstance(test, dict) and list(test) == ["$in"] else [test]
            if field not in self._indexed:
                rest[field] = test
            elif test is None or test == {"$ne": None}:
                clauses.append(f"{_value(field)} IS {'NOT ' if test else ''}NULL")
            elif len(options) < 900 and all(map(_is_scalar, options)):
                clauses.append(f"{_value(field)} IN ({', '.join('?' * len(options))})")
                values.extend(options)
            else:
                rest[field] = test
        return f"FROM {self._table} WHERE {' AND '.join(clauses)}", values, rest

    def _rows(self, criteria: Document | None) -> list[int]:
        where, values, rest = self._where(criteria)
        if not rest:
            return [row for (row,) in self._run(f"SELECT rowid {where}", values)]
        from mongomock_ng.filtering import filter_applies

        found = self._run(f"SELECT rowid, doc {where}", values)
        return [row for row, doc in found if filter_applies(rest, json_util.loads(doc))]

    def count(self, criteria: Document | None = None) -> int:
        where, values, rest = self._where(criteria)
        return (
            len(self._rows(criteria))
            if rest
            else int(self._run(f"SELECT count(*) {where}", values)[0][0])
        )

    def total(self, field: str, criteria: Document) -> float:
        """The sum of a field over the matching documents."""
        where, values, rest = self._where(criteria)
        index = next((index for index in self.indexes if field in index), None)
        if rest or not index:
            return float(sum(doc.get(field) or 0 for doc in self.query(criteria, [field])))
        # Left to itself, or with SQL's own sum, SQLite parses every document instead.
        where = where.replace(" WHERE ", f' INDEXED BY "{self._index_name(index)}" WHERE ', 1)
        return float(
            sum(value or 0 for (value,) in self._run(f"SELECT {_value(field)} {where}", values))
        )

    def query(
        self,
        criteria: Document | None = None,
        properties: Fields = None,
        sort: Order = None,
        skip: int = 0,
        limit: int = 0,
    ) -> Iterator[Document]:
        where, values, rest = self._where(criteria)
        order = [(field, Sort(way).value) for field, way in (sort or {}).items()]
        fields = dict.fromkeys(properties, 1) if isinstance(properties, list) else properties or {}
        simple = all(NAME.fullmatch(field) and wanted for field, wanted in fields.items())
        if rest or not simple or {field for field, _ in order} - self._indexed:
            docs = [json_util.loads(doc) for (doc,) in self._run(f"SELECT doc {where}", values)]
            ids = any("_id" in doc for doc in docs)
            found = _in_memory(docs).find(rest, fields or None, sort=order or None)
            for doc in islice(found, skip, skip + limit if limit else None):
                yield {field: value for field, value in doc.items() if ids or field != "_id"}
            return
        by = ", ".join(f"{_value(field)} {'DESC' if way < 0 else 'ASC'}" for field, way in order)
        where += f"{' ORDER BY ' * bool(by)}{by} LIMIT {int(limit) or -1} OFFSET {int(skip)}"
        if not fields:
            yield from (json_util.loads(doc) for (doc,) in self._run(f"SELECT doc {where}", values))
            return
        # With two or more paths json_extract returns an array, each part's text unchanged.
        paths = [f"'$.{field}'" for field in fields]
        present = ", ".join(f"json_type(doc, {path})" for path in paths)
        select = f"SELECT json_extract(doc, {', '.join(paths)}, '$.\"\"'), {present} {where}"
        for parts, *types in self._run(select, values):
            found = zip(fields, json_util.loads(parts), types, strict=False)
            yield {field: value for field, value, kind in found if kind}

    def update(self, docs: list[Document] | Document, key: list[str] | str | None = None) -> None:
        """Replaces or inserts all the documents, or none."""
        keys = [key] if isinstance(key, str) else key or [self.key]
        with self._writing():
            for doc in docs if isinstance(docs, list) else [docs]:
                if self.validator and not self.validator.is_valid(doc):
                    raise StoreError(f"{self.name}: {self.validator.validation_errors(doc)}")
                if odd := [
                    f for f in self._indexed if doc.get(f) is not None and not _is_scalar(doc[f])
                ]:
                    raise StoreError(f"{self.name}: '{odd[0]}' must be text or a number.")
                row = next(iter(self._rows({field: doc[field] for field in keys})), None)
                insert = f"INSERT OR REPLACE INTO {self._table} (rowid, doc) VALUES (?, ?)"
                self._run(insert, (row, _text(doc)))

    def remove_docs(self, criteria: Document) -> None:
        with self._writing():
            for row in self._rows(criteria):
                self._run(f"DELETE FROM {self._table} WHERE rowid = ?", (row,))

    def ensure_index(self, key: str, unique: bool = False) -> bool:
        """Indexes are declared when the store is made; this tells whether `key` has one."""
        return key == self.key or (key in self._indexed and not unique)

    def groupby(
        self,
        keys: list[str] | str,
        criteria: Document | None = None,
        properties: Fields = None,
        sort: Order = None,
        skip: int = 0,
        limit: int = 0,
    ) -> Iterator[tuple[Document, list[Document]]]:
        from pydash import get, has, set_

        keys = [keys] if isinstance(keys, str) else keys
        groups: dict[str, tuple[Document, list[Document]]] = {}
        for doc in self.query(
            criteria, [*properties, *keys] if properties else None, sort, skip, limit
        ):
            if all(has(doc, key) for key in keys):
                label: Document = {}
                for key in keys:
                    set_(label, key, get(doc, key))
                groups.setdefault(json_util.dumps(label), (label, []))[1].append(doc)
        return iter(groups.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SQLiteStore) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)
