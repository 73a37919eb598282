"""The Makers' flows: a job for each step, under run_locally and under FireWorks."""

import contextlib
from urllib.parse import quote_plus

import pytest
from jobflow import Flow, JobStore, run_locally
from maggma.stores import MemoryStore, MongoStore
from services import PASSWORD

import perovflow

TOY = {"model": "toy"}


def ran(flow, folder):
    """The flow's output, and the names and outputs of the jobs in the user's store."""
    store = JobStore(MemoryStore(), additional_stores={"data": MemoryStore()})
    responses = run_locally(
        flow, False, store, root_dir=folder, create_folders=True, ensure_success=True
    )
    return responses[flow.uuid][1].output, list(store.query(load=True))


def test_each_step_of_vasp_is_a_job_with_atomate2s_task_document(tmp_path, vasp):
    output, jobs = ran(perovflow.RelaxMaker(engine=vasp).make("LaFeO3"), tmp_path)
    steps = ["prerelax", "relax", "relax2", "static", "formation energy"]
    names = [job["name"] for job in jobs if job["name"] not in ("next stage", "store_inputs")]
    assert names == ["build supercell", *(f"{s} LaFeO3" for s in steps), "perovflow relax"]
    (static,) = (job["output"]["task_document"] for job in jobs if job["name"] == "static LaFeO3")
    assert static["@class"] == "TaskDoc" and static["output"]["energy"] == output.energy
    assert output.e_form == pytest.approx(perovflow.relax("LaFeO3", vasp).e_form[0])


def test_vacancies_fan_out_and_agree_with_the_command(tmp_path):
    engine = {"model": "toy-own"}
    output, jobs = ran(perovflow.VacancyMaker(engine=engine).make("La0.5Sr0.5FeO3"), tmp_path)
    row = perovflow.vacancy("La0.5Sr0.5FeO3", engine).iloc[0]
    assert (output.e_vac, output.delta) == pytest.approx((row.e_vac, row.delta))
    relaxations = [job["name"] for job in jobs if job["name"].startswith("relax ")]
    assert len(relaxations) > 4 and "relax O" in relaxations


def test_orderings_and_verification_fan_out_to_dft(tmp_path, vasp):
    maker = perovflow.GroundStateMaker(engine=vasp | {"prerelax": True}, top=2)
    lowest, jobs = ran(maker.make("CaTiO3"), tmp_path)
    assert lowest.engine.startswith("vasp") and sum("static" in j["name"] for j in jobs) == 2
    judged, jobs = ran(perovflow.VerificationMaker(engine=TOY).make("LaAlO3"), tmp_path)
    assert judged.verdict != "confirmed" and any("search" in job["name"] for job in jobs)


def test_any_property_has_a_flow(tmp_path):
    asked = "e_above_hull,bulk_modulus"
    output, _ = ran(perovflow.PropertyMaker(properties=asked).make("SrTiO3"), tmp_path)
    row = perovflow.compute("SrTiO3", asked, workers=1).iloc[0]
    assert output["bulk_modulus"] == pytest.approx(row.bulk_modulus, rel=0.01)
    assert output["e_above_hull"] == pytest.approx(row.e_above_hull, abs=1e-4)


def test_the_same_flows_run_under_fireworks(tmp_path, vasp, mongo, mongo_store):
    from fireworks import LaunchPad
    from fireworks.core.rocket_launcher import rapidfire
    from jobflow.managers.fireworks import flow_to_workflow

    user = f"tester:{quote_plus(PASSWORD)}"
    uri = f"mongodb://{user}@127.0.0.1:{mongo.port}/{mongo_store['database']}?authSource=admin"
    login = {"port": mongo.port, "username": "tester", "password": PASSWORD, "auth_source": "admin"}
    outputs, large = (MongoStore(mongo_store["database"], n, "127.0.0.1", **login) for n in "ab")
    store = JobStore(outputs, {"data": large})
    first = perovflow.RelaxMaker(engine=vasp).make("LaAlO3")
    second = perovflow.VacancyMaker(engine=TOY, sites=1).make(first.output.structure)
    pad = LaunchPad(uri, name=mongo_store["database"], uri_mode=True, strm_lvl="ERROR")
    pad.reset("", require_password=False)
    pad.add_wf(flow_to_workflow(Flow([first, second]), store))
    with contextlib.chdir(tmp_path):
        rapidfire(pad, strm_lvl="ERROR")
    assert pad.get_wf_by_fw_id(1).state == "COMPLETED"
    store.connect()
    direct = perovflow.vacancy("LaAlO3", TOY, sites=1).e_vac[0]
    assert store.get_output(second.uuid)["e_vac"] == pytest.approx(direct)
    assert (
        store.query_one({"name": "static LaAlO3"})["output"]["task_document"]["state"]
        == "successful"
    )
