"""From the name of a space group, as people and programs spell it, to its operations."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from pymatgen.core import Lattice, SymmOp
from pymatgen.symmetry.groups import SpaceGroup

from perovflow.errors import InputError
from perovflow.structures.neighbours import Floats

STRAIN = 0.03  # by which an operation may deform the squares of the cell's lengths
# After a symbol, its origin or axes. S and Z are the ICSD's letters for the origins 1 and 2.
CHOICES = {
    "1": r":1|(?:origin|setting)(?:choice)?1|o1|s",
    "2": r":2|(?:origin|setting)(?:choice)?2|o2|z",
    "h": r":?h|hex(?:agonal)?(?:axes|setting)?",
    "r": r":?h?rs?|rhomb(?:ohedral)?(?:axes|setting)?",
}


@dataclass(frozen=True)
class Setting:
    """A space group with one choice of axes and origin."""

    name: str
    xyz: tuple[str, ...]

    @cached_property
    def operations(self) -> list[SymmOp]:
        return [SymmOp.from_xyz_str(text) for text in self.xyz]


def _plain(symbol: str) -> str:
    return re.sub(r"[\s_(){}\[\],$]", "", symbol.lower())


def _names(row: dict[str, Any]) -> Iterable[str]:
    yield (name := _plain(row["universal_h_m"].partition(":")[0]))
    if 3 <= row["number"] <= 15 and "(" not in row["universal_h_m"]:
        yield _plain(row["short_h_m"])
    if row["number"] >= 200:
        yield name.replace("-3", "3")  # as before 1983: Pm3m


def _spells(symbol: str, name: str) -> bool:
    """The glide e was written a, b or c until 1995."""
    return len(symbol) == len(name) and all(
        x == y or (k > 0 and "e" in (x, y) and {x, y} <= set("abce"))
        for k, (x, y) in enumerate(zip(symbol, name, strict=True))
    )


def _shortened(symbol: str) -> str:
    """A full symbol without the axes that its mirror and glide planes imply."""
    if symbol.count("/") < 2 and "3" not in symbol:
        return symbol
    return re.sub(r"(?<![46])21?/|4[12]?/(?=.-?3)", "", symbol)


def _by_symbol(text: str) -> list[dict[str, Any]]:
    text = re.sub(r"(?i)\(\s*(no\.?|#)?\s*\d{2,3}\s*\)\s*$", "", text)  # Pnma (62)
    plain = _plain(re.sub(r"(?i)\\(?:bar|overline)|bar(?=\s*\d)", "-", text))
    readings = [(plain, "")] + [
        (found[1], choice)
        for choice, pattern in CHOICES.items()
        if (found := re.fullmatch(f"(.+?):?(?:{pattern})", plain))
    ]
    for symbol, choice in readings:
        rows = [
            row
            for row in SpaceGroup.SYMM_OPS
            if symbol == _plain(row["schoenflies"]) + "(" * ("(" in row["universal_h_m"])
            or any(_spells(s, name) for name in _names(row) for s in (symbol, _shortened(symbol)))
        ]
        # After a group that has one origin only, :1 says nothing, and S that it is shifted.
        chosen = [row for row in rows if row["universal_h_m"].lower().endswith(f":{choice}")]
        if rows:
            return chosen or rows * (not choice or not plain.endswith(("s", "z", "2")))
    return _by_number(plain)


def _by_number(text: str) -> list[dict[str, Any]]:
    number, _, choice = text.lower().partition(":")
    return [
        row
        for row in SpaceGroup.SYMM_OPS
        if str(row["number"]) == number
        and "(" not in row["hall"]
        and row["universal_h_m"].lower().endswith(choice and f":{choice}")
    ]


def _by_hall(text: str) -> list[dict[str, Any]]:
    wanted = text.lower().replace("_", " ").replace(";", " ").split()
    return [row for row in SpaceGroup.SYMM_OPS if row["hall"].lower().split() == wanted]


@cache
def _setting(name: str, xyz: tuple[str, ...]) -> Setting:
    return Setting(name, xyz)


def strain(operations: list[SymmOp], lattice: Lattice) -> float:
    """How far the cell is from having this symmetry."""
    rotations, metric = np.array([o.rotation_matrix for o in operations]), lattice.metric_tensor
    change = rotations.mT @ metric @ rotations - metric
    return float(np.abs(change / np.outer(lattice.abc, lattice.abc)).max())


def settings(symbol: str, hall: str, number: str, choice: str, lattice: Lattice) -> list[Setting]:
    """Those that the names and the cell's shape leave open, the standard one first."""
    named, numbered = _by_symbol(symbol), _by_number(number)
    if len(found := _by_hall(hall) or _by_hall(symbol) * (not named)) and named:
        found = [row for row in found if row["number"] == named[0]["number"]] or named
    # An unknown symbol may mean an origin or axes that its number does not have.
    unknown = "" if found else (not named and symbol) or ("(" in hall or not named) * hall
    if unknown and (len(numbered) != 1 or number == "1" or re.search(r"\(|\s[SZ]$", unknown)):
        raise InputError(
            f"its space group '{unknown:.60}' is not understood. Write it as in 'P n m a' or "
            "'R -3 c :H', or list the symmetry operations."
        )
    if not (rows := found or named or numbered):
        raise InputError(f"there is no space group number {number:.20}.")
    rows = [row for row in rows if row["universal_h_m"].endswith(f":{choice.upper()}")] or rows
    every = [_setting(row["universal_h_m"], tuple(row["symops"])) for row in rows]
    strains = [strain(setting.operations, lattice) for setting in every]
    if min(strains) > STRAIN:
        cell = ", ".join(f"{x:g}" for x in lattice.parameters)
        raise InputError(f"its cell ({cell}) does not have the symmetry of {every[0].name}.")
    return [s for s, each in zip(every, strains, strict=True) if each < min(strains) + 1e-9]


def matrices(operations: list[SymmOp]) -> Floats:
    return np.array([operation.affine_matrix for operation in operations])


def as_set(affine: Floats) -> set[bytes]:
    """Operations that differ by a lattice translation are one."""
    whole = np.rint(affine.reshape(-1, 4, 4) * 72).astype(np.int16)
    whole[:, :3, 3] %= 72
    return set(map(bytes, whole))


def is_group(operations: list[SymmOp]) -> bool:
    """A few of its rows tell a whole multiplication table from one of a list that was cut short."""
    affine = matrices(operations)
    return as_set(affine[:: len(affine) // 16 + 1, None] @ affine) <= as_set(affine)
