"""What every engine must do. GPAW here is real DFT, at settings too coarse for anything else."""

import pytest
from ase.build import bulk

import perovflow
from perovflow.engines.choice import load_engine

COARSE_GPAW = {"name": "gpaw", "cutoff": 400, "kpoint_density": 1.5, "fmax": 0.3}


@pytest.fixture(params=["potential", "vasp", "gpaw"])
def settings(request, vasp, monkeypatch):
    if request.param == "gpaw":
        pytest.importorskip("gpaw", reason="the gpaw extra is not installed")
    monkeypatch.setenv("STANDIN_MODEL", "sevennet")
    return {"potential": {}, "vasp": vasp | {"prerelax": True}, "gpaw": COARSE_GPAW}[request.param]


def test_an_engine_relaxes_a_cell_to_a_formation_energy_once(tmp_path, settings):
    engine, squeezed = load_engine(settings), bulk("AlAs", "zincblende", a=5.3)
    assert load_engine(engine.settings) == engine and engine.problems(["Al", "As"]) == []
    assert (
        "Fm" in engine.problems(["Fm"])[0] and engine.core_seconds(40) > engine.core_seconds(20) > 0
    )

    row = perovflow.relax(squeezed, settings, directory=tmp_path, workers=1).iloc[0]
    assert row.state == "done" and row.e_form == pytest.approx(
        -0.48, abs=0.25 if engine.name == "gpaw" else 0.08
    )
    assert (4 * row.structure.get_volume()) ** (1 / 3) == pytest.approx(5.7, abs=0.2)
    assert row.engine == engine.label and engine.label.startswith(engine.name)

    shown = perovflow.show(tmp_path, "AlAs")
    calculation, result = shown.calculation, shown.calculation.outcomes[-1]
    assert (calculation.origin == "dft") == (engine.name != "potential")
    assert (calculation.scheme, calculation.energy) == (engine.scheme, result.energy)
    assert [step.step for step in calculation.outcomes] == engine.steps(calculation.start)
    assert result.geometry.symbols == ["Al", "As"] and (tmp_path / result.folder).is_dir()
    assert result.versions and (result.geometry.moments is not None) == (
        calculation.origin == "dft"
    )

    steps = sorted(tmp_path.glob("runs/*/*/*"))
    assert perovflow.relax(squeezed, settings, directory=tmp_path).e_form[0] == row.e_form
    assert sorted(tmp_path.glob("runs/*/*/*")) == steps


@pytest.mark.filterwarnings("ignore")
def test_gpaw_has_spin_hubbard_u_and_empty_bands(tmp_path):
    pytest.importorskip("gpaw", reason="the gpaw extra is not installed")
    from perovflow.engines.base import Step
    from perovflow.records import Geometry, Start

    def single_point(atoms, **changes):
        start = Start(geometry=Geometry.of(atoms), fixed_cell=True)
        return load_engine(COARSE_GPAW | changes).run(Step("relax", start, tmp_path, []))

    plain, with_u = (single_point(bulk("MnO", "rocksalt", a=4.45), u={"Mn": u}) for u in (0, 4))
    assert 4 < plain.geometry.moments[0] < with_u.geometry.moments[0] < 5
    assert with_u.energy > plain.energy and with_u.basis["Mn"] == plain.basis["Mn"] + " U=4(d)"
    single_point(bulk("Ca"))
    assert "Fermi level: inf" not in (tmp_path / "gpaw.txt").read_text()


def test_gpaw_with_finer_kpoints_does_not_share_the_references_of_coarser_ones():
    coarse, fine = (load_engine({"name": "gpaw", "kpoint_density": density}) for density in (1, 4))
    assert coarse.scheme.id != fine.scheme.id
