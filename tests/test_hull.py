"""Hulls against pymatgen's, and the references that they are made of."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from helpers import command
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.analysis.phase_diagram import (
    GrandPotentialPhaseDiagram,
    GrandPotPDEntry,
    PDEntry,
    PhaseDiagram,
)
from pymatgen.core import Composition, Element
from scipy.optimize import linprog

import perovflow
from perovflow import PerovflowError
from perovflow.chemistry.notation import element_counts
from perovflow.engines.potential import Potential
from perovflow.structures.prototypes import prototypes, trials
from perovflow.thermo.hull import Hull, Mixtures
from perovflow.thermo.oxygen import oxygen_potential
from perovflow.thermo.phases import shipped_phases
from perovflow.workflows.competing_phases import PhaseSource, offline_phases


@pytest.fixture(scope="module")
def database(data):
    table = pd.read_csv(data / "mp2019_all.csv.gz", keep_default_na=False)
    return table.assign(system=[set(name.split("-")) for name in table.chemsys])


@pytest.fixture(scope="module")
def entries(data):
    return json.loads(gzip.decompress((data / "mp_entries_Ba-Ti-O.json.gz").read_bytes()))


def by_pymatgen(references, candidates, potential=None):
    known, asked = (
        [
            PDEntry(c := Composition(f), e * c.num_atoms)
            for f, e in zip(t.formula, t.e_form, strict=True)
        ]
        for t in (references, candidates)
    )
    diagram = PhaseDiagram(known)
    if potential is not None:
        gas = {Element("O"): potential}
        diagram, asked = (
            GrandPotentialPhaseDiagram(known, gas),
            [GrandPotPDEntry(e, gas) for e in asked],
        )
    return [diagram.get_decomp_and_e_above_hull(e, allow_negative=True)[1] for e in asked]


@pytest.mark.parametrize("size", [3, 4, 5, 6, 7])
@pytest.mark.parametrize("kelvin", [None, 1073])
def test_random_systems_agree_with_pymatgen(database, size, kelvin):
    random = np.random.default_rng(size)
    symbols = [
        *random.choice("Ba Ca La Sr Li Na Y Ti Mn Fe Co Nb Al Ru Bi W".split(), size - 1, False),
        "O",
    ]
    references = database[[system <= set(symbols) for system in database.system]][
        ["formula", "e_form"]
    ]
    mixed = [
        "".join(f"{e}{n}" for e, n in zip(symbols, random.integers(1, 9, size), strict=True))
        for _ in range(30)
    ]
    candidates = pd.concat(
        [
            references[references.formula != "O2"][::3],
            pd.DataFrame({"formula": mixed, "e_form": -2.0}),
        ]
    )
    found = perovflow.hull(candidates, references, temperature=kelvin)
    expected = by_pymatgen(references, candidates, kelvin and oxygen_potential(kelvin, 0.21))
    assert found.e_above_hull.tolist() == pytest.approx(expected, abs=1e-6)


def test_an_entries_file_agrees_with_pymatgen(data, entries):
    theirs = [
        PDEntry(Composition(e["composition"]), e["energy"] + e["correction"]) for e in entries
    ]
    diagram = PhaseDiagram(theirs)
    table = pd.DataFrame(
        {
            "formula": [e.composition.formula for e in theirs],
            "e_form": map(diagram.get_form_energy_per_atom, theirs),
        }
    )
    found = perovflow.hull(table, data / "mp_entries_Ba-Ti-O.json.gz")
    assert found.e_above_hull.tolist() == pytest.approx(
        [diagram.get_e_above_hull(e) for e in theirs], abs=1e-6
    )
    assert not found.lower_bound.any()


def test_the_papers_winner_decomposes(data, tmp_path):
    (table := tmp_path / "t.csv").write_text(
        "formula,e_form\nBaSrHf2O6,-3.648\nSrTiO3,-3.7\nSrTiO3,\n"
    )
    command("hull", table, "--references", data / "mp2019_all.csv.gz", "-o", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found)[:3] == ["formula", "e_above_hull", "decomposes_to"]
    assert found.e_above_hull[0] == pytest.approx(0.169, abs=5e-4) and found.e_above_hull[1] < 0
    assert set(found.decomposes_to[0].split(" + ")) == {"0.5 BaHfO3", "0.5 SrHfO3"}
    assert np.isnan(found.e_above_hull[2])


AMOUNTS = st.lists(st.integers(0, 3), min_size=4, max_size=4).filter(any)


@given(
    st.lists(st.tuples(AMOUNTS, st.integers(-4, 1)), min_size=4, max_size=25),
    st.lists(AMOUNTS, min_size=1, max_size=5),
)
def test_degenerate_hulls_are_the_linear_programs(phases, targets):
    def counts(amounts):
        return {e: n for e, n in zip(["H", "O", "Ba", "U"], amounts, strict=True) if n}

    hull = Hull.of([("", counts(amounts), energy / 2) for amounts, energy in phases])
    mixtures, numbers = Mixtures.of([counts(t) for t in targets]), np.array([1, 8, 56, 92])
    columns, costs = (
        np.vstack([hull.mixtures.over(numbers), np.eye(4)]).T,
        [*hull.energies, 0, 0, 0, 0],
    )
    expected = [linprog(costs, A_eq=columns, b_eq=row).fun for row in mixtures.over(numbers)]
    assert hull.lowest(mixtures).energies == pytest.approx(expected, abs=1e-8)
    assert hull.only(hull.stable()).lowest(mixtures).energies == pytest.approx(expected, abs=1e-8)
    start = hull.only(np.arange(len(phases)) < len(phases) // 2).lowest(mixtures)
    assert hull.lowest(mixtures, start=start).energies == pytest.approx(expected, abs=1e-8)


def test_oxygens_potential_is_the_tables():
    """Reuter and Scheffler (2001), table I."""
    assert [oxygen_potential(t, 1) for t in (300, 600, 1000)] == pytest.approx(
        [-0.27, -0.61, -1.10], abs=0.01
    )


def test_a_compound_is_stable_exactly_within_its_window(database):
    references = database[[s <= {"La", "Mn", "O"} for s in database.system]][["formula", "e_form"]]
    table = references[references.formula == "Mn3O4"]
    low, high = perovflow.hull(table, references, temperature=1000).loc[
        0, ["log10_po2_min", "log10_po2_max"]
    ]
    heights = [
        perovflow.hull(table, references, temperature=1000, po2=10.0**p).e_above_hull[0]
        for p in (low - 0.1, low + 0.1, high - 0.1, high + 0.1)
    ]
    assert [height > 1e-8 for height in heights] == [True, False, False, True]


BATIO3 = pd.DataFrame({"formula": ["BaTiO3"], "e_form": [-3.49]})


def altered(entries, name, **changes):
    return [entry | changes if entry["entry_id"] == name else entry for entry in entries]


def test_mixed_entries_are_named(entries):
    name, old = "mp-1214539", [{"cls": {"@class": "MaterialsProjectCompatibility"}}]
    for references, cause in (
        (
            altered(entries, name, correction=0, energy_adjustments=[]),
            f"corrections.*none for {name}",
        ),
        (
            altered(entries, name, energy_adjustments=old),
            f"MaterialsProjectCompatibility for {name}",
        ),
        (
            altered(entries, name, parameters={"run_type": "r2SCAN"}),
            f"functionals.*R2SCAN for {name}",
        ),
        (
            [e for e in entries if list(e["composition"]) != ["Ti"]],
            "no entry of pure Ti, which mp-",
        ),
        (
            [e for e in entries if "Ti" not in e["composition"]],
            r"no entry with Ti, so no row",
        ),
    ):
        with pytest.raises(PerovflowError, match=cause):
            perovflow.hull(BATIO3, references)


@pytest.mark.parametrize(
    ("table", "references", "cause"),
    [
        ({}, {"run_type": ["GGA", "GGA+U", "r2SCAN"]}, r"R2SCAN for Ba2TiO4 \(line 4\)"),
        ({}, {"e_form": [-2.8, None, -3.4]}, "line 3: there is no e_form for TiO2"),
        ({}, {"formula": ["BaO", "Ti02x", "Ba2TiO4"]}, "line 3: 'Ti02x' is not a formula"),
        ({"e_form": [-17.5]}, {}, "is no formation energy"),
        ({"scheme": ["one"]}, {"scheme": ["two"] * 3}, "not on the scale"),
        ({"engine": ["gpaw:PBE"]}, None, "not on the scale.*gpaw:PBE"),
        ({"functional": ["r2SCAN"]}, {"run_type": ["GGA", "GGA+U", "PBE"]}, "R2SCAN against GGA"),
        ({"engine": ["gpaw:PBE"]}, {"engine": ["potential:sevennet-0"] * 3}, "none against MP2020"),
        ({"scheme": ["HSE06"]}, None, "HSE06 against GGA"),
        ({"formula": ["BaCO3"]}, None, "has no entry with C"),
    ],
)
def test_mixed_or_bad_tables_are_named(table, references, cause):
    known = pd.DataFrame({"formula": ["BaO", "TiO2", "Ba2TiO4"], "e_form": [-2.8, -3.5, -3.4]})
    with pytest.raises(PerovflowError, match=cause):
        perovflow.hull(
            BATIO3.assign(**table), "offline" if references is None else known.assign(**references)
        )


def test_a_hull_of_incomplete_references_says_that_it_is_a_lower_bound():
    binaries = pd.DataFrame({"formula": ["BaO", "TiO2"], "e_form (meV/atom)": [-2800, -3500]})
    found, offline = perovflow.hull(BATIO3, binaries), perovflow.hull(BATIO3)
    assert (
        found.e_above_hull[0] == pytest.approx(-3.49 + 0.4 * 2.8 + 0.6 * 3.5)
        and found.lower_bound[0]
    )
    assert (
        abs(offline.e_above_hull[0]) < 0.01
        and offline.lower_bound[0]
        and "incomplete" in offline.references[0]
    )


def test_every_structure_type_has_its_examples_charges_and_no_close_atoms():
    from perovflow.structures.neighbours import pairs_within

    mixed = {
        "Li2O2",
        "Na2O2",
        "K2O2",
        "KO2",
        "BaO2",
        "pyrite",
        "Co3O4",
        "hausmannite",
        "Pt3O4",
        "minium",
        "Pr7O12",
        "beta-Sb2O4",
        "YMn2O5",
    }
    for name, prototype in prototypes().items():
        charge = sum(prototype.counts[e] * q for e, q in prototype.ions) - 2 * prototype.counts["O"]
        assert (charge != 0) == (name in mixed), name
        assert not len(pairs_within(prototype.atoms, 1.25)[0]), name


def test_every_shipped_phase_can_be_built_again():
    for system in list(shipped_phases())[::9]:
        built = {(t.prototype, " ".join(t.cations), t.formula) for t in trials(system)}
        assert {(p.prototype, p.cations, p.formula) for p in shipped_phases()[system]} <= built


def test_a_system_that_is_not_shipped_is_computed_once_and_as_the_shipped_were(monkeypatch):
    shipped = shipped_phases()
    without = {system: phases for system, phases in shipped.items() if system != ("Al", "Mg")}
    monkeypatch.setattr("perovflow.workflows.competing_phases.shipped_phases", lambda: without)
    (spinel,) = offline_phases([{"Mg", "Al", "O"}])["Al", "Mg"]
    assert element_counts(spinel.formula) == {"Mg": 1, "Al": 2, "O": 4}
    assert spinel.e_form == pytest.approx(shipped["Al", "Mg"][0].e_form, abs=2e-3)
    monkeypatch.setattr("perovflow.engines.phases.low_phases", None)
    assert offline_phases([{"Mg", "Al", "O"}])["Al", "Mg"] == [spinel]


def test_energies_of_2020_do_not_meet_the_older_correction_of_nickel(database):
    references = database[[s <= {"La", "Ni", "Al", "O"} for s in database.system]]
    references = references[["formula", "e_form"]]
    table = pd.DataFrame({"formula": ["LaAlO3", "LaNiO3"], "e_form": [-3.722, -2.465]})
    table["engine"] = "potential:sevennet-0"
    with pytest.raises(PerovflowError, match=r"seems not to.*\+0\.0\d+ for LaNiO3"):
        perovflow.hull(table, references)
    assert abs(perovflow.hull(table[:1], references).e_above_hull[0]) < 0.02
    assert len(perovflow.hull(table, references.assign(corrections="MP2020"))) == 2


def test_a_campaign_refuses_phases_with_one_cation_on_another_scale(tmp_path):
    symbols = {"La", "Sr", "Ti", "V", "Mn", "Ni", "O"}
    phases = [p for e in sorted(symbols - {"O"}) for p in shipped_phases()[(e,)]]
    table = pd.DataFrame(phases)[["formula", "e_form"]]
    table.to_csv(file := tmp_path / "phases.csv", index=False)
    assert len(PhaseSource(file, Potential(), symbols).phase_set().phases) >= len(table)
    table.loc[table.formula.str.contains("Ni"), "e_form"] += 0.18
    table.to_csv(file, index=False)
    with pytest.raises(PerovflowError, match=r"oxides of Ni lie \+0\.1"):
        PhaseSource(file, Potential(), symbols)


def test_references_with_no_binary_oxide_have_no_offset_to_measure():
    table = pd.DataFrame({"formula": ["SrTiO3"], "e_form": -3.5, "engine": "potential:sevennet-0"})
    references = pd.DataFrame({"formula": ["SrTiO3"], "e_form": -3.55})
    assert perovflow.hull(table, references).e_above_hull[0] == pytest.approx(0.05)
