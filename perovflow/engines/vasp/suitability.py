"""Whether someone's converged run is a relaxed ground state, and so may meet other energies.

The engine needs none of this: it chooses its own runs' settings, and relaxes every cell.
"""

import re
from collections.abc import Mapping
from typing import Any

from perovflow.chemistry.oxidation import oxidation_states, shell, unpaired_by_element
from perovflow.chemistry.ytterbium import wrong_valence
from perovflow.engines.vasp.facts import RELAXED, STRAINED, Facts
from perovflow.engines.vasp.scheme import ONE_KPOINT, first_word, is_f_frozen, is_on, needs_kpoints
from perovflow.records import Outcome
from perovflow.structures.slabs import vacuum_axes

# Their moments are worth tenths of an eV for each atom, in nearly any compound.
MAGNETIC = {"Cr", "Mn", "Fe", "Co", "Ni", "Eu", "Gd"}
WIDEST_SMEARING = 0.025  # eV/atom between the free energy and the energy
LOOSEST_EDIFF = 1e-3  # eV/atom
PRECISIONS = {p[0]: p for p in ("Low", "Medium", "High", "Normal", "Single", "Accurate")}


def _numbers(value: object) -> list[float]:
    """An OUTCAR's values are text, as they were typed, and may have Fortran's D for E."""
    text = str(value).upper().replace("D", "E")
    return [float(word) for word in re.findall(r"-?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?", text)]


def _number(tags: Mapping[str, Any], tag: str, default: float = 0) -> float:
    return next(iter(_numbers(tags.get(tag))), default)


def is_spin_polarised(tags: Mapping[str, Any]) -> bool:
    noncollinear = is_on(tags.get("LNONCOLLINEAR")) or is_on(tags.get("LSORBIT"))
    return noncollinear or _number(tags, "ISPIN", 1) == 2


def open_shells(outcome: Outcome) -> dict[str, float]:
    """The unpaired electrons on each ion of the elements that have some outside their cores."""
    assert outcome.geometry is not None
    counts = outcome.geometry.counts
    found = unpaired_by_element(counts) or dict.fromkeys(MAGNETIC & set(counts), 2.0)
    if set(counts) == {"O"}:
        found = {"O": 1.0}
    return {e: n for e, n in found.items() if n and not is_f_frozen(outcome.basis.get(e, ""))}


def lacks_spin(outcome: Outcome) -> str:
    """Of a run without spin. Without U, Ti3+ or Ru4+ forms a band and needs none."""
    needing = [
        symbol
        for symbol, electrons in open_shells(outcome).items()
        if symbol in {*MAGNETIC, "Cu", "O"}
        or shell(symbol).endswith("f")
        or "U=" in outcome.basis.get(symbol, "")
        or (shell(symbol) == "3d" and electrons > 1)
    ]
    return f"it is not spin-polarised, and its {min(needing)} is magnetic" if needing else ""


def _forces_spin(outcome: Outcome, moment: float) -> bool:
    """NUPDOWN is harmless in closed shells, in O2, and for the two electrons of a defect."""
    assert outcome.geometry is not None
    counts, shells = outcome.geometry.counts, open_shells(outcome)
    if counts == {"O": 2}:
        return moment != 2
    states = oxidation_states(counts)
    spare = sum(counts[e] * n for e, n in shells.items()) + abs(states.holes if states else 0)
    return max(shells.values(), default=0) >= 1 or not moment <= round(spare) <= 2


def wrong_ytterbium(outcome: Outcome) -> str:
    assert outcome.geometry is not None
    return wrong_valence(outcome.geometry.counts, outcome.basis.get("Yb", ""))


def unrelaxed(force: float | None) -> str:
    if force is None or force < RELAXED:
        return ""
    return f"it is not relaxed: a force of {force:.3g} eV/Å remains, and the limit is {RELAXED}"


def strained(facts: Facts) -> str:
    """A slab's or a molecule's stress depends on its vacuum, and says nothing."""
    if (facts.stress or 0) < STRAINED or vacuum_axes(facts.atoms):
        return ""
    return (
        f"its lattice is strained: a stress of {facts.stress:.1f} GPa remains, and the limit is "
        f"{STRAINED:g}"
    )


def _other_kind(tags: Mapping[str, Any]) -> str:
    kinds = {
        "an image of a nudged elastic band (NEB)": _number(tags, "IMAGES") > 0,
        "a search for a saddle point, or a path from one": _number(tags, "ICHAIN") > 0
        or _number(tags, "IBRION") in (40, 44),
        "a run with constrained moments": is_on(tags.get("I_CONSTRAINED_M"))
        or is_on(tags.get("LSPIRAL")),
        "a run with fixed occupations": _number(tags, "ISMEAR") == -2,
        "a run with a core hole": _number(tags, "ICORELEVEL") == 2,
        "a run in an electric field": _number(tags, "EFIELD") != 0,
        "a virtual crystal": any(weight != 1 for weight in _numbers(tags.get("VCA"))),
    }
    return next((f"it is {kind}" for kind, true in kinds.items() if true), "")


def _too_coarse(facts: Facts) -> str:
    atoms = len(facts.atoms)
    flaws = {
        ONE_KPOINT: facts.kpoints == 1 and needs_kpoints(facts.atoms),
        "PREC = Low is too coarse for energies": first_word(facts.tags.get("PREC"))[:1] == "L",
        "its EDIFF is over 1 meV/atom": _number(facts.tags, "EDIFF") > LOOSEST_EDIFF * atoms,
        "its smearing moves the energy by over 25 meV/atom": facts.smearing_energy
        > WIDEST_SMEARING * atoms,
    }
    return next((flaw for flaw, true in flaws.items() if true), "")


def _wrong_spin(facts: Facts, outcome: Outcome) -> str:
    if not is_spin_polarised(facts.tags):
        return lacks_spin(outcome)
    moment = _number(facts.tags, "NUPDOWN", -1)
    forced = moment >= 0 and _forces_spin(outcome, moment)
    return f"NUPDOWN fixed its spin at {moment:g} μB, which may not be its lowest state" * forced


def unsuitable(facts: Facts, outcome: Outcome) -> str:
    """Why its energy must meet no other, if so. Strain is apart, as a defect's cell has some."""
    # A slab's lower layers are rightly held. In a crystal, a held atom keeps it off its minimum.
    force = facts.max_force if vacuum_axes(facts.atoms) else facts.held_force
    return (
        (f"the cell has charge {facts.charge:+.4g}" if round(facts.charge, 4) else "")
        or _other_kind(facts.tags)
        or facts.doubt
        or _too_coarse(facts)
        or wrong_ytterbium(outcome)
        or _wrong_spin(facts, outcome)
        or unrelaxed(force)
    )


def functional_changes(tags: Mapping[str, Any]) -> dict[str, Any]:
    """Weights and switches that make another functional of the one that is named."""
    hybrid = is_on(tags.get("LHFCALC"))
    exchange = 1 - _number(tags, "AEXX", 0.25) * hybrid
    usual = {"ALDAX": exchange, "AGGAX": exchange, "ALDAC": 1, "AGGAC": 1}
    weights = {tag: round(_number(tags, tag, value), 4) for tag, value in usual.items()}
    changed = {tag: w for tag, w in weights.items() if abs(w - usual[tag]) > 1e-3}
    switches = ["LTHOMAS", "LMODELHF", "LRHFCALC"] * hybrid + ["LVDW"] * (
        not is_on(tags.get("IVDW"))
    )
    return changed | {tag: True for tag in switches if is_on(tags.get(tag))}


def numerics(tags: Mapping[str, Any]) -> dict[str, str]:
    """Each shifts a cell's energy by up to meV for each atom, so a host and its defect share it."""
    real_space = is_on(tags.get("LREAL"))
    found = {
        "PREC": PRECISIONS.get(first_word(tags.get("PREC"))[:1], "Normal"),
        "LREAL": "on" if real_space else "off",
        "ROPT": f"{_number(tags, 'ROPT') * real_space + 0:.5f}",
        "IDIPOL": f"{_number(tags, 'IDIPOL'):g}",
    }
    for tag in ("ADDGRID", "LDIPOL", "LNONCOLLINEAR"):
        found[tag] = "on" if is_on(tags.get(tag)) else "off"
    if is_on(tags.get("LHFCALC")):
        found["PRECFOCK"] = first_word(tags.get("PRECFOCK"))[:1] or "N"
        found["NKRED"] = "x".join(f"{_number(tags, f'NKRED{axis}', 1):g}" for axis in "XYZ")
    return found


def smearing(tags: Mapping[str, Any]) -> str:
    method = _number(tags, "ISMEAR", 1)
    width = f" with SIGMA = {_number(tags, 'SIGMA', 0.2):.2f}" * (method not in (-4, -5))
    return f"ISMEAR = {method:g}{width}"
