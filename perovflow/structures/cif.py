"""CIFs and magnetic CIFs.

pymatgen splits the text and supplies the symmetry. Its own `parse_structures` is not used: that
takes what it cannot understand for P1, and leaves out atoms whose type it does not know.
"""

import logging
import re
from contextlib import suppress
from fractions import Fraction

import numpy as np
from pymatgen.core import Element, Lattice, Species, Structure, SymmOp
from pymatgen.io.cif import CifBlock, CifParser

from perovflow.errors import InputError
from perovflow.structures.asymmetric_unit import Expanded, Row, written_formula
from perovflow.structures.neighbours import Floats
from perovflow.structures.spacegroups import Setting, as_set, is_group, matrices, settings

log = logging.getLogger(__name__)

NEEDED = r"_(?:cell|atom_site|atom_type|symmetry|space_group|chemical_formula|magnetic_space)"
UNNEEDED = r"_atom_site_aniso|_atom_type_scat|_space_group_magn_transforms"
NUMBER = re.compile(r"([-+]?\d*\.?(\d*)(?:[eE][-+]?\d+)?|-?\d+/\d+)(?:\((\d+)\)?)?")
OPERATION = re.compile(r"[-+*/.\dxyz]+(,[-+*/.\dxyz]+){2}")
IDENTITY = Setting("P1", ("x,y,z",))
SOUND = 0.7  # no crystal has two atoms closer than this share of their usual distance
CLEARLY = 1.15  # times farther apart, for one origin to be preferred to the other


def _tidied(text: str) -> str:
    """Only what describes a structure, so that a slip in the authors' list does no harm.

    Names are put in lower case, and with _ for the dot that newer dictionaries have.
    """
    text = re.sub(r"(?ms)^;(.*?)^;", lambda field: _quoted(field[1]), text)
    text = text.replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"(?im)^[ \t]*loop_[ \t]+(?=_)", "loop_\n", text)
    name = r"(?im)^[ \t]*(_\S+|loop_|data_)"
    text = re.sub(name, lambda found: found[1].lower().replace(".", "_"), text)
    text = re.sub(r"(?<!\S)([-+]?\d+),(?=\d+(?:\(\d+\))?(?!\S))", r"\1.", text)
    text = re.sub(r"(?m)^#.*\n", "", text)
    # Values that lack their quotation marks, of which only the first word would be read.
    spaced = r"(?m)^(_\S*(?:name_h.m|name_hall|formula_sum)\S*)[ \t]+([^\s'\"#][^#\n]*)"
    text = re.sub(spaced, lambda found: f"{found[1]} {_quoted(found[2])}", text)
    text = re.sub(r"(?i)(?<=[xyz\d]),[ \t]+(?=[-+\d/.]*[xyz]|[-+]1\b)", ",", text)
    if re.search(r"(?m)^data_\S*standardized_unitcell", text):  # Springer's has one cell thrice
        text = re.sub(r"(?m)^data_\S*(published|reduced)_cell.*(\n(?!data_).*)*", "", text)
    # pymatgen needs labels, and fails at an unknown number of hydrogens.
    text = text.replace("_atom_site_attached_hydrogens", "_atom_site_hydrogens")
    if "_atom_site_label" not in text:
        text = text.replace("_atom_site_type_symbol", "_atom_site_label")
    kept, blocks = [], 0
    for item in re.findall(r"(?m)^(?:loop_(?:\s+_\S+)*|_|data_).*(?:\n(?!loop_|_|data_).*)*", text):
        if item.startswith("data_"):
            kept.append(f"data_{(blocks := blocks + 1)}")  # pymatgen keeps one block of each name
        elif re.search(rf"(?<!\S)(?!{UNNEEDED}){NEEDED}", item):
            kept.append(item)
    return "\n".join(["data_0", *kept])


def _quoted(text: str) -> str:
    return '"{}"'.format(" ".join(re.sub('["#]', "", text).split()))


def _number(text: str, what: str) -> tuple[float, float]:
    """With its uncertainty: 0.96(2) is 0.96 and 0.02."""
    if found := NUMBER.fullmatch(text):
        with suppress(ValueError, ZeroDivisionError):
            return float(Fraction(found[1])), int(found[3] or 0) / 10 ** len(found[2] or "")
    raise InputError(f"{what} is {f'{text!r:.30}, not a number' if text else 'missing'}.")


class Block:
    """One `data_` block. The values ? and . are absent, but old ICSD files write 0 as a dot."""

    def __init__(self, parser: CifParser, data: dict[str, str | list[str]]) -> None:
        self.parser = parser
        self.data = {
            name.rstrip("_"): [
                {"?": "", ".": "0" * ("_fract_" in name)}.get(value.strip(), value.strip())
                for value in ([given] if isinstance(given, str) else given)
            ]
            for name, given in data.items()
        }

    def column(self, pattern: str) -> list[str]:
        """The values under the first name that has any."""
        matching = (v for name, v in self.data.items() if re.fullmatch(pattern, name) and any(v))
        return next(matching, [])

    def value(self, pattern: str) -> str:
        return "".join(self.column(pattern)[:1])

    def lines(self, prefix: str, pattern: str) -> list[dict[str, str]]:
        """A dict for each line of a loop. Its keys are what follows the prefix."""
        count = len(self.column(prefix + pattern))
        names = [name for name in self.data if name.startswith(prefix)]
        return [
            {n[len(prefix) :]: self.data[n][k] for n in names if k < len(self.data[n])}
            for k in range(count)
        ]

    @property
    def formula(self) -> str:
        return self.value("_chemical_formula_sum") or self.value("_chemical_formula_structural")

    def lattice(self) -> Lattice:
        names = [f"_cell_length_{x}" for x in "abc"]
        names += [f"_cell_angle_{x}" for x in ("alpha", "beta", "gamma")]
        system = self.value("_symmetry_cell_setting|_space_group_crystal_system")
        given = {name: text for name in names if (text := self.value(name))}
        block = CifBlock(given | {"_symmetry_cell_setting": system}, [], "")
        with suppress(ValueError):
            if (lattice := self.parser.get_lattice(block)) and lattice.volume > 0.1:
                return lattice
        for name in names:
            _number(self.value(name), f"its {name}")
        raise InputError("its lengths and angles make no cell, or are not in ångström.")

    def moments(self, lattice: Lattice) -> dict[str, Floats]:
        """Cartesian, by label."""
        found = {}
        for line in self.lines("_atom_site_moment_", "label"):
            form = "crystalaxis" if "crystalaxis_x" in line else "cartn"
            if f"{form}_x" not in line:
                raise InputError("its moments are neither along the crystal's axes nor Cartesian.")
            what = f"the moment of {line['label']}"
            moment = np.array([_number(line[f"{form}_{x}"] or "0", what)[0] for x in "xyz"])
            axes = lattice.matrix if form == "crystalaxis" else _cartesian_axes(lattice)
            found[line["label"]] = moment @ (axes / np.linalg.norm(axes, axis=1)[:, None])
        return found

    def rows(self, lattice: Lattice) -> list[Row]:
        rows, moments, elements = [], self.moments(lattice), written_formula(self.formula)
        charges = {
            line["symbol"]: line["oxidation_number"]
            for line in self.lines("_atom_type_", "oxidation_number")
        }
        lines = self.lines("_atom_site_", "(fract|cartn)_x")
        for line in lines:
            kind = line.get("type_symbol") or line.get("label", "")
            label = line.get("label") or kind
            if "type_symbol" in line:  # FullProf names a magnetic form factor: MFE3 for Fe3+
                kind = re.sub(r"^[MJ]([A-Z]{2})\d$", r"\1", kind)
            occupancy = _number(line.get("occupancy") or "1", f"the occupancy of {label}")
            if -max(3 * occupancy[1], 0.01) <= occupancy[0] <= 0:
                continue
            if occupancy[0] < 0:
                raise InputError(f"the occupancy of {label} is negative.")
            if re.match("OH|O-H|[Ww]at", kind) and "H" not in elements:
                raise InputError(f"{label} stands for OH or water, and its hydrogen has no place.")
            if line.get("calc_flag") == "dum":
                raise InputError(f"{label} is a dummy atom, whose place is not known.")
            form = "fract" if "fract_x" in line else "cartn"
            place = np.array(
                [_number(line.get(f"{form}_{x}", ""), f"{x} of {label}")[0] for x in "xyz"]
            )
            if form == "cartn":
                place = lattice.get_fractional_coords(place @ _cartesian_axes(lattice))
            symbol, charge = _element(kind, elements), charges.get(kind)
            species = Species(symbol, _number(charge, kind)[0]) if charge else Element(symbol)
            rows.append(Row(label, species, place, *occupancy, moments.get(label)))
        if strays := set(moments) - {line.get("label") for line in lines}:
            raise InputError(f"it gives a moment for {min(strays)}, which is none of its atoms.")
        if not rows:
            raise InputError("all of its sites are empty.")
        return rows

    def settings(self, lattice: Lattice) -> list[Setting]:
        """Those that its names for the space group allow; none if it gives no name."""
        names = (
            self.value(r"_(symmetry_)?space_group_name_h.m(_alt|_full|_ref)?"),
            self.value(r"_(symmetry_)?space_group_name_hall"),
            self.value("_symmetry_int_tables_number|_space_group_it_number"),
        )
        choice = self.value("_space_group_it_coordinate_system_code")
        return settings(*names, choice, lattice) if any(names) else []

    def listed_operations(self) -> list[SymmOp]:
        texts = self.column("_symmetry_equiv_pos_as_xyz|_space_group_symop_operation_xyz")
        for text in texts:
            if not OPERATION.fullmatch("".join(text.lower().split())):
                raise InputError(f"its symmetry operation '{text:.40}' is not understood.")
        return [SymmOp.from_xyz_str(text) for text in texts]

    def magnetic_operations(self) -> list[SymmOp]:
        """None unless it has a magnetic space group."""
        prefix = "_space_group_symop_magn_"
        given = {
            f"{prefix}operation.xyz": self.column(f"{prefix}operation_xyz"),
            f"{prefix}centering.xyz": self.column(f"{prefix}centering_xyz"),
            "_space_group_magn.name_BNS": self.value("_space_group_magn_name_bns").replace(" ", ""),
            "_space_group_magn.number_BNS": self.value("_space_group_magn_number_bns"),
        }
        if not any(given.values()):
            return []
        if not given[f"{prefix}operation.xyz"]:
            setting = self.value(r"\w+_transform_(bns|to_standard)_pp_abc").replace(" ", "")
            if setting not in ("", "a,b,c;0,0,0"):
                raise InputError(
                    "its magnetic group is not in the standard setting, and it lists no operations."
                )
            given["_space_group_magn.transform_BNS_Pp_abc"] = "a,b,c;0,0,0"
        try:
            return list(self.parser.get_magsymops(CifBlock(given, [], "")))
        except Exception:  # pymatgen raises whatever an unknown symbol provokes
            raise InputError("its magnetic space group is not understood.") from None

    def in_pymatgens_order(self, operations: list[SymmOp]) -> list[SymmOp]:
        """The order of the operations sets that of the atoms, on which calculations' ids rest."""
        names = {
            "_symmetry_space_group_name_H-M": self.value(r"\w+_name_h.m(_alt)?"),
            "_space_group_IT_number": self.value(r"_(symmetry_int_tables|space_group_it)_number"),
        }
        theirs = self.parser.get_symops(CifBlock(names, [], ""))
        return theirs if as_set(matrices(theirs)) == as_set(matrices(operations)) else operations


def _cartesian_axes(lattice: Lattice) -> Floats:
    """A CIF's x is along a, and its y in the plane of a and b. pymatgen's z is along c instead."""
    x, z = lattice.matrix[0], np.cross(*lattice.matrix[:2])
    axes = np.array([x, np.cross(z, x), z])
    return axes / np.linalg.norm(axes, axis=1)[:, None]


def _element(kind: str, expected: dict[str, tuple[float, float]]) -> str:
    """From a type such as PB or Fe3+, or a label such as O2a. The formula decides for CO1."""
    letters = re.match(r"\d*(?:[Ww]at()|([A-Za-z]{1,2}))", kind)
    text = (letters[2] or "O").title() if letters else ""
    readings = [e for e in (text, text[:1]) if Element.is_valid_symbol(e)]
    if (
        not readings
        or re.search(r"[/,]\s*[A-Z]|\s\+\s", kind)
        or re.match("Vac?(?![a-z])", kind.title())
    ):
        raise InputError(f"its atom '{kind:.20}' is not one element.")
    return next((e for e in readings if e in expected), readings[0])


def _by_listed(block: Block, listed: Expanded) -> Expanded:
    """The operations that a file lists come before its symbol, unless they are too few for it.

    Some databases list x,y,z alone, whatever the group. But a file with all of its atoms may also
    still name the group of the cell that it was made from.
    """
    named, formula = [], written_formula(block.formula)
    with suppress(InputError):
        named = [s for s in block.settings(listed.lattice) if len(s.xyz) > len(listed.operations)]
    whole = is_group(listed.operations)
    for setting in named:
        with suppress(InputError):  # of too many atoms
            fuller = Expanded(listed.lattice, listed.rows, setting.operations)
            adds = fuller.amounts != listed.amounts and not fuller.repeats_atoms
            if not whole or (adds and fuller.has_formula(formula) and fuller.closest > SOUND):
                break
    else:
        if not whole:
            raise InputError("its list of symmetry operations is incomplete.")
        return listed
    log.info("The file lists too few operations for %s, so its symbol is used.", setting.name)
    return _by_name(block, listed.lattice, listed.rows, named)


def _by_name(block: Block, lattice: Lattice, rows: list[Row], named: list[Setting]) -> Expanded:
    """Where the name leaves the origin or the axes open, only one choice may make a crystal."""
    cells = {s.name: Expanded(lattice, rows, block.in_pymatgens_order(s.operations)) for s in named}
    if len(cells) == 1:
        return cells[named[0].name]
    formula = written_formula(block.formula)
    fitting = {name: cell for name, cell in cells.items() if cell.has_formula(formula)} or cells
    sound = {name: cell for name, cell in fitting.items() if cell.closest > SOUND} or fitting
    best = max(cell.closest for cell in sound.values())
    likely = {name: cell for name, cell in sound.items() if cell.closest * CLEARLY >= best}
    # By convention a name means the standard axes. They give way only if they make no crystal.
    axes = named[0].name.partition(":")[0]
    standard = {name: cell for name, cell in sound.items() if name.partition(":")[0] == axes}
    agreed = {name: cell for name, cell in likely.items() if name in standard}
    (name, cell), *rivals = (agreed or standard | likely).items()
    for other, rival in rivals:
        if rival.amounts != cell.amounts or abs(rival.closest - cell.closest) > 1e-6:
            raise InputError(
                f"its space group could be {name} or {other}, which give different structures "
                f"({cell.formula} and {rival.formula}). Write the one that is meant."
            )
    log.info("The file leaves its space group's setting open. %s gives %s.", name, cell.formula)
    return cell


def _structure(block: Block) -> Structure:
    if block.column(r"_cell_wave_vector_x|\w+_ssg_operation_algebraic"):
        raise InputError("it is incommensurate, and so has no periodic cell.")
    rows = block.rows(lattice := block.lattice())
    if operations := block.magnetic_operations():
        cell = Expanded(lattice, rows, operations)
    elif operations := block.listed_operations():
        cell = _by_listed(block, Expanded(lattice, rows, operations))
    elif named := block.settings(lattice):
        cell = _by_name(block, lattice, rows, named)
    elif block.column(r"_(symmetry|space_group|magnetic_space)\w*(_xyz|_name\w*)"):
        raise InputError("its symmetry is given in a form that is not understood.")
    else:
        cell = Expanded(lattice, rows, IDENTITY.operations)
        log.info("The file names no space group, so its cell is what it lists: %s.", cell.formula)
    unsigned = len(cell.operations) > 1 and not hasattr(cell.operations[0], "time_reversal")
    if unsigned and any(row.moment is not None for row in rows):
        raise InputError("it has moments, but no magnetic space group to give their signs.")
    # With atoms cut off or its symmetry misread, a CIF still parses, as another compound.
    structure, formula = cell.structure(), written_formula(block.formula)
    if "H" in formula and "H" not in cell.amounts:
        raise InputError("its formula has hydrogen, but it gives no places for those atoms.")
    if not cell.has_formula(formula):
        raise InputError(
            f"its atoms ({cell.formula}) do not make up its formula ({block.formula:.80})."
        )
    attached = any(float(n or 0) for n in block.column("_atom_site_hydrogens"))
    if attached and "H" not in cell.amounts:
        raise InputError("it has attached hydrogens, and gives no places for them.")
    return structure


def read_cif(text: str) -> Structure:
    try:
        parser = CifParser.from_str(_tidied(text))
    except ValueError as error:
        if "multiple" not in str(error):
            raise
        raise InputError("one of its loops has lines with too few or too many values.") from None
    blocks = [Block(parser, data) for data in parser.as_dict().values()]
    with_atoms = [block for block in blocks if block.column("_atom_site_(fract|cartn)_x")]
    if not with_atoms:
        raise InputError("it gives no atom's position.")
    if len(with_atoms) > 1:
        raise InputError(f"it holds {len(with_atoms)} structures. Save each in a file of its own.")
    return _structure(with_atoms[0])
