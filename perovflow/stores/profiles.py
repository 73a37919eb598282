"""Where a campaign's documents are kept. A profile says where its password is, never what it is."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from perovflow.errors import InputError, StoreError
from perovflow.settings import NamedPath, Settings, beside_source, tagged, validated
from perovflow.yamlfile import read_yaml

if TYPE_CHECKING:
    from maggma.core import Store

Indexes = Sequence[Sequence[str]]
NO_PASSWORDS = "a password cannot stand here; name password_env or password_file instead."


class SQLiteProfile(Settings):
    """One file, with no server."""

    type: Literal["sqlite"] = "sqlite"
    path: Path = Field(Path("store.sqlite"), description="Relative to the campaign's folder.")

    def collection(
        self, directory: Path, name: str, key: str, indexes: Indexes, large: bool = False
    ) -> "Store":
        from perovflow.stores.sqlite import SQLiteStore

        return SQLiteStore(str(directory / self.path.expanduser()), name, key, indexes)

    @property
    def travels(self) -> bool:
        """Whether a copy of the campaign's folder has a store of its own."""
        return not self.path.expanduser().is_absolute() and ".." not in self.path.parts

    def check(self) -> None:
        """There is nothing to reach."""


class MongoProfile(Settings):
    """A MongoDB database, which many campaigns may share."""

    type: Literal["mongodb"] = "mongodb"
    host: str = Field("localhost", description="A name, or a mongodb:// address without a user.")
    port: int = Field(27017, ge=1, le=65535, description="Unless the address has one.")
    database: str = Field(
        "perovflow", pattern=r"^[\w-]{1,63}$", description="FireWorks uses it too."
    )
    username: str | None = Field(None, description="If the server asks for one.")
    password_env: str | None = Field(
        None, description="The environment variable with the password."
    )
    password_file: NamedPath | None = Field(None, description="Or a file that only you can read.")
    auth_source: str | None = Field(
        None, description="Where the user is defined, if not in `database`."
    )

    @model_validator(mode="before")
    @classmethod
    def _no_password(cls, given: Any) -> Any:
        if isinstance(given, dict) and "password" in (str(key).strip().lower() for key in given):
            raise InputError(NO_PASSWORDS)
        return given

    @field_validator("host")
    @classmethod
    def _no_user_in_address(cls, host: str) -> str:
        if "@" in host or "password" in host.lower():
            raise InputError(NO_PASSWORDS)
        return host

    @model_validator(mode="after")
    def _one_password_for_a_user(self) -> "MongoProfile":
        if bool(self.password_env) + bool(self.password_file) != bool(self.username):
            raise InputError("a username goes with one of password_env and password_file.")
        return self

    @property
    def address(self) -> str:
        server = self.host if "://" in self.host else f"{self.host}:{self.port}"
        return f"the MongoDB database {self.database} at {server}"

    @property
    def travels(self) -> bool:
        return False

    def password(self) -> str | None:
        if self.password_file:
            if not self.password_file.is_file():
                raise StoreError("The file that store.password_file names does not exist.")
            if self.password_file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                raise StoreError(f"Others can read {self.password_file}. Run chmod 600 on it.")
            return self.password_file.read_text(encoding="utf-8-sig").strip("\r\n")
        if self.password_env and not os.environ.get(self.password_env):
            # Not named, since a user may have typed the password itself there.
            raise StoreError("The environment variable that store.password_env names is not set.")
        return os.environ[self.password_env] if self.password_env else None

    def client_options(self) -> dict[str, Any]:
        user = {
            "username": self.username,
            "password": self.password(),
            "authSource": self.auth_source or self.database,
        }
        return {"host": self.host, "port": self.port} | (user if self.username else {})

    def collection(
        self, directory: Path, name: str, key: str, indexes: Indexes, large: bool = False
    ) -> "Store":
        from perovflow.stores.mongodb import MongoCollection, MongoFiles

        return (MongoFiles if large else MongoCollection)(self, name, key, indexes)

    def check(self) -> None:
        from perovflow.stores.mongodb import connected

        connected(self)


def _read(given: Any, info: ValidationInfo) -> Any:
    """A type, a mapping, or the name of a profile's file."""
    if isinstance(given, str) and ("://" in given or "@" in given):
        raise InputError(
            "write {type: mongodb, host: ..., database: ...}, or name a profile's file."
        )
    if isinstance(given, str | Path) and str(given).lower().endswith((".yaml", ".yml")):
        file = beside_source(Path(given), info)
        return validated(Profile, read_yaml(file), file)
    return tagged("type", "sqlite", "mongodb")(given)


Profile = Annotated[
    SQLiteProfile | MongoProfile, Field(discriminator="type"), BeforeValidator(_read)
]
