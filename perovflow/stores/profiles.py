"""Where a campaign's documents are kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field

from perovflow.settings import Settings, tagged

if TYPE_CHECKING:
    from maggma.core import Store


class SQLiteProfile(Settings):
    """One file, with no server."""

    type: Literal["sqlite"] = "sqlite"
    path: Path = Field(Path("store.sqlite"), description="Relative to the campaign's folder.")

    def collection(
        self, directory: Path, name: str, key: str, indexes: Sequence[Sequence[str]]
    ) -> "Store":
        from perovflow.stores.sqlite import SQLiteStore

        return SQLiteStore(str(directory / self.path.expanduser()), name, key, indexes)


Profile = Annotated[SQLiteProfile, BeforeValidator(tagged("type", "sqlite"))]
