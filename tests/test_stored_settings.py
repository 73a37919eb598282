"""What a campaign's settings mean never changes behind its back."""

import json
import tarfile

import pytest
from helpers import ROOT, finished_steps, toy_campaign, write_yaml
from pymatgen.io.vasp import Incar

import perovflow
from perovflow import InputError
from perovflow.campaign.file.loading import load_campaign
from perovflow.engines.potential import Potential
from perovflow.settings import first_defaults, present_defaults
from perovflow.stores.database import Database


@pytest.fixture
def change_default(monkeypatch):
    """As a later release might."""

    def change(name, value):
        monkeypatch.setattr(Potential.model_fields[name], "default", value)
        Potential.model_rebuild(force=True)

    yield change
    monkeypatch.undo()
    Potential.model_rebuild(force=True)


def test_every_default_has_a_first_value():
    """A new setting goes into first_defaults.json with the value that changes nothing."""
    first, present = first_defaults(), present_defaults()
    for section in present.keys() - {"compositions", "dopant_sites"}:  # which no hash is made of
        assert set(present[section]) - {"element"} <= set(first[section]), section


def test_a_changed_default_is_another_setup(change_default):
    before, stated = Potential().setup, Potential(fmax=0.011).setup
    change_default("fmax", 0.011)
    assert Potential().setup == stated != before


def test_a_campaign_keeps_the_defaults_that_it_began_with(tmp_path):
    """Here the store says that it began when the force limit was 0.011 by default."""
    stated = toy_campaign(engine={"model": "toy", "fmax": 0.011}, budget=2)
    before = perovflow.run(stated, tmp_path, workers=1)
    with Database(tmp_path) as database:
        record = database.campaign()
        assert record.settings["engine"].keys() == Potential.model_fields.keys()
        record.defaults["potential"]["fmax"] = 0.011
        database.save_campaign(record)
    after = perovflow.run(toy_campaign(budget=2), tmp_path, workers=1)
    assert after.id.equals(before.id) and len(finished_steps(tmp_path)) == 2


def test_a_campaign_of_format_1_is_given_the_defaults_of_its_release(tmp_path):
    with tarfile.open(ROOT / "tests" / "stored" / "1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    perovflow.status(folder := tmp_path / "compositions")
    with Database(folder) as database:
        assert database.campaign().defaults == first_defaults()
    assert json.loads((folder / "perovflow.json").read_text())["format"] == 2


@pytest.mark.parametrize("stated", [{"potcar_release": "PBE"}, {"functional": "pbe"}])
def test_a_site_never_overrides_what_a_campaign_states(stated):
    site = {"vasp": {"potcar_release": "PBE_54", "functional": "pbesol"}}
    engine = load_campaign(toy_campaign(engine={"name": "vasp"} | stated), site).engine
    assert engine.model_dump(include=set(site["vasp"])) == site["vasp"] | stated


def test_the_file_that_init_writes_leaves_the_engine_to_the_site(tmp_path):
    file = perovflow.init(tmp_path, "LaFeO3", engine="vasp")
    engine = load_campaign(file, {"vasp": {"potcar_release": "PBE_54"}}).engine
    assert engine.potcar_release == "PBE_54"


def test_verify_gives_vasp_the_settings_of_the_campaigns_site(tmp_path, vasp):
    with pytest.raises(InputError, match="POTCAR"):
        perovflow.run(toy_campaign(host="LaAlO3", sites={}), tmp_path / "bare")
        perovflow.verify(tmp_path / "bare", engine="vasp")
    own = {name: value for name, value in vasp.items() if name != "name"}
    site = write_yaml(tmp_path / "site.yaml", {"vasp": own | {"incar": {"NCORE": 2}}})
    perovflow.run(toy_campaign(host="LaAlO3", sites={}), folder := tmp_path / "c", site=site)
    assert perovflow.verify(folder, engine="vasp").engine[0] == "vasp:MP-GGA/GGA+U"
    assert {Incar.from_file(f)["NCORE"] for f in folder.glob("runs/*/*/*static/INCAR*")} == {2}
