import os
import secrets
import shutil
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import mock_pbs
import pytest
import services
from helpers import ROOT, offer_toy, until
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("PEROVFLOW_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public data are not at {folder}; set PEROVFLOW_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def toy_calculators(tmp_path_factory):
    offer_toy(tmp_path_factory.mktemp("plugins"))
    os.environ["PEROVFLOW_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def vasp(tmp_path_factory):
    """Engine settings for the stand-in, with the toy as its pre-relaxation."""
    import standin

    return standin.install(tmp_path_factory.mktemp("vasp")) | {"prerelax": {"model": "toy"}}


def need(programs):
    """CI sets PEROVFLOW_REQUIRE_SERVICES, so that nothing is skipped there unnoticed."""
    if missing := [program for program in programs if not shutil.which(program)]:
        stop = pytest.fail if os.environ.get("PEROVFLOW_REQUIRE_SERVICES") else pytest.skip
        stop(f"{missing[0]} is not installed")


@pytest.fixture(scope="session")
def mongo():
    need(services.MONGO_PROGRAMS)
    with services.mongodb() as server:
        yield server


@pytest.fixture
def mongo_store(mongo):
    """A profile for a database of this test's own."""
    yield mongo.profile(name := f"test{secrets.token_hex(4)}")
    with mongo.client() as client:
        client.drop_database(name)


@pytest.fixture(scope="session")
def slurm():
    need(services.SLURM_PROGRAMS)
    with services.slurm() as folder:
        yield folder


@pytest.fixture
def pbs(tmp_path_factory, monkeypatch):
    """The mock's folder."""
    mock_pbs.install(folder := tmp_path_factory.mktemp("pbs"))
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    yield folder
    mock_pbs.end_all(folder)


@pytest.fixture(params=["slurm", "fireworks"])
def site(request, slurm):
    """Two allocations at a time, of five calculations each, in an empty queue of real Slurm.

    Only FireWorks has a mongod. `services.only` keeps a test to one of the two.
    """
    # A job outlasts its last result by a moment, and so may outlast its test.
    if left := services.slurm_says("squeue", "-h", "-o", "%i"):
        services.slurm_says("scancel", *left)
        until(lambda: not services.slurm_says("squeue", "-h", "-o", "%i"))
    resources = [{"cores": 2, "pack": 5, "walltime": "10 min"}]
    executor = {"type": request.param, "max_queued": 2, "poll_seconds": 0.5, "resources": resources}
    store = request.getfixturevalue("mongo_store") if request.param == "fireworks" else "sqlite"
    return {"store": store, "executor": executor}
