"""Lists a campaign's calculations, and writes their structures."""

from pathlib import Path
from typing import TYPE_CHECKING

from perovflow.campaign.results import calculations_table
from perovflow.campaign.store import open_campaign
from perovflow.commands.destinations import writes
from perovflow.files import Where
from perovflow.stores.database import Database
from perovflow.tables.writing import write_table

if TYPE_CHECKING:
    from pandas import DataFrame

AT_ONCE = 500


def _write_structures(database: Database, ids: list[str], folder: Path) -> None:
    from perovflow.structures.files import write_structure

    folder.mkdir(parents=True, exist_ok=True)
    for first in range(0, len(ids), AT_ONCE):
        # A row of an imported table has no structure.
        for c in (c for c in database.get(ids[first : first + AT_ONCE]) if c.outcomes):
            atoms = c.start.atoms(c.geometry) if c.start else c.geometry.atoms()
            write_structure(atoms, folder / f"{c.formula}-{c.id}")


@writes(output="table")
def export(
    directory: Where, output: Where | None = None, structures: Where | None = None
) -> "DataFrame":
    """A row for every calculation, in the order picked; also as CSV if `output` is given.

    The folder `structures` gets each usable result as FORMULA-ID.cif and as FORMULA-ID.vasp.
    """
    with open_campaign(directory) as database:
        table = calculations_table(database)
        if structures is not None:
            ids = table["id"][table["state"] == "done"].tolist()
            _write_structures(database, ids, Path(structures).expanduser())
    write_table(table, output)
    return table
