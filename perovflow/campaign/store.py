"""Opens a campaign's store, whichever release wrote it."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from perovflow.campaign.file.location import campaign_folder
from perovflow.files import Where
from perovflow.records import FORMAT_VERSION, CampaignRecord
from perovflow.settings import first_defaults
from perovflow.stores.database import ADDRESS_FILE, Database
from perovflow.stores.profiles import Profile, SQLiteProfile


class _Copy(Database):
    """Of an embedded store that may be read but not written. It is gone once it is closed."""

    def __init__(self, original: Database, profile: SQLiteProfile) -> None:
        self.scratch = TemporaryDirectory()
        copy = Path(self.scratch.name, "store.sqlite")
        shutil.copyfile(original.directory / profile.path.expanduser(), copy)
        store = {"store": SQLiteProfile(path=copy)}
        super().__init__(original.directory, original.address.model_copy(update=store))

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self.scratch.cleanup()


def _current(database: Database) -> Database:
    """In today's format."""
    if database.address.format == FORMAT_VERSION:
        return database
    from perovflow.campaign.upgrade import upgrade

    profile = database.address.store
    if isinstance(profile, SQLiteProfile) and not os.access(database.directory, os.W_OK):
        upgrade(copy := _Copy(database, profile))
        return copy
    with FileLock(database.directory / ".create.lock"):
        upgrade(database)
        database.address = database.address.model_copy(update={"format": FORMAT_VERSION})
        database.write_address()
    return database


def open_campaign(where: Where) -> Database:
    return _current(Database(campaign_folder(where)))


def open_or_create(folder: Path, profile: Profile | None = None) -> Database:
    """With no profile, the store that the folder has, or else an embedded one."""
    if profile is None and (folder / ADDRESS_FILE).exists():
        return open_campaign(folder)
    return _current(Database.create(folder, profile or SQLiteProfile()))


def last_run(folder: Path | None, profile: Profile | None = None) -> CampaignRecord | None:
    """None if nothing has run there. `profile` is the store that the campaign names now."""
    if folder is None or not (folder / ADDRESS_FILE).exists():
        return None
    database = Database(folder)
    if profile and database.is_reached_by(profile) and profile != database.address.store:
        database = Database(folder, database.address.model_copy(update={"store": profile}))
    with database:
        record = database.campaign()
    defaults = first_defaults() if record.format < FORMAT_VERSION else record.defaults
    return record.model_copy(update={"defaults": defaults})
