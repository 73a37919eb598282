"""INCAR tags, POTCARs, starting moments, symmetry and the command."""

import gzip
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import standin
from ase import Atoms
from ase.formula import Formula
from helpers import toy_campaign, write_yaml
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.io.vasp import Incar, Poscar

import perovflow
from perovflow import InputError
from perovflow.chemistry.elements import LOWEST_VALENCE
from perovflow.chemistry.oxidation import ANIONS, oxidation_states, unpaired_by_element
from perovflow.engines.choice import load_engine
from perovflow.engines.vasp import tags
from perovflow.engines.vasp.inputs import vasp_maker
from perovflow.records import Geometry, Start

pytestmark = pytest.mark.filterwarnings("ignore")


def engine(**settings):
    return load_engine({"name": "vasp", **settings})


def incar_of(folder, formula="SrTiO3", step="", **settings):
    perovflow.inputs(formula, folder, {"name": "vasp", **settings})
    return Incar.from_file(folder / step / "INCAR")


@pytest.mark.parametrize(
    "incar",
    [
        {"EFERMI": "MIDGAP", "LH5": True, "LFOCKACE": True, "LSYNCH5": ".T.", "IOPT": 7},
        {"EMIN": -10, "EMAX": 10, "RWIGS": [1.2, 1.0], "LOPTICS": True, "ELPH_NBANDS": 4},
        {"LSORBIT": False, "NUPDOWN": -1, "PSTRESS": 0.0, "IMAGES": 0, "ML_LMLFF": ".FALSE."},
        {"PRECFOCK": "Fast", "VDW_S8": 0.7, "IVDW": 0, "ALDAX": 1, "PREC": "a", "+NCORE": 4},
        {"GGA": "PE ! the functional", "ENCUT": "5.2D2", "NELM": 100.0},
        tags.DEFAULTS,
    ],
)
def test_harmless_tags_and_defaults_change_nothing(incar):
    assert (engine(incar=incar).scale, engine(incar=incar).setup) == ("mp", engine().setup)


@pytest.mark.parametrize(
    ("incar", "scale"),
    [
        ({"ROPT": "1e-4 1e-4"}, "mp"),
        ({"GGA_COMPAT": False}, "mp"),
        ({"NGXF": 120}, "mp"),
        ({"AGGAC": 0}, "own"),
        ({"EFIELD": 0.1}, "own"),
        ({"LVDW": True}, "own"),
        ({"+MYTAG": 1}, "own"),
    ],
)
def test_other_tags_change_the_precision_or_the_scale(incar, scale):
    chosen = engine(incar=incar)
    assert chosen.scale == scale and chosen.setup != engine().setup
    assert load_engine(chosen.settings) == chosen


def test_a_parameter_counts_while_its_switch_is_on():
    for switch, more in (({"IVDW": 12}, {"VDW_S8": 0.7}), ({"LHFCALC": True}, {"NKRED": 2})):
        assert engine(incar=switch | more).scheme != engine(incar=switch).scheme


def test_no_tag_is_of_two_kinds():
    kinds = [tags.HARMLESS, tags.PRECISION, tags.SCALE, tags.REFUSED, *tags.NEED_SWITCH.values()]
    listed = [tag for kind in kinds for tag in kind]
    assert {tag for tag in listed if listed.count(tag) > 1} == {"LSORBIT"}  # only ever imported


@pytest.mark.parametrize(
    ("incar", "cause"),
    [
        ({"MYTAG": 1}, r"write \+MYTAG"),
        ({"+LSORBIT": True}, "collinear"),
        ({"NUPDOWN": 0}, "total moment"),
        ({"ICHAIN": 2}, "ground state"),
        ({"ICORELEVEL": 2}, "core"),
        ({"+A = 1; ENCUT": 200}, "not the name of a tag"),
        ({"KERNEL_TRUNCATION/LTRUNCATE": True}, "nested"),
        ({"NCORE": 4, "+ncore": 2}, "twice"),
    ],
)
def test_refused_tags_name_their_cause(incar, cause):
    with pytest.raises(InputError, match=cause):
        engine(incar=incar)


def test_vtsts_optimiser_is_set_up_for_the_relaxation_alone(tmp_path):
    relax = incar_of(tmp_path, incar={"IOPT": 7, "MAXMOVE": 0.1, "+MYTAG": 3})
    static = Incar.from_file(tmp_path / "static" / "INCAR")
    assert [relax[tag] for tag in ("IOPT", "IBRION", "POTIM", "MYTAG")] == [7, 3, 0, 3]
    assert static["MYTAG"] == 3 and not {"IOPT", "MAXMOVE", "POTIM"} & set(static)


@pytest.mark.parametrize(
    ("cell", "settings", "isym"),
    [
        ([5.5, 5.6, 7.8, 90, 90, 90], {}, None),
        ([5.5, 5.6, 7.8, 88, 93, 95], {}, None),
        ([5.5, 5.5, 7.8, 90, 90, 120], {}, None),
        ([5.5, 5.6, 7.8, 90, 90.001, 90], {}, 0),
        ([5.5, 5.6, 7.8, 90.0002, 89.9995, 92], {}, 0),
        ([5.5, 5.50003, 7.8, 90, 90, 90], {}, 0),
        ([5.5, 5.6, 7.8, 90, 90.001, 90], {"incar": {"ISYM": 2}}, 2),
    ],
)
def test_symmetry_is_off_for_a_lattice_within_a_hair_of_a_higher_one(cell, settings, isym):
    atoms = Atoms("MgO", scaled_positions=[(0, 0, 0), (0.5, 0.5, 0.5)], cell=cell, magmoms=[0, 0])
    for step in ("relax", "static"):
        maker = vasp_maker(engine(**settings), Start(geometry=Geometry.of(atoms)), step)
        assert maker.input_set_generator.user_incar_settings.get("ISYM") == isym


@pytest.mark.parametrize(
    ("formula", "settings", "expected"),
    [
        ("BaCeO3", {}, {"Ce": 0.6}),
        ("CeAlO3", {}, {"Ce": 1}),
        ("BaCeO3", {"incar": {"MAGMOM": {"Ce": 2}}}, {"Ce": 2}),
        ("Sr2FeWO6", {}, {"Fe": 5, "W": 0.6}),
        ("Ba2MgMoO6", {}, {"Mo": 0.6}),
        ("Sr2FeMoO6", {}, {"Mo": 5}),
        ("KVO3", {}, {"V": 0.6}),
        ("SrRuO3", {}, {"Ru": 2}),
        ("Ba2YOsO6", {}, {"Os": 3}),
        ("LaTiO3", {}, {"Ti": 1}),
        ("BaUO3", {}, {"U": 2}),
        ("NdAlO3", {}, {"Nd": 0.6}),
        ("NdAlO3", {"potcar": {"Nd": "Nd"}}, {"Nd": 3}),
    ],
)
def test_starting_moments_follow_the_valence(tmp_path, formula, settings, expected):
    moments = incar_of(tmp_path, formula, **settings)["MAGMOM"]
    species = map(str, Poscar.from_file(tmp_path / "POSCAR").structure.species)
    assert expected.items() <= dict(zip(species, moments, strict=True)).items()


@pytest.mark.parametrize(
    ("formula", "symbol", "valence"),
    [
        ("Fe3O4", "Fe", 8 / 3),
        ("FeSO4", "Fe", 2),
        ("LiFePO4", "Fe", 2),
        ("FeOOH", "Fe", 3),
        ("Y2Ti2S2O5", "Ti", 4),
        ("K2CrO4", "Cr", 6),
        ("Sr2CoTeO6", "Co", 2),
        ("MoS2", "Mo", 4),
        ("YbCl3", "Yb", 3),
    ],
)
def test_oxidation_states(formula, symbol, valence):
    states = oxidation_states(Formula(formula).count())
    assert states.cations[symbol] == pytest.approx(valence) and states.holes == pytest.approx(0)


@given(
    st.dictionaries(
        st.sampled_from([*LOWEST_VALENCE, "O", "F", "Xe"]), st.integers(1, 30), max_size=5
    )
)
def test_oxidation_states_account_for_every_charge(counts):
    if states := oxidation_states(counts):
        charges = {e: states.cations.get(e, -ANIONS.get(e, 0)) for e in counts}
        assert sum(counts[e] * charges[e] for e in counts) == pytest.approx(-states.holes, abs=1e-9)
    assert all(0 <= electrons <= 7 for electrons in unpaired_by_element(counts).values())


def test_r2scan_takes_the_w_that_its_release_has(tmp_path):
    newer = standin.install(tmp_path, "PBE_54")
    incar_of(tmp_path / "in", "Ba2MgWO6", **newer, functional="r2scan")
    assert "W_sv 04Sep2015" in (tmp_path / "in" / "POTCAR").read_text()
    assert engine().basis("W") == "W_pv 06Sep2000 U=6.2(d)"


def test_yb_is_trivalent_on_the_materials_projects_scale(tmp_path):
    settings = standin.install(tmp_path / "original") | {"prerelax": False}
    standin.install(tmp_path / "newer", "PBE_64")
    campaign = toy_campaign(host="YbAlO3", sites={}, engine=settings)
    with pytest.raises(InputError, match=r"Copy the folder Yb_3 from one of them into .*potcars"):
        perovflow.check(campaign)

    potcar = (tmp_path / "newer/potcars/Yb_3/POTCAR").read_text()
    (lda := tmp_path / "original/LDA/Yb_3").mkdir(parents=True)
    (lda / "POTCAR").write_text(potcar.replace("PAW_PBE", "PAW"))
    assert load_engine(settings).problems({"Yb"}) and not load_engine(settings).problems({"Al"})
    (beside := tmp_path / "original/POT_PAW_PBE_64").mkdir()
    (beside / "POTCAR.Yb_3.gz").write_bytes(gzip.compress(potcar.encode()))
    row = perovflow.run(campaign, tmp_path / "c").iloc[0]
    assert row.engine == "vasp:MP-GGA/GGA+U" and np.isfinite(row.e_form)
    for formula in ("YbAlO3", "Yb"):
        basis = perovflow.show(tmp_path / "c", formula).calculation.outcomes[-1].basis
        assert basis["Yb"] == "Yb_3 08Jul2013"

    shutil.rmtree(beside)
    shutil.copytree(tmp_path / "newer/potcars/Yb_3", tmp_path / "original/potcars/Yb_3")
    assert not load_engine(settings).problems({"Yb"})


def test_a_vasp_without_r2scan_gives_no_energy(tmp_path, monkeypatch):
    monkeypatch.setenv("STANDIN_VERSION", "5.4.4")
    settings = standin.install(tmp_path, "PBE_54") | {"prerelax": False, "functional": "r2scan"}
    perovflow.relax("SrTiO3", settings, directory=tmp_path / "c")
    table = perovflow.export(tmp_path / "c")
    assert table.energy.isna().all() and "5.4.4 does not have METAGGA = R2SCAN" in table.cause[0]


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("mpirun -np 16 vasp_std", ["mpirun", "vasp_std"]),
        ("srun -J vasp_job -o vasp.out /opt/vasp/vasp_std", ["/opt/vasp/vasp_std", "srun"]),
        ("mpirun -np $SLURM_NTASKS $VASP_HOME/bin/vasp_std", ["$VASP_HOME/bin/vasp_std", "mpirun"]),
        ("srun ${VASP_EXE}", ["${VASP_EXE}", "srun"]),
        ("apptainer exec image.sif vasp_std", ["apptainer"]),
        ("srun singularity exec --nv vasp.sif /vasp/bin/vasp_std", ["singularity", "srun"]),
        ("srun --container-image=vasp:6 vasp_std", ["srun"]),
        ("$IN_CONTAINER vasp_std", ["$IN_CONTAINER"]),
        ("bash -lc 'module load vasp && vasp_std'", ["bash"]),
    ],
)
def test_only_the_hosts_programs_are_looked_for(command, programs, monkeypatch):
    monkeypatch.setenv("VASP_HOME", "/on/the/login/node")
    assert engine(command=command).programs() == programs


def test_vasp_runs_in_a_container_whose_image_lies_beside_the_campaign_file(
    tmp_path, vasp, monkeypatch
):
    (folder := tmp_path / "my files").mkdir()
    (folder / "image.sif").symlink_to(Path(vasp["command"]).parent)
    (folder / "apptainer").write_text('#!/bin/sh\nexec "$2/$3"\n')
    (folder / "apptainer").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    settings = vasp | {"command": "apptainer exec image.sif vasp_std"}
    file = write_yaml(folder / "c.yaml", toy_campaign(host="SrTiO3", sites={}, engine=settings))
    assert shlex.split(perovflow.check(file).campaign.engine.command)[2] == f"{folder}/image.sif"
    assert perovflow.run(file).state.tolist() == ["done"]
