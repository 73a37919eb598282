"""The files in workflows/, config/ and stores/ work as they stand."""

import runpy
import subprocess
import sys

import pytest
from helpers import ROOT, toy_campaign

from perovflow import InputError
from perovflow.campaign.file.loading import load_campaign
from perovflow.campaign.plan import space_of


def files(pattern):
    return pytest.mark.parametrize("file", sorted(ROOT.glob(pattern)), ids=lambda file: file.name)


@files("workflows/*.yaml")
def test_campaigns(file):
    campaign = load_campaign(file)
    assert space_of(campaign).candidates >= campaign.budget.calculations


@files("workflows/*.py")
def test_scripts(file, tmp_path):
    done = subprocess.run(
        [sys.executable, file, tmp_path], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "e_form" in done.stdout, done.stderr


@files("config/*.yaml")
def test_sites(file, tmp_path):
    from perovflow.execution.cluster.scripts import job_script, template_problems

    campaign = load_campaign(ROOT / "workflows" / "vasp_ferrites.yaml", site=file)
    assert campaign.engine.incar["MAGMOM"] == {"Co": 2} and campaign.engine.magnetic_order == "G"
    assert dict(load_campaign(campaign.model_dump(mode="json"))) == dict(campaign)
    if (executor := campaign.executor).type != "local":
        script = job_script(executor, executor.request("relax2", 80, parallel=True), 1, tmp_path)
        wanted = {"slurm": "--ntasks=128", "pbs": "2:ncpus=32", "slurm_potential": "00:30:00"}
        wanted |= {"fireworks": wanted["slurm"]}
        assert template_problems(executor) == [] and wanted[file.stem] in script


@files("stores/*.yaml")
def test_store_profiles(file):
    assert load_campaign(toy_campaign(store=str(file))).store.type == file.stem


def test_the_schemas_are_those_of_the_code():
    for file, text in runpy.run_path(ROOT / "stores/schemas/generate.py")["schemas"]().items():
        assert file.read_text() == text, "run `make schemas`"


@pytest.mark.parametrize(
    ("executor", "cause"),
    [
        ({"resources": {"walltime": 4}}, "could be hours, minutes or seconds"),
        ({"resources": {"walltime": "4:30"}}, "could be hours, minutes or seconds"),
        ({"resources": {"step": "statik"}}, "'relax2' or 'static'"),
        ({"options": {"queue": "a\nrm x"}}, "executor.fireworks.options.queue"),
        ({"options": {"partition": "a"}}, "Did you mean 'queue'"),
        ({"options": {"ntasks": 4}}, "perovflow sets 'ntasks'"),
    ],
)
def test_bad_queue_settings_name_their_cause(executor, cause):
    from perovflow.execution.cluster.scripts import template_problems

    with pytest.raises(InputError, match=cause):
        campaign = load_campaign(
            toy_campaign(store="mongodb", executor={"type": "fireworks", **executor})
        )
        raise InputError(template_problems(campaign.executor))
