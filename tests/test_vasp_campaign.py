"""Campaigns through atomate2 and custodian, against the stand-in executable."""

import json
import time

import numpy as np
import pytest
from ase.build import fcc111
from ase.constraints import FixAtoms
from helpers import toy_campaign
from pymatgen.io.vasp import Incar, Kpoints, Poscar
from toy import binding

import perovflow
from perovflow.engines.base import DEADLINE


def test_a_campaign_with_the_potentials_energies_gets_the_materials_projects(
    tmp_path, vasp, monkeypatch
):
    monkeypatch.setenv("STANDIN_MODEL", "sevennet")
    sites = {"A": {"dopants": "Sr", "fractions": [0, 1]}}
    campaign = toy_campaign(sites=sites, engine=vasp | {"prerelax": True})
    table = perovflow.run(campaign, tmp_path, workers=2).set_index("formula")
    assert table.e_form.to_dict() == pytest.approx({"LaFeO3": -2.853, "SrFeO3": -2.223}, abs=0.035)
    assert set(table.engine) == {"vasp:MP-GGA/GGA+U"} and set(table.origin) == {"dft"}
    steps = perovflow.show(tmp_path, "LaFeO3").calculation.outcomes
    assert [step.step for step in steps] == ["prerelax", "relax", "relax2", "static"]
    assert list(tmp_path.glob("runs/*/*/*/error.txt")) == []
    assert steps[0].energy is None and steps[-1].basis["Fe"] == "Fe_pv 06Sep2000 U=5.3(d)"


FAULTS = {
    "Co": ("zbrent", "done", "zbrent: EDIFF = 1e-06"),
    "Mn": ("brmix", "done", "brmix: IMIX = 1"),
    "Ni": ("ionic", "done", "Unconverged: IBRION = 1"),
    "Al": ("killed", "done", "continued from 1-relax/CONTCAR"),
    "Cr": ("electronic", "unconverged", "reached NELM"),
    "Ga": ("early", "unconverged", "had not met EDIFFG"),
    "Sc": ("truncated", "failed", "truncated or damaged"),
    "Ti": ("composition", "failed", "other atoms (O12Ti4Y4)"),
    "Rh": ("scheme", "failed", "another scheme (PBE, ENCUT=400"),
    "V": ("hubbard", "failed", "other POTCARs or U"),
    "Ru": ("energy", "failed", "no finite energy"),
    "In": ("crash", "failed", "SIGSEGV"),
}


@pytest.fixture(scope="module")
def troubled(tmp_path_factory, vasp):
    folder = tmp_path_factory.mktemp("troubled")
    sites = {"B": {"dopants": list(FAULTS), "fractions": [0, 1]}}
    campaign = toy_campaign(
        sites=sites, engine=vasp, budget=20, executor={"workers": 2, "max_attempts": 2}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STANDIN_FAULTS", json.dumps({e: fault[0] for e, fault in FAULTS.items()}))
        perovflow.run(campaign, folder)
    return folder


@pytest.mark.xdist_group("troubled")
@pytest.mark.parametrize("element", FAULTS, ids=[fault[0] for fault in FAULTS.values()])
def test_each_fault_ends_in_a_recovery_or_a_recorded_failure(troubled, element):
    _, state, words = FAULTS[element]
    shown = perovflow.show(troubled, f"La{element}O3")
    assert shown.calculation.state == state and words in str(shown)
    assert (
        (shown.calculation.energy is not None)
        == (shown.calculation.e_form is not None)
        == (state == "done")
    )
    assert perovflow.show(troubled, "LaFeO3").calculation.state == "done"


@pytest.mark.xdist_group("troubled")
@pytest.mark.filterwarnings("ignore")
def test_a_run_that_was_cut_off_goes_on_from_its_contcar_and_repeats_no_step(troubled):
    folder = perovflow.show(troubled, "LaAlO3").folder
    left, begun = (
        Poscar.from_file(folder / "1-relax/CONTCAR"),
        Poscar.from_file(folder / "2-relax/POSCAR.gz"),
    )
    assert begun.structure.frac_coords == pytest.approx(left.structure.frac_coords, abs=1e-6)
    assert sorted(f.name for f in folder.iterdir()) == [
        "1-prerelax",
        "1-relax",
        "2-relax",
        "2-relax2",
        "2-static",
    ]


def test_vasp_is_stopped_softly_before_the_walltime(tmp_path, vasp, monkeypatch):
    monkeypatch.setenv("STANDIN_FAULTS", '{"Fe": "slow"}')
    monkeypatch.setenv(DEADLINE, str(time.time()))
    assert len(perovflow.run(toy_campaign(sites={}, engine=vasp), tmp_path)) == 1
    first, second = perovflow.show(tmp_path, "LaFeO3").calculation.attempts
    assert (first.ending, second.ending) == ("out_of_time", "finished") and "STOPCAR" in first.cause


def test_moments_survive_from_relax_to_static_and_are_stored(tmp_path, vasp):
    engine = vasp | {"magnetic_order": "G", "incar": {"MAGMOM": {"Co": "intermediate"}}}
    perovflow.relax("La2CoFeO6", engine, directory=tmp_path)
    shown = perovflow.show(tmp_path, "La2CoFeO6")
    relax, static = (
        np.array(Incar.from_file(shown.folder / f"1-{step}/INCAR.gz")["MAGMOM"])
        for step in ("relax", "static")
    )
    assert sorted(abs(relax[relax != 0])) == [2, 2, 5, 5] and abs(relax.sum()) == 6
    # The stand-in gives back 0.8 of each moment.
    assert static == pytest.approx(0.8**2 * relax)
    final = shown.calculation.outcomes[-1].geometry
    assert {
        e: round(abs(m), 2) for e, m in zip(final.symbols, final.moments, strict=True) if m
    } == {"Co": 1.02, "Fe": 2.56}


def test_another_scheme_computes_its_own_references_once(tmp_path, vasp):
    engine = vasp | {"functional": "pbesol", "incar": {"LDAUU": {"Fe": 4}, "MAGMOM": {"Fe": 0}}}
    campaign = toy_campaign(sites={"B": {"dopants": "Al", "fractions": [0, 1]}}, engine=engine)
    table = perovflow.run(campaign, tmp_path, workers=2).set_index("formula")
    expected = {f"La{b}O3": binding(["La", b, "O", "O", "O"]) / 5 for b in ("Fe", "Al")}
    assert table.e_form.to_dict() == pytest.approx(expected) and set(table.engine) == {
        "vasp:PBEsol"
    }
    assert sorted(perovflow.export(tmp_path).query("kind == 'reference'").formula) == [
        "Al",
        "Fe",
        "La",
        "O",
    ]
    iron, oxygen = (
        Incar.from_file(perovflow.show(tmp_path, e).folder / "1-relax/INCAR.gz")
        for e in ("Fe", "O")
    )
    assert (iron["LDAUU"], iron["MAGMOM"], oxygen["MAGMOM"], oxygen["ISIF"]) == (
        [4],
        [3],
        [1, 1],
        2,
    )

    # Imported into another campaign, its references spare that one the work.
    imported = perovflow.import_runs(list(tmp_path.glob("runs/*/*/1-static")), tmp_path / "next")
    assert imported.dropna(subset="e_form").set_index("formula").e_form.to_dict() == pytest.approx(
        expected
    )
    again = perovflow.run(campaign | {"budget": 1}, tmp_path / "next")
    assert again.e_form[0] == pytest.approx(expected[again.formula[0]])
    assert len(list(tmp_path.glob("next/runs/*/*"))) == 1


def test_where_the_potential_fails_dft_starts_from_the_built_cell(tmp_path, vasp, monkeypatch):
    from toy import Toy

    class Broken(Toy):
        def calculate(self, *arguments):
            raise RuntimeError("no weights")

    perovflow.register_calculator("broken", Broken)
    row = perovflow.relax(
        "SrTiO3", vasp | {"prerelax": {"model": "broken"}}, directory=tmp_path
    ).iloc[0]
    assert row.state == "done" and "pre-relaxation dropped" in str(
        perovflow.show(tmp_path, "SrTiO3")
    )


def test_a_launcher_that_fails_once_costs_only_an_attempt(tmp_path, vasp):
    (launcher := tmp_path / "launcher").write_text(
        f'#!/bin/sh\nmkdir "{tmp_path}/once" 2>/dev/null || exec "$@"\n'
        "echo Socket timed out >&2; exit 1"
    )
    launcher.chmod(0o755)
    engine = vasp | {"command": f"{launcher} {vasp['command']}"}
    assert perovflow.relax("SrTiO3", engine, directory=tmp_path / "runs").state[0] == "done"
    first, _ = perovflow.show(tmp_path / "runs", "SrTiO3").calculation.attempts
    assert (first.ending, first.cause) == ("crashed", "VASP did not start: Socket timed out")


@pytest.mark.parametrize(("fault", "remedy"), [("mesh", "ISYM = 0"), ("dentet", "ISMEAR = 0")])
def test_no_remedy_changes_a_static_runs_mesh(tmp_path, vasp, monkeypatch, fault, remedy):
    monkeypatch.setenv("STANDIN_FAULTS", json.dumps({"Ti": fault}))
    row = perovflow.relax("SrTiO3", vasp | {"kpoints": "2x2x2"}, directory=tmp_path).iloc[0]
    shown = perovflow.show(tmp_path, "SrTiO3")
    assert row.state == "done" and remedy in shown.calculation.outcomes[-1].corrections[-1]
    mesh = Kpoints.from_file(shown.folder / "1-static/KPOINTS.gz")
    assert (mesh.style.name, mesh.kpts) == ("Gamma", [(2, 2, 2)])
    assert not list(shown.folder.glob("*/error.txt"))


def test_moments_that_are_lost_without_u_start_afresh_with_it(tmp_path, vasp, monkeypatch):
    monkeypatch.setenv("STANDIN_FAULTS", '{"Fe": "quenched"}')
    perovflow.relax("LaFeO3", vasp | {"relax_with_u": False}, directory=tmp_path)
    folder = perovflow.show(tmp_path, "LaFeO3").folder
    without, with_u = (Incar.from_file(folder / f"1-{s}/INCAR.gz") for s in ("relax2", "static"))
    assert (max(without["MAGMOM"]), max(with_u["MAGMOM"])) == (0, 5)


def test_fixed_atoms_are_flagged_and_their_forces_do_not_count(tmp_path, vasp):
    slab = fcc111("Pt", (1, 1, 4), vacuum=6, periodic=True)
    slab.symbols[[0, 3]] = "O"  # which the POSCAR lists last
    slab.set_constraint(FixAtoms([0, 1]))
    row = perovflow.relax(slab, vasp, directory=tmp_path).iloc[0]
    shown = perovflow.show(tmp_path, row.formula)
    assert row.state == "done" and shown.calculation.outcomes[-1].max_force == 0
    flags = Poscar.from_file(shown.folder / "1-relax/POSCAR.gz").selective_dynamics
    assert np.array(flags).tolist() == [[free] * 3 for free in (False, True, False, True)]
