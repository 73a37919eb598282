"""One campaign's view of its store."""

import json
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout
from pydantic import ValidationError

from perovflow.errors import InputError, StoreError
from perovflow.files import write_whole
from perovflow.records import FORMAT_VERSION, Calculation, CampaignRecord, Findings, Record
from perovflow.stores.locking import require_locks
from perovflow.stores.profiles import Profile

if TYPE_CHECKING:
    from jobflow import JobStore
    from maggma.core import Store

log = logging.getLogger(__name__)

ADDRESS_FILE = "perovflow.json"
DRIVER_LOCK = ".driver.lock"
COLLECTIONS: dict[str, tuple[str, list[list[str]]]] = {
    "campaigns": ("key", []),
    "calculations": (
        "key",
        [
            ["id", "state"],
            ["campaign", "state", "core_hours"],
            ["campaign", "kind", "formula"],
            ["campaign", "scheme_id", "state"],
            ["campaign", "setup", "kind", "state", "e_form"],
            ["campaign", "setup", "state", "created"],
        ],
    ),
    "jobs": ("uuid", [["uuid", "index"]]),
    "data": ("blob_uuid", [["job_uuid", "job_index"]]),
}


class Address(Record):
    """What a campaign's folder says of itself: which campaign it is, in which store."""

    format: int = FORMAT_VERSION
    campaign: str
    store: Profile
    copy_id: str = ""


def _readable(doc: dict[str, Any], where: object) -> dict[str, Any]:
    if doc.get("format", FORMAT_VERSION) > FORMAT_VERSION:
        raise StoreError(
            f"{where} has format {doc['format']}, and this perovflow reads up to "
            f"{FORMAT_VERSION}. Upgrade perovflow."
        )
    return doc


def read_address(directory: Path) -> Address:

    file = directory / ADDRESS_FILE
    if not file.is_file():
        raise InputError(f"No campaign has run in {directory}: it has no {ADDRESS_FILE}.")
    try:
        return Address.model_validate(_readable(json.loads(file.read_bytes()), directory))
    except (ValidationError, ValueError, AttributeError) as error:
        raise StoreError(f"{file} is damaged: {error}") from None


class Database:
    """Queries take field=value, or field=[any, of, these], and see this campaign only."""

    def __init__(self, directory: Path, address: Address | None = None) -> None:
        self.directory = directory.absolute()
        self.address = address or read_address(directory)
        self.key = self.address.campaign
        self.stores: dict[str, Store] = {
            name: self.address.store.collection(self.directory, name, *layout, large=name == "data")
            for name, layout in COLLECTIONS.items()
        }

    @classmethod
    def create(cls, directory: Path, profile: Profile) -> "Database":
        """Opens the campaign in `directory`, making it if there is none."""
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".create.lock"):
            if not (directory / ADDRESS_FILE).exists():
                address = Address(campaign=f"pf{secrets.token_hex(4)}", store=profile)
                with cls(directory, address) as new:
                    new.save_campaign(CampaignRecord(key=new.key, directory=str(new.directory)))
                    new.write_address()
        database = cls(directory)
        old = database.address.store
        if old == profile:
            return database
        if database.is_reached_by(profile):
            database = cls(directory, database.address.model_copy(update={"store": profile}))
            database.campaign()
            database.write_address()
            return database
        raise InputError(
            f"The campaign in {directory} is kept in another store ({old.type}, see its "
            f"{ADDRESS_FILE}) than the one now named. Name that store or its site file, move the "
            "campaign with `copy`, or run in a new folder."
        )

    def is_reached_by(self, profile: Profile) -> bool:
        """The same database under another host name or password is no other store."""
        own = self.address.store
        if own.type == "mongodb" and profile.type == "mongodb":
            return own.database == profile.database
        return own == profile

    def write_address(self) -> None:
        write_whole(self.directory / ADDRESS_FILE, self.address.model_dump_json(indent=2))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for store in self.stores.values():
            store.close()

    def store(self, name: str) -> Any:
        self.stores[name].connect()
        return self.stores[name]

    @cached_property
    def job_store(self) -> "JobStore":
        from jobflow import JobStore

        return JobStore(self.store("jobs"), additional_stores={"data": self.store("data")})

    @contextmanager
    def driving(self, wait: bool) -> Iterator[bool]:
        """Holds the right to submit, or yields False if another has it and `wait` is off."""
        home = Path(self.campaign().directory)
        if (
            not self.address.store.travels
            and (home / ADDRESS_FILE).is_file()
            and not home.samefile(self.directory)
            and read_address(home) == self.address
        ):
            raise InputError(
                f"{self.directory} is a copy of {home}, and both use one store. "
                "Run the original, or delete it."
            )
        for name in self.stores:
            self.store(name)  # once connected, a store waits for a server that goes away
        require_locks(self.directory / DRIVER_LOCK)
        lock = FileLock(self.directory / DRIVER_LOCK)
        with suppress(Timeout):
            lock.acquire(timeout=1)  # long enough for `has_driver` to let go
        if not lock.is_locked:
            log.warning("Another driver runs this campaign%s.", "; waiting for it" * wait)
        try:
            yield lock.is_locked or (wait and bool(lock.acquire()))
        finally:
            lock.release()

    def has_driver(self) -> bool:
        try:
            with FileLock(self.directory / DRIVER_LOCK, timeout=0):
                return False
        except OSError as error:  # or the folder is another user's, and there is no telling
            return isinstance(error, Timeout)

    def campaign(self, key: str = "") -> CampaignRecord:
        doc = self.store("campaigns").query_one({"key": key or self.key})
        if doc is None:
            raise StoreError(
                f"The store of {self.directory} does not hold its campaign. Restore the store, "
                f"or delete {ADDRESS_FILE} there to start again."
            )
        record = CampaignRecord.model_validate(_readable(doc, self.directory))
        if not key and record.copy_id != self.address.copy_id:
            raise StoreError(
                f"This store holds an outdated copy of the campaign in {self.directory}. Name "
                f"the store that it was copied to, as in its {ADDRESS_FILE}."
            )
        return record

    def findings(self) -> Findings:
        key = f"{self.key}/findings"
        doc = self.store("campaigns").query_one({"key": key}) or {"key": key}
        return Findings.model_validate(_readable(doc, self.directory))

    def note(self, **changes: Any) -> None:
        """Changes the findings. Only the driver does."""
        self.save_campaign(self.findings().model_copy(update=changes))

    def save_campaign(self, record: CampaignRecord | Findings) -> None:
        self.store("campaigns").update(record.model_dump(mode="json"))

    def _criteria(self, where: dict[str, Any]) -> dict[str, Any]:
        tests = {f: {"$in": v} if isinstance(v, list) else v for f, v in where.items()}
        return {"campaign": self.key, **tests}

    def _calculations(self, docs: Iterator[dict[str, Any]]) -> list[Calculation]:
        return [Calculation.model_validate(_readable(doc, self.directory)) for doc in docs]

    def find(self, by: str = "", limit: int = 0, **where: Any) -> list[Calculation]:
        """In rising order of the field `by`, or falling if it starts with '-'."""
        sort = {by.lstrip("-"): -1 if by.startswith("-") else 1} if by else None
        return self._calculations(
            self.store("calculations").query(self._criteria(where), sort=sort, limit=limit)
        )

    def get(self, ids: Sequence[str]) -> list[Calculation]:
        keys = [f"{self.key}/{each}" for each in ids]
        return [
            calculation
            for first in range(0, len(keys), 500)
            for calculation in self._calculations(
                self.store("calculations").query({"key": {"$in": keys[first : first + 500]}})
            )
        ]

    def as_stored(self, wanted: Sequence[Calculation]) -> list[Calculation]:
        """Each one's record, or itself if it has none yet."""
        known = {c.id: c for c in self.get([c.id for c in wanted])}
        return [known.get(c.id, c) for c in wanted]

    def done_anywhere(self, calculation_id: str) -> Calculation | None:
        """The same calculation, finished by any campaign of this store."""
        docs = self.store("calculations").query({"id": calculation_id, "state": "done"}, limit=1)
        return next(iter(self._calculations(docs)), None)

    def rows(self, fields: list[str], **where: Any) -> list[dict[str, Any]]:
        """A few fields of many calculations."""
        docs = self.store("calculations").query(self._criteria(where), [*fields, "format"])
        return [_readable(doc, self.directory) for doc in docs]

    def count(self, **where: Any) -> int:
        return int(self.store("calculations").count(self._criteria(where)))

    def core_hours(self) -> float:
        return float(self.store("calculations").total("core_hours", self._criteria({})))

    def save(self, calculations: Sequence[Calculation]) -> None:
        if calculations:
            docs = [
                {"key": f"{c.campaign}/{c.id}", **c.model_dump(mode="json")} for c in calculations
            ]
            self.store("calculations").update(docs)

    def remove(self, ids: Sequence[str]) -> None:
        if ids:
            self.store("calculations").remove_docs(
                {"key": {"$in": [f"{self.key}/{each}" for each in ids]}}
            )
