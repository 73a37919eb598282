"""The ways to arrange a composition in a supercell."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.formulas import parse_formula
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.structures.build import framework_of, named_orderings, seeded, tilted
from perovflow.structures.cell import Cell
from perovflow.structures.enumeration import Arrangements, Kinds
from perovflow.structures.files import is_file_name, write_structure
from perovflow.structures.framework import Framework
from perovflow.structures.glazer import AUTO, UNTILTED_SYSTEM, glazer
from perovflow.structures.hosts import Host
from perovflow.structures.supercell import MAX_ATOMS
from perovflow.structures.tilts import rattle

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

MOST_IMAGES = 100_000_000  # orderings times symmetry operations, in a whole list


def _matrix(supercell: Sequence[int]) -> np.ndarray:
    given = np.array(supercell)
    if given.dtype.kind != "i" or given.size not in (3, 9) or (given.size == 3 and given.min() < 1):
        raise InputError("A supercell is three whole numbers from 1 up, or the nine of a matrix.")
    matrix = np.diag(given) if given.size == 3 else given.reshape(3, 3)
    if np.linalg.det(matrix) < 0.5:
        raise InputError("The supercell's matrix must have a positive determinant.")
    return matrix


def _framework(
    perovskite: Perovskite, host: Host | None, supercell: Sequence[int] | None, tilt: str
) -> Framework:
    if supercell is None:
        cell = Cell(tilt=tilt, max_atoms=MAX_ATOMS)
        return framework_of(cell.units(perovskite, host.period if host else 0), cell, host)
    matrix = _matrix(supercell)
    if (
        atoms := round(np.linalg.det(matrix)) * (len(host.parent.sites) if host else 5)
    ) > MAX_ATOMS:
        raise InputError(f"That supercell has {atoms:,} atoms; the limit is {MAX_ATOMS:,}.")
    Cell(atoms=atoms).units(perovskite)
    return host.parent.repeated(matrix) if host else Framework.cubic(matrix)


def _chosen(
    arrangements: Arrangements, named: dict[str, Kinds], limit: int, random: np.random.Generator
) -> tuple[Kinds, list[int]]:
    if arrangements.count <= limit and arrangements.count * len(arrangements.group) <= MOST_IMAGES:
        return arrangements.listed()
    limit = min(limit, MOST_IMAGES // len(arrangements.group))
    kinds, degeneracies = arrangements.distinct(
        np.vstack([*named.values(), arrangements.shuffled(limit, random)])
    )
    log.warning(
        "There are %s distinct orderings: too many to list. These are the named ones and a random "
        "sample, %d in all. `ground-state` searches for the lowest.",
        f"{arrangements.count:,}",
        min(limit, len(kinds)),
    )
    return kinds[:limit], degeneracies[:limit]


@overload
def orderings(
    formula: str,
    supercell: Sequence[int] | None = ...,
    tilt: str | None = ...,
    *,
    count: Literal[True],
    **more: Any,
) -> int: ...
@overload
def orderings(
    formula: str, supercell: Sequence[int] | None = ..., tilt: str | None = ..., **more: Any
) -> "DataFrame": ...
def orderings(  # type: ignore[misc]
    formula: str,
    supercell: Sequence[int] | None = None,
    tilt: str | None = None,
    *,
    count: bool = False,
    sqs: bool = False,
    host: Where | None = None,
    limit: int = 2000,
    directory: Where | None = None,
) -> "DataFrame | int":
    """The distinct orderings, each with its `degeneracy` and its `structure`; or only their count.

    They are distinct in the cubic parent, or in that of `tilt` or of the file `host`. `formula`
    may be such a file too. `supercell` multiplies the parent. `sqs` gives one quasirandom cell.
    Each site of a file keeps its occupancy, unless `formula` is a fully ordered file.
    """
    given = formula if is_file_name(str(formula)) else host
    parent = Host.read(Path(given).expanduser()) if given else None
    perovskite = parent.composition if parent and given is formula else parse_formula(formula)
    if parent and given is formula and all(len(site) == 1 for site in parent.parent.occupancies):
        parent = parent.without_order()
    system = AUTO if tilt is None else glazer(tilt)
    framework = _framework(perovskite, parent, supercell, system)
    symmetric = framework if tilt is None else tilted(framework, perovskite, system)
    wanted = framework.wanted(perovskite)
    arrangements = Arrangements(symmetric.sites, framework.groups, wanted)
    if count:
        return arrangements.count
    if limit < 1:
        raise InputError("The limit must be at least 1.")
    if directory is not None and any((folder := Path(directory).expanduser()).glob("ordering*")):
        raise InputError(f"{folder} holds orderings already. Name another folder.")
    import pandas as pd

    random, named = seeded(perovskite.formula), named_orderings(framework, arrangements)
    if sqs:
        from perovflow.structures.sqs import quasirandom

        named = {"sqs": arrangements.kinds(quasirandom(framework, wanted, random))}
    kinds, degeneracies = (
        arrangements.distinct(named["sqs"][None])
        if sqs
        else _chosen(arrangements, named, limit, random)
    )
    names = {arrangements.identity(row): name for name, row in named.items()}
    # A start, off the saddle point; but as it is where the user asks for no tilts.
    start = tilted(framework, perovskite, system)
    if system != UNTILTED_SYSTEM:
        rattle(start.sites, random)
    table = pd.DataFrame({"ordering": range(1, len(kinds) + 1), "degeneracy": degeneracies})
    table["name"] = [names.get(arrangements.identity(row), "") for row in kinds] if names else ""
    structures = np.empty(len(kinds), dtype=object)
    for k, row in enumerate(kinds):
        structures[k] = start.holding(arrangements.symbols(row))
    if directory is not None:
        folder.mkdir(parents=True, exist_ok=True)
        table["file"] = [f"ordering-{k:0{len(str(len(table)))}}.vasp" for k in table["ordering"]]
        for name, atoms in zip(table["file"], structures, strict=True):
            write_structure(atoms, folder / name.removesuffix(".vasp"), ["vasp"])
        table.to_csv(folder / "orderings.csv", index=False)
    return table.assign(structure=structures)
