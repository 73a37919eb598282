"""Which imported runs may meet other energies, and the forms in which real output comes."""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import standin
from ase.build import bulk
from hypothesis import given, settings
from hypothesis import strategies as st

import perovflow
from perovflow.campaign.imported.rereading import judged_again, update_imported
from perovflow.chemistry.formulas import parse_formula
from perovflow.commands import importing
from perovflow.engines.dft import MP_U
from perovflow.engines.vasp import existing
from perovflow.engines.vasp.existing import imported
from perovflow.engines.vasp.scheme import mp_potcars, released_label
from perovflow.stores.database import Database
from perovflow.structures.build import cubic_supercell

TAGS = {"ENCUT": 520.0, "LASPH": True, "ISPIN": 2, "NELM": 100, "EDIFFG": -0.05}
TAGS |= {"NSW": 99, "IBRION": 2, "ISIF": 2, "PREC": "Accurate"}
STATIC = {"NSW": 0, "IBRION": -1}
# The defect lies 8.5 eV above its host. The Materials Project's O2 and its correction follow.
E_VAC = 8.5 - 4.948 + 0.687


def write_run(folder, atoms, energy=-100.0, force=0.01, edits=(), files=None, **more):
    """A vasprun.xml with the Materials Project's settings, but for the tags in capitals."""
    atoms = atoms[np.argsort(atoms.numbers, kind="stable")[::-1]]
    atoms.info["flags"] = more.get("flags", [])
    kinds = list(atoms.symbols.formula.count().items())
    names = mp_potcars() | more.get("potcars", {})
    labels = (released_label(names[e], "PBE_54" if names[e] == "Yb_3" else "PBE") for e, _ in kinds)
    tags = TAGS | {tag: value for tag, value in more.items() if tag.isupper()}
    if any(hubbard := [MP_U.get(e, 0.0) * ("O" in atoms.symbols) for e, _ in kinds]):
        tags |= {"LDAU": True, "LDAUU": " ".join(map(str, hubbard))}
    incar = {tag: str(value).split() for tag, value in tags.items()}
    forces = np.zeros((len(atoms), 3))
    forces[0, 0] = force
    titles = [f"PAW_PBE {label}" for label in labels]
    text = standin.vasprun_text(incar, kinds, titles, atoms, atoms, energy, forces, 1, 5)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vasprun.xml").write_text(edited(text, edits), "latin-1")
    for name, content in (files or {}).items():
        (folder / name).write_text(content)
    return folder


def edited(text, edits):
    for pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    return text


def stress(gpa):
    return [(r'(name="stress"><v>)\s*\S+', rf"\1 {10 * gpa}")]


def outcar(moments=(), more=""):
    return {"OUTCAR": more + standin.outcar_text({}, moments, "General timing and accounting")}


def occupations(net):
    def spin(number, filled):
        rows = "<r> -1.0000 1.0000 </r>" * filled + "<r> ******* 0.0000 </r>" * (60 - filled)
        points = "".join(f'<set comment="kpoint {k}">{rows}</set>' for k in (1, 2))
        return f'<set comment="spin {number}">{points}</set>'

    return [("</calc", f"<eigenvalues>{spin(1, 10 + net)}{spin(2, 10)}</eigenvalues></calc")]


def cell(formula, units=8):
    return cubic_supercell(parse_formula(formula), units)


def write_pair(folder, formula="LaFeO3", host=None, defect=None):
    whole = cell(formula)
    write_run(folder / "host", whole, -300.0, **host or {})
    write_run(folder / "defect", whole[:-1], -291.5, **defect or {})


def import_all(folder):
    table = perovflow.import_runs(folder, folder.parent / "campaign")
    table = table.reindex(columns=[*{*table.columns, "e_vac", "vacancy_difference", "parent"}])
    return table.set_index(table.folder.map(lambda name: Path(name).name))


def real(data, folder, name, edits=()):
    text = gzip.decompress((data / "vasp" / f"{name}.gz").read_bytes()).decode("latin-1")
    folder.mkdir(exist_ok=True)
    (folder / Path(name).name).write_text(edited(text, edits), "latin-1")
    return folder


VTST = {"IBRION": 3, "POTIM": 0.0}
SMEARED = [(r'(name="e_fr_energy">)-291.5', r"\g<1>-291.6")]
FERRO, G_TYPE = [0] * 8 + [4] * 8 + [0] * 24, [0] * 8 + [4, -4] * 4 + [0] * 24


@pytest.mark.parametrize(
    ("formula", "host", "defect"),
    [
        ("LaFeO3", {}, {}),
        ("LaFeO3", STATIC, STATIC | {"edits": stress(5)}),
        ("LaFeO3", {"ISMEAR": -5}, {"ISMEAR": 0, "SIGMA": 0.05}),
        ("LaFeO3", {}, VTST | {"files": {"INCAR": "IOPT = 7"}}),
        ("LaFeO3", {"edits": occupations(40)}, {"edits": occupations(38)}),
        ("LaFeO3", {"files": outcar(G_TYPE)}, {"files": outcar(-np.array(G_TYPE[:-1]))}),
        ("SrTiO3", {"ISPIN": 1}, {"NUPDOWN": 2.0}),
    ],
)
def test_a_sound_pair_has_a_vacancy_energy(tmp_path, formula, host, defect):
    write_pair(tmp_path / "runs", formula, host, defect)
    table = import_all(tmp_path / "runs")
    assert table.e_vac["host"] == pytest.approx(E_VAC, abs=1e-3)
    assert table.vacancy_difference["defect"] == 8.5 and table.parent["defect"] == table.id["host"]


@pytest.mark.parametrize("which", ["host", "defect"])
@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        (STATIC | {"force": 0.9}, "not relaxed"),
        ({"EDIFFG": -0.5, "force": 0.4}, "not relaxed"),
        ({"force": 0.9, "flags": ["F F F"] + ["T T T"] * 39}, "not relaxed"),
        ({"IMAGES": 1, "SPRING": -5}, "NEB"),
        ({"files": outcar(more=" each image running on 8 cores\n")}, "NEB"),
        ({"IBRION": 44}, "saddle point"),
        (VTST | {"files": outcar(more=" CHAIN: Read ICHAIN  2\n")}, "saddle point"),
        (VTST | {"files": {"INCAR": "IOPT = 2; ICHAIN = 2 ! dimer"}}, "saddle point"),
        (VTST, "to a minimum or to a saddle point"),
        ({"ISPIN": 1}, "not spin-polarised, and its Fe"),
        ({"NUPDOWN": 0.0}, "NUPDOWN"),
        ({"I_CONSTRAINED_M": 1}, "constrained moments"),
        ({"ISMEAR": -2}, "fixed occupations"),
        ({"ICORELEVEL": 2}, "core hole"),
        ({"EFIELD": 0.1}, "electric field"),
        ({"PREC": "Low"}, "PREC = Low"),
        ({"EDIFF": 0.1}, "EDIFF"),
    ],
)
def test_a_run_that_is_no_ground_state_meets_no_other_energy(tmp_path, which, flaw, cause):
    flags = {"flags": flaw["flags"][: 40 - (which == "defect")]} if "flags" in flaw else {}
    write_pair(tmp_path / "runs", **{which: flaw | flags})
    table = import_all(tmp_path / "runs")
    assert table[["e_vac", "vacancy_difference"]].isna().all(axis=None)
    assert pd.isna(table.e_form[which]) and table.e_form.count() == 1
    assert cause in table.cause[which] and cause in table.cause["host"]
    row = perovflow.vacancy(tmp_path / "campaign", oxygen=-4.5).iloc[0]
    assert pd.isna(row.e_vac) and cause in row.cause


@pytest.mark.parametrize(
    ("formula", "host", "defect", "cause"),
    [
        ("LaFeO3", {"edits": stress(6)}, {}, "strained"),
        ("LaFeO3", {}, {"PREC": "Normal"}, "PREC (Accurate, Normal)"),
        ("LaFeO3", {"LREAL": False}, {"LREAL": "Auto"}, "LREAL (off, on)"),
        ("LaFeO3", {}, {"ADDGRID": True}, "ADDGRID"),
        ("LaFeO3", {"ISMEAR": -5}, {"ISMEAR": 0, "edits": SMEARED}, "smearing"),
        ("LaFeO3", {"edits": occupations(0)}, {"edits": occupations(38)}, "0 and 38 μB"),
        ("LaFeO3", {"files": outcar(G_TYPE)}, {"files": outcar(FERRO[:-1])}, "magnetic order"),
        ("LaFeO3", {"files": outcar(G_TYPE)}, {"files": outcar([0] * 39)}, "magnetic order"),
        ("LaFeO3", {}, STATIC | {"edits": [('"forces"', '"other"')]}, "no forces"),
        ("SrTiO3", {}, {"ISPIN": 1}, "ISPIN"),
        ("SrRuO3", {"ISPIN": 1}, {}, "ISPIN"),
    ],
)
def test_a_pair_that_differs_has_only_a_raw_difference(tmp_path, formula, host, defect, cause):
    write_pair(tmp_path / "runs", formula, host, defect)
    table = import_all(tmp_path / "runs")
    assert table.e_vac.isna().all() and cause in table.cause["host"]
    assert table.vacancy_difference["defect"] == 8.5


def test_a_lower_run_that_is_unsound_does_not_displace_a_sound_one(tmp_path):
    write_pair(runs := tmp_path / "runs")
    write_run(runs / "image", cell("LaFeO3")[:-1], -295.0, IMAGES=3)
    write_run(runs / "other host", cell("LaFeO3"), -301.0, PREC="Normal")
    assert import_all(runs).e_vac.dropna().to_dict() == pytest.approx({"host": E_VAC}, abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "changes", "cause"),
    [
        ("LaAlO3", {"ISPIN": 1}, ""),
        ("LaAlO3", {"NUPDOWN": 0.0}, ""),
        ("LaAlO3", {"NUPDOWN": 2.0}, "NUPDOWN"),
        ("BaCeO3", {"ISPIN": 1}, ""),
        ("CeAlO3", {"ISPIN": 1}, "its Ce is magnetic"),
        ("NdAlO3", {"ISPIN": 1}, ""),  # whose f electrons are in the core
        ("GdAlO3", {"ISPIN": 1}, "its Gd is magnetic"),
        ("LaAlO3", STATIC | {"edits": stress(4)}, "strained"),
        ("YbAlO3", {}, "Yb is trivalent"),
        ("BaZr0.75Yb0.25O2.875", {}, "Yb is trivalent"),
        ("YbZrO3", {}, ""),
        ("YbAlO3", {"potcars": {"Yb": "Yb_3"}}, ""),
    ],
)
def test_which_compounds_get_a_formation_energy(tmp_path, formula, changes, cause):
    metal = {"potcars": changes.get("potcars", {})}
    crystal = bulk("Yb", "hcp", a=3.53) if metal["potcars"] else bulk("Yb")
    write_run(tmp_path / "runs" / "Yb", crystal, -1.5, **metal)
    atoms = perovflow.orderings(formula, (2, 2, 2), "none").structure[0] if "." in formula else None
    write_run(tmp_path / "runs" / "it", atoms or cell(formula), **changes)
    row = import_all(tmp_path / "runs").loc["it"]
    assert row.state == "done" and pd.isna(row.e_form) == bool(cause)
    assert cause in str(row.cause)


def test_r2scan_needs_vasp_6_or_an_outcar_that_shows_the_patch(tmp_path):
    def run(name, version, **more):
        edits = [("6.4.0", version)]
        return imported(
            write_run(tmp_path / name, bulk("Al"), METAGGA="R2scan", edits=edits, **more)
        )

    new, old = run("new", "6.4.0"), run("old", "5.4.4.18Apr17-6-g9f103f2a35")
    ignored = run("ignored", "5.4.4", files=outcar(more=" METAGGA=      F    non-selfcons\n"))
    patched = run("patched", "5.4.4", files=outcar(more=" METAGGA = R2SCA    LMAXTAU =  6\n"))
    assert (new.kind, new.scheme.method) == ("reference", "r2SCAN")
    assert (patched.kind, patched.scheme) == ("reference", new.scheme)
    for each in (old, ignored):
        assert each.kind == "imported" and each.scheme != new.scheme
        assert "VASP 5.4.4 does not have METAGGA = R2SCAN" in each.excluded


def test_a_dispersion_correction_that_vasp_5_does_not_record_is_not_taken_for_pbe(tmp_path):
    added = [(r'(</varray><energy><i name="e_fr_energy">)-100', r"\g<1>-103")]
    alone = imported(write_run(tmp_path / "a", cell("SrTiO3"), edits=added))
    assert "dispersion" in alone.excluded
    for name, files in {"b": {"INCAR": "IVDW = 12"}, "c": outcar(more=" IVDW    = 12\n")}.items():
        run = imported(write_run(tmp_path / name, cell("SrTiO3"), edits=added, files=files))
        assert (run.scheme.settings["IVDW"], run.scale, run.excluded) == ("12", "own", "")
    stale = imported(write_run(tmp_path / "d", cell("SrTiO3"), files={"INCAR": "IVDW = 12"}))
    assert stale.scale == "mp"


def test_pbe_without_its_gradient_correlation_is_another_scheme(tmp_path):
    assert imported(write_run(tmp_path, cell("SrTiO3"), AGGAC=0.0)).scale == "own"


def judged(folder):
    run = imported(folder)
    return run.state, run.energy, run.scheme, run.scale, run.excluded, run.outcomes[-1].basis


@settings(max_examples=25)
@given(
    mark=st.sampled_from(["! ", "#", "(", "; ", ""]),
    comment=st.text(st.characters(max_codepoint=255, exclude_characters="\n\r"), max_size=30),
)
def test_a_comment_in_an_incar_string_changes_nothing(tmp_path_factory, mark, comment):
    folder, atoms = tmp_path_factory.mktemp("comment"), cell("LaFeO3", 4)
    plain = judged(write_run(folder, atoms, GGA="PE", METAGGA="None", LREAL="Auto", ALGO="Fast"))
    text = (folder / "vasprun.xml").read_text()
    text = re.sub(
        "(PE|None|Auto|Accurate|Fast)(?=</i>)", lambda m: f"{m[0]}  {mark}x{comment}", text
    )
    (folder / "vasprun.xml").write_text(text, "latin-1")
    assert judged(folder) == plain and plain[3] == "mp"


XML, OUT = "YPO4_static/vasprun.xml", "YPO4_static/OUTCAR"


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        (XML, [(r'(name="KINTER">)[^<]*', r"\1******")]),
        (XML, [(r'(name="MAGMOM">)\s*\S+', r"\1****************")]),
        (XML, [(r'(name="NELM">)[^<]*', r"\1******")]),
        (XML, [(r'(name="DIPOL">)[^<]*', r"\1-1000.00000000-1000.00000000 0.0")]),
        (XML, [(r'(name="e_fr_energy">)\s*\d[^<]*', r"\1**************** ")]),
        (XML, [("unknown system", "Y & P <test> true")]),
        (OUT, [(r"\Z", " redis_pw_over_bands      0.000004           1\n" * 1600)]),
        (OUT, [(r"(?s) POSITION +TOTAL-FORCE.*?total drift[^\n]*", "")]),
        (OUT, [(r".*(TITEL|mass and valenz).*\n", "")]),
        (OUT, [(r"(NPLWV|NSW) *= *\d+", r"\1 =******")]),
        (OUT, [("unknown system", "Iteration with ICORELEVEL=2, IMAGES = 3")]),
        (OUT, [("\n", "\r\n")]),
    ],
)
def test_blemishes_of_real_output_change_nothing(data, tmp_path, name, edits):
    row = import_all(real(data, tmp_path / "run", name, edits)).iloc[0]
    assert row.e_form == pytest.approx(-3.4845, abs=5e-5), row.cause


def test_an_outcar_without_forces_has_the_right_atoms(data, tmp_path):
    name, cut = "YTOS_Bulk/OUTCAR", [(r"(?s) VOLUME and BASIS.*?total drift[^\n]*", "")]
    whole, bare = (imported(real(data, tmp_path / str(len(e)), name, e)) for e in ([], cut))
    assert bare.outcomes[-1].max_force is None and bare.geometry.cell == whole.geometry.cell
    assert np.allclose(bare.geometry.positions, whole.geometry.positions, atol=1e-4)


def test_an_illegible_u_is_never_guessed(data, tmp_path):
    name, stars = "FeO_U_relax/vasprun.xml", [(r'(name="LDAUL">\s*2)\s+0', r"\1******")]
    right = judged(real(data, tmp_path / "whole", name))
    folder = real(data, tmp_path / "a", name, stars)
    assert "LDAUL is not legible" in imported(folder).cause
    shutil.copy(data / "vasp/FeO_U_relax/INCAR", folder)
    assert judged(folder) == right


def test_an_outcar_cuts_r2scans_name_short(data, tmp_path):
    edits = [("(   LASPH  =.*\n)", r"\1   METAGGA = R2SCA    LMAXTAU =  6    LMIXTAU =  T\n")]
    assert imported(real(data, tmp_path, OUT, edits)).scheme.method == "r2SCAN"


def test_a_complete_outcar_stands_in_for_a_damaged_vasprun(data, tmp_path):
    real(data, tmp_path / "run", OUT)
    row = import_all(real(data, tmp_path / "run", XML, [("<calculation>", "\0\0")])).iloc[0]
    assert row.e_form == pytest.approx(-3.4845, abs=5e-5)


@pytest.mark.parametrize(
    ("edits", "state"),
    [
        ([], "done"),
        # Conjugate gradients stop on the gain that they expect, not on the last one.
        ([(r'("EDIFFG">)[^<]*', r"\1 0.0001")], "done"),
        ([(r'("NSW">)[^<]*', r"\1 3")], "done"),
        ([(r'("NSW">)[^<]*', r"\1 3"), (r'("EDIFFG">)[^<]*', r"\1 0.0001")], "unconverged"),
        (
            [(r'("EDIFFG">)[^<]*', r"\1 0.0001"), (r'("forces" >\s*<v>)\s*\S+', r"\1 0.8")],
            "unconverged",
        ),
    ],
)
def test_a_positive_ediffg_is_judged_from_vasprun_alone(data, tmp_path, edits, state):
    assert imported(real(data, tmp_path, "Fe2O3_U/vasprun.xml", edits)).state == state


@pytest.mark.parametrize("name", ["FeO_U_relax", "Ir_H_slab", "SrTiO3_bulk_333", "YPO4_static"])
def test_both_outputs_give_the_same_settings_to_pair_by(data, tmp_path, name):
    first, second = (
        imported(real(data, tmp_path / file, f"{name}/{file}")).settings
        for file in ("OUTCAR", "vasprun.xml")
    )
    for key in ("numerics", "smearing", "spin"):
        assert first[key] == second[key]
    for key in ("magnetization", "smearing_energy"):
        assert (first[key] or 0) == pytest.approx(second[key] or 0, abs=1e-3)


def import_as_first_release(runs, monkeypatch):
    """It saw no flaw in any converged run, and stored nothing to compare a pair by."""
    with monkeypatch.context() as patch:
        patch.setattr(existing.suitability, "unsuitable", lambda *_: "")
        patch.setattr("perovflow.thermo.formation.wrong_valence", lambda *_: "")
        patch.setattr("perovflow.campaign.imported.pairing._spin_mismatch", lambda *_: "")
        table = import_all(runs)
    with Database(runs.parent / "campaign") as database:
        stored = [
            run.updated(settings={k: run.settings[k] for k in ("stamp", "charge", "mesh")})
            for run in database.find()
        ]
        database.save(stored)
    return table, stored


def test_importing_again_withdraws_what_an_earlier_version_gave(tmp_path, monkeypatch):
    write_pair(runs := tmp_path / "runs", defect={"IMAGES": 1})
    write_run(runs / "Al", bulk("Al"), ENCUT=400.0, IMAGES=1)
    write_run(runs / "Al2", bulk("Al", cubic=True, a=5), ENCUT=400.0)
    before, _ = import_as_first_release(runs, monkeypatch)
    assert before.e_vac.count() == 1 and before.e_form.count() == 3
    after = import_all(runs)
    assert after.id.equals(before.id) and len(perovflow.export(tmp_path / "campaign")) == 4
    assert after[["e_vac", "vacancy_difference"]].isna().all(axis=None)
    assert after.e_form.dropna().to_dict() == {"host": before.e_form["host"]}
    assert perovflow.show(tmp_path / "campaign", after.id["defect"]).calculation.parent == ""
    monkeypatch.setattr(importing, "imported", None)
    assert import_all(runs).equals(after)


def test_a_run_that_is_now_refused_leaves_no_accepted_record(tmp_path, monkeypatch):
    write_pair(runs := tmp_path / "runs", defect={"LCHIMAG": False})
    import_as_first_release(runs, monkeypatch)
    monkeypatch.setattr("perovflow.engines.vasp.outputs._verdict", lambda *_: ("failed", "no"))
    import_all(runs)
    assert perovflow.export(tmp_path / "campaign").state.tolist() == ["failed"] * 2


def test_records_whose_folders_are_gone_keep_only_what_they_can_show(tmp_path, monkeypatch):
    write_pair(runs := tmp_path / "runs")
    write_run(runs / "unrelaxed", cell("SrTiO3"), force=0.9, **STATIC)
    write_run(runs / "Yb", bulk("Yb"), -1.5)
    write_run(runs / "Yb_2", cell("YbAlO3"))
    write_run(runs / "no spin", cell("GdAlO3"), ISPIN=1)
    before, stored = import_as_first_release(runs, monkeypatch)
    assert before.e_form.count() == 5
    assert any(run.vacancies and not run.vacancies.cause for run in judged_again(stored))

    runs.rename(tmp_path / "away")
    found = {Path(run.folder).name: run for run in judged_again(stored)}
    assert {name for name, run in found.items() if run.e_form is not None} == {"host", "defect"}
    assert all(found[name].energy == before.energy[name] for name in found)
    assert (
        "e_vac" not in found["host"].properties
        and "imported again" in found["host"].vacancies.cause
    )
    with Database(tmp_path / "campaign") as database:
        update_imported(database)
    assert perovflow.vacancy(tmp_path / "campaign").e_vac.isna().all()

    (tmp_path / "away").rename(runs)
    assert import_all(runs).e_vac["host"] == pytest.approx(E_VAC, abs=1e-3)
