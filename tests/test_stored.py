"""What a released version stored opens whole. `stored/make.py` wrote the archives."""

import tarfile

import pandas as pd
import pytest
from helpers import ROOT, finished_steps

import perovflow
from perovflow.learning.saving import MODEL_FORMAT
from perovflow.records import FORMAT_VERSION
from perovflow.stores.database import Database


@pytest.fixture(params=range(1, max(FORMAT_VERSION, MODEL_FORMAT) + 1))
def stored(request, tmp_path):
    with tarfile.open(ROOT / "tests" / "stored" / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_same(found, file):
    found.to_csv(again := file.with_name("again.csv"), index=False)
    expected = pd.read_csv(file)
    pd.testing.assert_frame_equal(pd.read_csv(again)[expected.columns], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["compositions", "dopants"])
def test_a_campaign_shows_everything_and_resumes_with_nothing_to_compute(stored, name):
    assert_same(table := perovflow.export(folder := stored / name), stored / f"{name}.csv")
    for row in table.itertuples():
        assert perovflow.show(folder, row.id).calculation.geometry.symbols
    assert table.formula.iloc[-1] in perovflow.report(folder).read_text("utf-8")
    with Database(folder) as database:
        settings = database.campaign().settings
    assert len(perovflow.run(settings, folder)) == 2 and not finished_steps(folder)
    assert_same(perovflow.export(folder), stored / f"{name}.csv")


@pytest.mark.parametrize("name", ["default", "small", "vacancy-paper"])
def test_a_model_predicts_as_it_did(stored, name):
    table = pd.read_csv(file := stored / f"{name}.csv").drop(columns=["mean", "std"])
    assert_same(perovflow.predict(stored / f"{name}.model", table), file)


@pytest.fixture
def wrong(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests" / "stored" / "1-wrong.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_results_with_divalent_yb_are_withdrawn_and_computed_again(wrong):
    before, table = pd.read_csv("ytterbium.csv"), perovflow.export("ytterbium")
    assert table.energy.tolist() == pytest.approx(before.energy.tolist())
    others = ~table.formula.str.contains("Yb")
    assert table.e_form.notna().equals(others)
    assert table.query("kind == 'candidate'").verdict.tolist() == ["", "metastable"]
    again = perovflow.run({"formulas": ["YbAlO3", "YAlO3"], "budget": 2, "verify": 0}, "ytterbium")
    assert again.set_index("formula").e_form.between(-3.8, -3.65).to_dict() == {
        "YAlO3": True,
        "YbAlO3": True,
    }


def test_dopant_energies_with_a_stray_correction_are_withdrawn_or_derived_again(wrong):
    sulfide, silicon = (perovflow.export(name).iloc[1] for name in ("sulfide", "silicon"))
    assert "e_dopant" not in sulfide and "Mo has U in only one" in sulfide.cause
    assert pd.read_csv("silicon.csv").e_dopant[1] > 4 and 0 < silicon.e_dopant < 1


def test_a_store_that_cannot_be_written_is_converted_in_a_copy(wrong, monkeypatch):
    monkeypatch.setattr("perovflow.campaign.store.os.access", lambda *_: False)
    before = {file: file.read_bytes() for file in wrong.glob("ytterbium/*")}
    assert "withdrawn" in perovflow.export("ytterbium").cause[1]
    assert {file: file.read_bytes() for file in before} == before
