"""Job scripts, what a job asks for, and PBS's commands against their mock."""

import os
import re
import subprocess
from contextlib import closing

import pytest
from helpers import ROOT, toy_campaign, until
from hypothesis import given
from hypothesis import strategies as st
from services import job_folders, only, queued, replace_programs

import perovflow
from perovflow import InputError
from perovflow.campaign.file.loading import load_campaign
from perovflow.chemistry.formulas import parse_formula
from perovflow.engines.choice import load_engine
from perovflow.execution.choice import AnyExecutor
from perovflow.execution.cluster.queues import Pbs, QueueError
from perovflow.execution.cluster.scripts import job_script, template_problems
from perovflow.execution.cluster.trial import trial_problems
from perovflow.execution.programs import missing_programs
from perovflow.records import Attempt
from perovflow.settings import validated
from perovflow.stores.database import Database
from perovflow.structures.cell import Cell
from perovflow.workflows.attempts import task_of
from perovflow.workflows.study import Study

LARGE = {"nodes": 2, "cores": 64, "walltime": "8 h"}


def script(executor, step="relax", folder=ROOT / "job"):
    settings = validated(AnyExecutor, executor)
    assert template_problems(settings) == []
    return job_script(settings, settings.request(step, 20, parallel=True), 1, folder)


def directives(executor, step="relax"):
    return set(re.findall(r"^#(?:SBATCH|PBS)\s+(.*)", script(executor, step), re.M))


@pytest.mark.parametrize("kind", ["slurm", "fireworks"])
def test_both_executors_take_the_same_options(kind):
    options = {"queue": "a", "account": "b", "gpus_per_task": 1, "gpu-bind": "none", "mem": "8G"}
    assert directives({"type": kind, "options": options, "resources": LARGE}) >= {
        *("--partition=a", "--account=b", "--gpus-per-task=1", "--gpu-bind=none", "--mem=8G"),
        *("--nodes=2", "--ntasks=64", "--time=08:00:00", "--job-name=job"),
    }


@only("slurm")
def test_any_option_of_sbatch_is_passed_and_sbatch_judges_it(site):
    options = {"exclusive": True, "contiguous": False, "comment": "my run", "partition": "debug"}
    site["executor"]["options"] = options
    assert {"--exclusive", "--comment='my run'"} < directives(site["executor"])
    assert "contiguous" not in script(site["executor"])
    perovflow.check(toy_campaign(), site)
    site["executor"]["options"] = {"acount": "a"}
    with pytest.raises(InputError, match="unrecognized option '--acount=a'"):
        perovflow.check(toy_campaign(), site)


def test_pbs_has_memory_and_gpus_in_its_chunks():
    options = {"mem": "90gb", "ngpus": 4, "chunk": "gpu_type=A100:arch=x", "project": "p"}
    executor = {"type": "pbs", "options": options | {"storage": "scratch/p"}, "resources": LARGE}
    assert directives(executor) == {
        "-l select=2:ncpus=32:mpiprocs=32:mem=90gb:ngpus=4:gpu_type=A100:arch=x",
        *("-l place=scatter", "-l walltime=08:00:00", "-l storage=scratch/p", "-P p"),
        *("-V", "-r n", "-N job", "-o job.out", "-e job.error"),
    }
    assert "-l select=1:ncpus=1:mpiprocs=1:mem=90gb:arch=x" in directives(executor, "prerelax")


def test_torque_has_a_template():
    torque = {"type": "pbs", "template": ROOT / "config" / "torque.template", "resources": LARGE}
    assert {"-l nodes=2:ppn=32", "-V"} < directives(torque)


@pytest.mark.parametrize(
    ("executor", "cause"),
    [
        ({"type": "slurm", "queue": "compute"}, "options: {queue: compute}"),
        ({"type": "slurm", "options": {"time": "4:00:00"}}, "perovflow sets 'time'"),
        ({"type": "slurm", "options": {"a\nrm x": 1}}, "is no option's name"),
        ({"type": "pbs", "options": {"select": 2}}, "perovflow sets 'select'"),
        ({"type": "slrum"}, "Did you mean 'slurm'"),
    ],
)
def test_bad_settings_name_their_cause(executor, cause):
    with pytest.raises(InputError, match=cause):
        raise InputError(template_problems(validated(AnyExecutor, executor)))


@pytest.mark.parametrize("kind", ["slurm", "fireworks"])
def test_the_potential_gets_a_gpu_only_if_it_is_asked_for(kind):
    gpus = {"gres": "gpu:a100:4,tmp:9G", "gpus": 4, "gpus_per_node": 4, "gpu-bind": "none"}
    executor = {"type": kind, "options": gpus}
    for step in ("prerelax", "search"):
        assert "gpu" not in (text := script(executor, step).replace(str(ROOT), ""))
        assert "--gres=tmp:9G" in text and "PEROVFLOW_DEVICE=cpu" in text
    assert "--gpus=4" in directives(executor) & directives(executor | {"device": "gpu"}, "prerelax")
    own = script(executor | {"resources": {"step": "prerelax", "options": {"gpus": 1}}}, "prerelax")
    assert "--gpus=1" in own and "PEROVFLOW_DEVICE=auto" in own


@only("slurm")
def test_a_partition_that_insists_on_gpus_gets_a_remedy(site, vasp, tmp_path, monkeypatch):
    monkeypatch.setenv("SBATCH_GRES", "gpu:1")
    insists = '[ "$SBATCH_GRES" ] || { echo QOSMinGRES >&2; exit 1; }'
    replace_programs(monkeypatch, tmp_path, sbatch=insists)
    with pytest.raises(InputError, match=r"QOSMinGRES.*step: prerelax"):
        perovflow.check(toy_campaign(engine=vasp), site)
    site["executor"]["device"] = "cuda"
    perovflow.check(toy_campaign(engine=vasp), site)


def test_a_shortlist_is_packed_like_pre_relaxations_and_leaves_the_queue_to_dft(
    tmp_path, site, vasp
):
    site["executor"] |= {
        "max_queued": 4,
        "options": {"mem": "1M"},
        "pre_rocket": "sleep 100",
        "resources": [{"cores": 4}, {"step": "prerelax", "pack": 2, "walltime": "7 min"}],
    }
    campaign = load_campaign(toy_campaign(engine=vasp | {"prerelax": False}), site)

    def tasks(engine, formulas):
        new, attempts = Study(engine), [Attempt(submitted="", executor="")]
        wanted = (new.of_formula("candidate", parse_formula(f), Cell()) for f in formulas)
        return [
            task_of(each.updated(attempts=attempts, campaign=database.key), tmp_path)
            for each in wanted
        ]

    def asked():
        texts = ((job / "FW_submit.script").read_text() for job in job_folders(tmp_path))
        return sorted(re.search("--time=(.*)", text)[1] for text in texts)

    formulas = [f"{a}FeO3" for a in ("La", "Pr", "Nd", "Sm", "Gd", "Y", "Sr", "Ca")]
    with (
        Database.create(tmp_path, campaign.store) as database,
        closing(campaign.executor.open(database, campaign.engine)) as executor,
    ):
        assert (executor.slots, executor.potential_slots) == (4, 2)
        executor.submit(shortlist := tasks(load_engine({"model": "toy"}), formulas))
        for _ in range(2):
            executor.advance(shortlist)
        assert asked() == ["00:07:00"] and len(list(job_folders(tmp_path)[0].glob("[0-9]*"))) == 2
        executor.submit(dft := tasks(campaign.engine, formulas[:4]))
        executor.advance(shortlist + dft)
        assert asked() == ["00:07:00", *["12:00:00"] * 3] and len(queued()) == 4
        executor.cancel(shortlist + dft)


def test_pbs_is_asked_about_our_jobs_only_and_shown_no_secret(tmp_path, pbs, monkeypatch):
    monkeypatch.setenv("MP_API_KEY", "hunter2")
    executor = {"type": "pbs", "poll_seconds": 0.3, "pre_rocket": "env > environment.txt"}
    table = perovflow.run(toy_campaign(budget=2, executor=executor), tmp_path)
    assert len(table) == 2 and len(job_folders(tmp_path)) == 2
    calls = (pbs / "calls").read_text().splitlines()
    asked = [call.split()[2:] for call in calls if call.startswith("qstat")]
    assert asked and all(ids and "1.server" not in ids for ids in asked)
    assert "PYTHONPATH" in (seen := (pbs / "environment.txt").read_text()) and "hunter2" not in seen


def test_a_job_on_another_pbs_server_is_followed_although_renamed(tmp_path, pbs, monkeypatch):
    monkeypatch.setenv("TOY_HANG", "O")
    campaign = toy_campaign(budget=1, executor={"type": "pbs", "options": {"queue": "q@far"}})
    perovflow.run(campaign, tmp_path, once=True)
    (job,) = pbs.glob("*.far.job")
    job.write_text(re.sub('Job_Name": "[^"]*', 'Job_Name": "mine', job.read_text()))
    perovflow.run(campaign, tmp_path, once=True)
    assert len(job_folders(tmp_path)) == 1 and len(Pbs().jobs("far")) == 1
    assert perovflow.cancel(tmp_path) == 1 and until(lambda: Pbs().jobs("far") == [])


def test_a_job_that_ends_between_qselect_and_qstat_is_no_fault(tmp_path, monkeypatch):
    held = "Job Id: 7.s\n    job_state = H\n    comment = job held, too many f\n\tailed attempts\n"
    ended = "qstat: 8.s Job has finished, use -x or -H to obtain historical job information"
    qstat = f'echo "{held}"; echo "{ended}$MORE" >&2; exit 35'
    replace_programs(monkeypatch, tmp_path, qselect="echo 7.s 8.s", qstat=qstat)
    assert [(job.id, job.stuck) for job in Pbs().jobs()] == [("7.s", True)]
    monkeypatch.setenv("MORE", "\nqstat: cannot connect to server")
    with pytest.raises(QueueError, match="cannot connect"):
        Pbs().jobs()


@pytest.fixture
def program(tmp_path):
    (file := tmp_path / "my vasp" / "vasp_std").parent.mkdir()
    file.touch(mode=0o755)
    return file


def after(pre_rocket, *words):
    settings = validated(AnyExecutor, {"type": "pbs", "pre_rocket": pre_rocket})
    return " ".join(trial_problems(settings, [], list(words)))


def test_variables_are_those_of_the_jobs_shell_after_pre_rocket(program):
    setting, word = f"VASP_HOME='{program.parent}'", "$VASP_HOME/vasp_std"
    assert after(f"echo Welcome; export {setting}", word, "${VASP_HOME}/vasp_std") == ""
    assert "no variable VASP_HOME is exported" in after(setting, word)
    assert "is not found at /old/vasp_std" in after("export VASP_HOME=/old", word)
    assert "no such module" in after("echo no such module >&2; exit 1", word)
    assert "vasp_std is not found" in after("vasp_std() { :; }", "vasp_std")


def test_a_programs_name_is_never_run(tmp_path):
    words = [f"$(touch {tmp_path}/a)", f"`touch {tmp_path}/b`", f"x'; touch {tmp_path}/c; '"]
    assert "is not found" in after("", *words) and list(tmp_path.iterdir()) == []


def test_locally_variables_are_those_of_the_environment(program, monkeypatch):
    monkeypatch.setenv("VASP_HOME", str(program.parent))
    monkeypatch.setenv("LAUNCHER", "env -i")
    assert missing_programs(["$VASP_HOME/vasp_std", "$LAUNCHER"]) == []
    assert len(missing_programs(["$VASP_HOME/vasp_gam", "env -i"])) == 2


@given(st.text(st.sampled_from("ab %j$'\"`\\;|&*?~#(){}\n"), min_size=1))
def test_a_job_is_given_its_folder_as_it_is_named(name):
    text = script({"type": "pbs", "pre_rocket": "set -e"}, folder=(folder := ROOT / name / "job"))
    echo = re.sub(r"^\S+ -P -m \S+", "printf '%s\\\\0'", text, count=1, flags=re.M)
    said = subprocess.run(["bash", "-c", echo], capture_output=True, check=True).stdout
    assert os.fsdecode(said).split("\0")[0] == str(folder)
