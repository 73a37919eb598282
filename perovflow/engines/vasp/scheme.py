"""Which VASP settings move the zero of energy, and which of them are the Materials Project's.

The engine and the importer both name their schemes here, so that equal settings meet.
"""

import bz2
import json
import re
from collections.abc import Collection, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ase import Atoms
from ruamel.yaml import YAML

from perovflow.engines.dft import MP_U, basis_text
from perovflow.records import Scheme
from perovflow.structures.slabs import vacuum_axes

GGA_NAMES = {"PE": "PBE", "PS": "PBEsol", "RP": "RPBE", "RE": "revPBE", "91": "PW91", "CA": "LDA"}
# Off by default. Any other value is another scheme.
SWITCHES = ("LASPH", "IVDW", "LUSE_VDW", "LSORBIT", "LSOL", "XC", "LIBXC1", "LIBXC2")
# They count while their switch is on, and have these defaults.
PARAMETERS: dict[str, dict[str, float]] = {
    "LHFCALC": {"AEXX": 0.25, "HFSCREEN": 0},
    "LUSE_VDW": {"PARAM1": 0.1234, "PARAM2": 1, "ZAB_VDW": -0.8491, "BPARAM": 6.3, "AGGAC": 1},
    "LSOL": {"EB_K": 78.4},
}
SCHEME_TAGS = {
    "GGA",
    "METAGGA",
    "ENCUT",
    *SWITCHES,
    *PARAMETERS,
    *(t for p in PARAMETERS.values() for t in p),
}
# The POTCAR, and the first release that has it. Later ones have the same.
TRIVALENT_YB = ("Yb_3", "PBE_54")
ONE_KPOINT = "one k-point is too few for so small a cell"
MP_SCHEME = Scheme(program="vasp", method="PBE", settings={"ENCUT": 520.0, "LASPH": True})


def is_on(value: object) -> bool:
    return str(value).strip(". ").upper() not in ("", "NONE", "--", "F", "FALSE", "0")


def first_word(value: object) -> str:
    """In capitals, and empty if it is off. VASP takes the rest of the line for a comment."""
    word = next(iter(str(value).upper().split()), "")
    return word if is_on(word) else ""


def meta_gga_of(tags: Mapping[str, Any]) -> str:
    """An OUTCAR has room for five letters of its name."""
    name = first_word(tags.get("METAGGA"))
    return "R2SCAN" if name == "R2SCA" else name


def scheme_of(tags: Mapping[str, Any], default_gga: str = "PE") -> Scheme:
    """Smearing, k-points and tolerances are left out: they rightly differ from metal to O2."""
    gga = first_word(tags.get("GGA")) or default_gga
    method = meta_gga_of(tags).replace("R2", "r2") or GGA_NAMES.get(gga, f"GGA-{gga}")
    settings: dict[str, Any] = {"ENCUT": round(float(tags["ENCUT"]), 1)}
    for switch in SWITCHES:
        if is_on(value := tags.get(switch)):
            settings[switch] = (
                True if switch[0] == "L" and "XC" not in switch else str(value).upper()
            )
    for switch, defaults in PARAMETERS.items():
        if is_on(tags.get(switch)):
            settings |= {
                tag: round(float(tags.get(tag, default)), 4) for tag, default in defaults.items()
            }
    return Scheme(
        program="vasp", method=method + "-hybrid" * is_on(tags.get("LHFCALC")), settings=settings
    )


def needs_kpoints(atoms: Atoms) -> bool:
    """Whether Γ alone would give an energy on no scale at all."""
    return bool(atoms.get_volume() < 400) and not vacuum_axes(atoms)


def shipped_file(name: str) -> Path:
    """A table of pymatgen's, without the seconds that importing its VASP modules takes."""
    spec = find_spec("pymatgen.io")
    assert spec and spec.submodule_search_locations
    return next(f for p in spec.submodule_search_locations if (f := Path(p, "vasp", name)).exists())


@cache
def mp_potcars() -> dict[str, str]:
    return dict(YAML(typ="safe").load(shipped_file("MPRelaxSet.yaml"))["POTCAR"])


def default_potcar(symbol: str, release: str) -> str:
    """The Materials Project's, but for two.

    It has withdrawn its results with Yb_2, since Yb is trivalent in nearly all oxides. And from
    PBE_54 on, W_sv has taken the place of W_pv.
    """
    if symbol == "W" and not released_label("W_pv", release):
        return "W_sv"
    return TRIVALENT_YB[0] if symbol == "Yb" else mp_potcars().get(symbol, symbol)


@cache
def _releases() -> dict[str, Any]:
    return dict(
        json.loads(bz2.decompress(shipped_file("potcar-summary-stats.json.bz2").read_bytes()))
    )


def potcar_label(title: str) -> str:
    """'Fe_pv 06Sep2000', from a TITEL line with or without its spaces."""
    name = re.sub(r"^(PAW_PBE|PAW_GGA|PAW_RPBE|PAW|US)", "", "".join(title.split()))
    return re.sub(r"(\d\d[A-Z][a-z]{2}\d{4}).*", r" \1", name)


@cache
def released_label(potcar: str, release: str) -> str | None:
    """What that POTCAR is in that release of VASP's. Most share a name and differ in energy."""
    found = (
        t
        for t, entries in _releases()[release].items()
        if any(e["symbol"] == potcar for e in entries)
    )
    return next(map(potcar_label, found), None)


def suits_meta_gga(potcar: str, release: str) -> bool:
    """Whether it holds the core's kinetic energy density, as many of the original ones do not."""
    return any(
        "kineticenergy-density" in entry["keywords"]["data"]
        for entries in _releases()[release].values()
        for entry in entries
        if entry["symbol"] == potcar
    )


def is_f_frozen(potcar: str) -> bool:
    """Whether a lanthanide's POTCAR, such as Nd_3, keeps the open 4f shell in its core."""
    return bool(re.match(r"[A-Z][a-z]_[23]\b", potcar))


def takes_mp_u(symbols: Collection[str]) -> bool:
    """The Materials Project applies U in oxides and fluorides only."""
    return bool({"O", "F"} & set(symbols))


def has_mp_basis(basis: Mapping[str, str]) -> bool:
    """Whether these are its POTCARs and U. Yb has a computed reference, and so may be Yb_3."""
    hubbard = MP_U if takes_mp_u(basis) else {}
    labels = {e: released_label(mp_potcars().get(e, ""), "PBE") or "none" for e in basis}
    return all(
        text in (basis_text(labels[e], hubbard.get(e, 0), 2), released_label(*TRIVALENT_YB))
        for e, text in basis.items()
    )
