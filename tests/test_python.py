"""Makers, entries and the notebook."""

import nbformat
import pytest
from ase.build import fcc111
from ase.constraints import FixAtoms
from atomate2.forcefields.jobs import ForceFieldStaticMaker
from atomate2.vasp.flows.core import DoubleRelaxMaker
from helpers import ROOT, toy_campaign
from jobflow import Flow, JobStore, run_locally
from maggma.stores import MemoryStore
from monty.json import MontyDecoder, jsanitize
from nbclient import NotebookClient
from pymatgen.analysis.phase_diagram import PhaseDiagram

import perovflow
from perovflow import InputError, PerovflowError
from perovflow.structures.files import read_structure, to_pymatgen
from perovflow.structures.slabs import fixed_atoms


def outputs(flow, folder):
    """As a queue would run it: from its serialised form. Gives the output of each of its parts."""
    stored = MontyDecoder().process_decoded(jsanitize(flow, strict=True, enum_values=True))
    store = JobStore(MemoryStore(), additional_stores={"data": MemoryStore()})
    run_locally(stored, False, store, root_dir=folder, create_folders=True, ensure_success=True)
    return [part.output.resolve(store) for part in flow]


@pytest.mark.filterwarnings("ignore")
def test_makers_compose_with_atomate2_both_ways(tmp_path):
    twice = DoubleRelaxMaker.from_relax_maker(perovflow.RelaxMaker()).make("CaTiO3")
    static = ForceFieldStaticMaker(force_field_name="SevenNet").make(twice.output.structure)
    after = perovflow.VacancyMaker(engine={"model": "toy"}, sites=1).make(static.output.structure)
    relaxed, theirs, vacancy = outputs(Flow([twice, static, after]), tmp_path)
    assert relaxed.e_form == pytest.approx(-3.556, abs=0.02)
    assert theirs.output.energy == pytest.approx(relaxed.energy, abs=1e-3)
    assert (vacancy.formula, vacancy.engine) == ("CaTiO3", "potential:toy")


def test_a_maker_checks_its_engine_at_once_and_fails_without_a_result(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'vasp'"):
        perovflow.RelaxMaker(engine="wasp")
    lowest = perovflow.GroundStateMaker(engine={"model": "toy"}).make("La2CoFeO6")
    assert len(outputs(Flow([lowest]), tmp_path)[0].structure) == 20
    monkeypatch.setenv("TOY_RAISE", "Fe")
    with pytest.raises(PerovflowError, match="the toy refuses"):
        job = perovflow.RelaxMaker(engine={"model": "toy"}).make("LaFeO3")
        run_locally(job, False, root_dir=tmp_path, raise_immediately=True)


@pytest.mark.parametrize("model", ["sevennet-0", "toy-own"])
def test_pymatgen_gets_the_same_formation_energies_from_the_entries(tmp_path, model):
    perovflow.run(toy_campaign(budget=2, engine={"model": "toy"}), tmp_path, workers=1)
    table = perovflow.run(toy_campaign(budget=2, engine={"model": model}), tmp_path, workers=1)
    diagram = PhaseDiagram(entries := perovflow.entries(tmp_path))
    theirs = {e.entry_id: diagram.get_form_energy_per_atom(e) for e in entries if not e.is_element}
    assert theirs == pytest.approx(dict(zip(table.id, table.e_form, strict=True)))


def test_entries_of_several_schemes_are_never_mixed(tmp_path, data):
    names = ["MgO_Mg", "MgO_MgO", "MgO_O2"]
    table = perovflow.import_runs([data / "vasp" / name for name in names], tmp_path)
    perovflow.relax("SrTiO3", {"model": "toy"}, directory=tmp_path)
    with pytest.raises(PerovflowError, match="several schemes"):
        perovflow.entries(tmp_path)
    diagram = PhaseDiagram(entries := perovflow.entries(tmp_path, table.scheme[0]))
    assert diagram.get_form_energy_per_atom(entries[0]) == pytest.approx(-2.8273, abs=1e-4)


def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "workflows" / "tour.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert "e_vac" in str(notebook.cells[7].outputs) and (tmp_path / "tour.html").stat().st_size


def test_fixed_atoms_stay_fixed_in_what_is_passed_on(tmp_path):
    slab = fcc111("Pt", (1, 1, 3), vacuum=6, periodic=True)
    slab.set_constraint(FixAtoms([0]))
    relaxed = perovflow.relax([slab], workers=1, directory=tmp_path / "c").structure[0]
    perovflow.export(tmp_path / "c", structures=tmp_path / "cells")
    (file,) = tmp_path.glob("cells/*.vasp")
    assert fixed_atoms(relaxed) == fixed_atoms(read_structure(file)) == [0]
    (made,) = outputs(Flow(perovflow.RelaxMaker().make(to_pymatgen(slab))), tmp_path)
    free = made.structure.site_properties["selective_dynamics"]
    assert [all(flags) for flags in free] == [False, True, True]
    with pytest.raises(InputError, match="cannot be a host: it fixes atoms"):
        perovflow.check({"host": str(file)})
