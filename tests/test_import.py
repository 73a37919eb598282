import gzip
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import command, toy_campaign

import perovflow
from perovflow import InputError
from perovflow.campaign.selection.picker import FIELDS, Picker
from perovflow.commands import importing
from perovflow.engines.vasp.outputs import read_run
from perovflow.stores.database import Database


def by_name(table):
    return table.set_index(table.folder.map(lambda folder: Path(folder).name))


@pytest.fixture(scope="module")
def imported(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    done = command("import", data / "vasp", "--dir", folder)
    assert done.returncode == 0 and "Accepted 20 of 27" in done.stderr
    return folder


def test_every_folder_is_classed_as_its_source_says(data, imported):
    table = by_name(perovflow.export(imported))
    sources = pd.read_csv(data / "vasp" / "SOURCES.tsv", sep="\t", index_col="name")
    assert sorted(table.index) == sorted(sources.index)
    for name, source in sources.iterrows():
        row = table.loc[name]
        if str(source.converged).startswith(("yes", "finished")):
            assert row.state == "done" and row.energy == pytest.approx(
                source.final_energy_eV, abs=1e-7
            )
        else:
            assert row.state != "done" and pd.isna(row.energy) and row.cause
    assert set(table.origin) == {"imported"}


def test_formation_energies_are_given_only_within_a_scheme(imported):
    table = by_name(perovflow.export(imported))
    expected = {"MgO_MgO": -2.8273, "YPO4_static": -3.4845, "YPO4_double_relax": -3.4845}
    assert table.e_form.dropna().to_dict() == pytest.approx(expected, abs=5e-5)
    assert "charge +2" in table.cause["SrTiO3_VO_q2"] and "charge +1" in table.cause["YTOS_F_O_1"]
    assert table.engine["V2O5_vac_v_O_1"] == "imported:vasp:PBEsol+U"


@pytest.mark.parametrize(
    "name", ["FeO_U_relax", "Ir_H_slab", "SrTiO3_bulk_333", "YPO4_double_relax", "YTOS_F_O_1"]
)
def test_an_outcar_alone_says_what_the_vasprun_does(data, tmp_path, name):
    shutil.copytree(
        data / "vasp" / name, tmp_path / name, ignore=shutil.ignore_patterns("vasprun*")
    )
    alone, whole = read_run(tmp_path / name, ""), read_run(data / "vasp" / name, "")
    assert (alone.scheme, alone.charge, alone.kpoints) == (
        whole.scheme,
        whole.charge,
        whole.kpoints,
    )
    assert alone.mesh == whole.mesh != ""
    assert (alone.outcome.state, alone.outcome.basis) == ("done", whole.outcome.basis)
    assert alone.outcome.energy == pytest.approx(whole.outcome.energy, abs=1e-6)
    mine, theirs = alone.outcome.geometry.atoms(), whole.outcome.geometry.atoms()
    assert mine.get_all_distances(mic=True) == pytest.approx(
        theirs.get_all_distances(mic=True), abs=1e-3
    )


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.97])
@pytest.mark.parametrize("file", ["LaMnO3_U_relax/OUTCAR.gz", "MgO_MgO/vasprun.xml.gz"])
def test_a_file_cut_off_anywhere_is_never_accepted(data, tmp_path, file, share):
    text = gzip.decompress((data / "vasp" / file).read_bytes())
    (tmp_path / Path(file).stem).write_bytes(text[: int(share * len(text))])
    outcome = read_run(tmp_path, "").outcome
    assert outcome.state == "failed" and "truncated" in outcome.cause


def test_outputs_of_two_runs_in_one_folder_are_refused(data, tmp_path):
    shutil.copy(data / "vasp/MgO_MgO/vasprun.xml.gz", tmp_path)
    shutil.copy(data / "vasp/BaTiO3_polar/OUTCAR.gz", tmp_path)
    assert "different runs" in read_run(tmp_path, "").outcome.cause


def test_importing_again_reads_only_what_has_changed_and_loses_nothing(data, tmp_path, monkeypatch):
    def run():
        return by_name(perovflow.import_runs(tmp_path / "tree", tmp_path / "campaign"))

    for name in ("MgO_MgO", "MgO_Mg", "MgO_O2"):
        shutil.copytree(data / "vasp" / name, tmp_path / "tree" / "a b" / name)
    (tmp_path / "tree" / "loop").symlink_to(tmp_path / "tree")
    file = tmp_path / "tree" / "a b" / "MgO_O2" / "vasprun.xml.gz"
    whole = file.read_bytes()
    file.write_bytes(whole[:5000])
    assert "O 08Apr2002 not computed" in run().cause["MgO_MgO"]
    file.write_bytes(whole)
    table = run()
    assert table.e_form["MgO_MgO"] == pytest.approx(-2.8273, abs=5e-5)
    assert len(perovflow.export(tmp_path / "campaign")) == 3
    with monkeypatch.context() as patch:
        patch.setattr(importing, "imported", None)
        assert run().equals(table)
    file.write_bytes(b"")
    assert run().state["MgO_O2"] == "failed" and run().e_form["MgO_MgO"] == table.e_form["MgO_MgO"]


def test_workers_read_what_one_process_does(data, imported, tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "WORKERS_PAY_FROM", 1)
    table = perovflow.import_runs(data / "vasp", tmp_path, workers=2)
    assert by_name(table).sort_index().equals(by_name(perovflow.export(imported)).sort_index())


STRESS = (r'(?s)(<varray name="stress" >\s*<v>)\s*\S+', r"\1 400.0")


@pytest.mark.parametrize(
    ("name", "edits", "kind", "state"),
    [
        ("MgO_O2", [], "reference", "done"),
        ("MgO_O2", [('"ISPIN">     2', '"ISPIN">     1')], "imported", "done"),
        ("MgO_O2", [(r"(<r>\s*\S+\s+)\S+( </r>)", r"\g<1>0.5\2")], "imported", "done"),  # a singlet
        (
            "MgO_Mg",
            [STRESS, (r'"NSW">\s*100', '"NSW"> 0')],
            "imported",
            "done",
        ),  # a strained static
        ("MgO_MgO", [STRESS], "imported", "unconverged"),  # no force, by symmetry
        ("MgO_MgO", [(r'"NSW">\s*100', '"NSW"> 3')], "imported", "unconverged"),
        ("MgO_MgO", [(r'(?s)("positions" >\s*<v>)\s*\S+', r"\1 NaN")], "imported", "failed"),
        ("MgO_Mg", [("Mg", "Po")], "reference", "done"),
    ],
)
def test_edited_runs_are_judged_by_what_they_hold(data, tmp_path, name, edits, kind, state):
    text = gzip.decompress((data / "vasp" / name / "vasprun.xml.gz").read_bytes()).decode("latin-1")
    for pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, text)
        assert count
    (tmp_path / "vasprun.xml").write_text(text, "latin-1")
    row = perovflow.import_runs(tmp_path, tmp_path / "campaign").iloc[0]
    assert (row.kind, row.state) == (kind, state), row.cause


def test_imported_perovskites_train_the_surrogate(imported):
    plan = perovflow.check(toy_campaign())
    picker = Picker(plan.space)
    with Database(imported) as database:
        picker.learn(database.rows(FIELDS))
    assert {"LaMnO3", "SrTiO3"} <= {
        row.member.formula for rows in picker.sources.values() for row in rows.values()
    }
    assert not picker.taken and len(picker.pick(3)) == 3


def test_a_path_without_runs_is_an_error_and_writes_nothing(tmp_path):
    for path, cause in ((tmp_path, "no VASP run"), (tmp_path / "missing", "not a folder")):
        with pytest.raises(InputError, match=cause):
            perovflow.import_runs(path, tmp_path / "campaign")
    assert list(tmp_path.iterdir()) == []


def test_an_imported_table_guides_the_picks_and_is_ranked_with_nothing(tmp_path):
    formulas = perovflow.screen(toy_campaign()).formula[::3]
    known = perovflow.relax(formulas, {"model": "toy"})[["formula", "e_form"]]
    known.assign(e_form=known.e_form + 1).to_csv(file := tmp_path / "old.csv", index=False)
    file.write_text(file.read_text() + "TiO2,-3\nLaFeO3,\n")
    for _ in range(2):
        table = perovflow.import_runs(file, tmp_path / "c")
    assert table.state.value_counts().to_dict() == {"done": len(known), "failed": 2}
    assert "table:old.csv" in str(perovflow.show(tmp_path / "c", table.id[0]))
    found = perovflow.run(toy_campaign(budget=2), tmp_path / "c")
    assert len(found) == 2 and found.e_form.max() < known.e_form.quantile(0.05)


@pytest.mark.parametrize(
    ("old", "new", "mesh"),
    [
        (r'("divisions">\s+)2', r"\g<1>4", "4x1x2"),
        (r'("kpointlist"\s*>\s*<v>\s+)0\.00', r"\g<1>0.25", "2x1x2 shifted"),
    ],
)
def test_a_defect_on_another_mesh_gets_no_vacancy_energy(data, tmp_path, old, new, mesh):
    text = gzip.decompress((data / "vasp/V2O5_vac_v_O_1/vasprun.xml.gz").read_bytes()).decode()
    (defect := tmp_path / "defect").mkdir()
    (defect / "vasprun.xml").write_text(re.sub(old, new, text, count=1))
    table = perovflow.import_runs([data / "vasp/V2O5_vac_V2O5_bulk", defect], tmp_path / "c")
    assert table.vacancy_difference.dropna().tolist() == pytest.approx([6.394], abs=1e-3)
    row = perovflow.vacancy(tmp_path / "c", oxygen=-4.5).iloc[0]
    assert pd.isna(row.e_vac) and f"mesh of k-points (2x1x2, {mesh})" in row.cause


def test_an_unknown_mesh_is_not_taken_for_the_hosts(data, tmp_path):
    text = gzip.decompress((data / "vasp/V2O5_vac_v_O_1/vasprun.xml.gz").read_bytes()).decode()
    (defect := tmp_path / "defect").mkdir()
    (defect / "vasprun.xml").write_text(re.sub('<v[^>]*"divisions".*', "", text, count=1))
    perovflow.import_runs([data / "vasp/V2O5_vac_V2O5_bulk", defect], tmp_path / "c")
    row = perovflow.vacancy(tmp_path / "c", oxygen=-4.5).iloc[0]
    assert pd.isna(row.e_vac) and "may differ in the mesh" in row.cause


def test_a_folder_is_read_again_once_it_has_its_kpoints(data, tmp_path):
    (folder := tmp_path / "run").mkdir()
    meshes = []
    for name in ("OUTCAR.gz", "KPOINTS"):
        shutil.copy(data / "vasp/LaMnO3_U_relax" / name, folder)
        (only,) = perovflow.import_runs(folder, tmp_path / "c").id
        meshes.append(perovflow.show(tmp_path / "c", only).calculation.settings["mesh"])
    assert meshes == ["", "12x12x12"] and len(perovflow.export(tmp_path / "c")) == 1
