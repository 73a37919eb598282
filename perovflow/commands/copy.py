"""Copies a campaign from one store to another."""

import secrets
from collections.abc import Mapping
from typing import Any

from perovflow.campaign.store import open_campaign
from perovflow.errors import InputError, StoreError
from perovflow.files import Where
from perovflow.settings import validated
from perovflow.stores.database import Database
from perovflow.stores.profiles import Profile

BATCH = 500


def _copy(source: Database, target: Database, name: str, field: str, values: list[Any]) -> int:
    """The documents with any of these values in the field. Returns how many."""
    copied, keys = 0, ["uuid", "index"] if name == "jobs" else None
    step = 1 if name == "data" else BATCH  # one of those may be large
    for first in range(0, len(values), step):
        criteria = {field: {"$in": values[first : first + step]}}
        docs = [
            {f: v for f, v in doc.items() if f != "_id"}
            for doc in source.store(name).query(criteria)
        ]
        if docs:
            target.store(name).update(docs, keys)
        if target.store(name).count(criteria) < len(docs):
            raise StoreError(f"Some {name} did not arrive. The campaign stays in its old store.")
        copied += len(docs)
    return copied


def copy(directory: Where, store: Where | Mapping[str, Any]) -> dict[str, int]:
    """Copies every document of the campaign to the store, which the campaign uses from then on.

    `store` is a profile's file, its keys, or "sqlite". The old store is left as it was. Returns
    the number of documents in each collection.
    """
    profile: Any = validated(Profile, store, "store")
    with open_campaign(directory) as source, source.driving(wait=False) as alone:
        if not alone or source.count(state="running"):
            raise InputError(
                "The campaign has calculations running. Let them end, or use `cancel`."
            )
        if profile == source.address.store:
            raise InputError("The campaign is in that store already.")
        mark = {"copy_id": secrets.token_hex(4)}
        record = source.campaign().model_copy(update=mark)
        with Database(
            source.directory, source.address.model_copy(update={"store": profile, **mark})
        ) as target:
            keys = [row["key"] for row in source.rows(["key"])]
            jobs = source.store("jobs").query({"metadata.campaign": source.key}, ["uuid"])
            uuids = [job["uuid"] for job in jobs]
            counts = {
                "calculations": _copy(source, target, "calculations", "key", keys),
                "jobs": _copy(source, target, "jobs", "uuid", uuids),
                "data": _copy(source, target, "data", "job_uuid", uuids),
            }
            target.save_campaign(source.findings())
            target.save_campaign(record)
            target.write_address()
    return counts
