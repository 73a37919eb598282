"""Campaigns on real Slurm: by itself, and through FireWorks and real MongoDB with a password."""

import gzip
import re

import bson
import pytest
from helpers import command, finished_steps, toy_campaign, until, write_yaml
from services import PASSWORD, job_folders, only, queued, replace_programs, slurm_says

import perovflow
from perovflow import InputError, PerovflowError


def scripts(folder):
    return [(job / "FW_submit.script").read_text() for job in job_folders(folder)]


@only("fireworks")
def test_a_campaign_with_the_potential_leaves_no_password_anywhere(tmp_path, site, mongo, slurm):
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(engine="potential", budget=20))
    site["executor"]["pre_rocket"] = "env > environment.txt"
    done = command("run", file, "--site", write_yaml(tmp_path / "site.yaml", site))
    assert done.returncode == 0, done.stderr
    table = perovflow.export(tmp_path, tmp_path / "all.csv")
    assert table.state.tolist() == ["done"] * 20 and table.e_form.between(-3.2, -1.5).all()
    assert len(scripts(tmp_path)) < 12
    assert perovflow.status(tmp_path).core_hours == pytest.approx(table.core_hours.sum())

    listed = command("lpad", tmp_path, "get_wflows", "-s", "COMPLETED", "-d", "count")
    assert listed.stdout.split()[-1] == "20"
    said = [
        done,
        listed,
        command("status", tmp_path, "--json"),
        command("show", tmp_path, table.id[0], "--json"),
    ]
    texts = [(each.stdout + each.stderr).encode() for each in said]
    files = [f for root in (tmp_path, slurm) for f in root.rglob("*") if f.is_file()]
    assert any(f.name == "FW.json" for f in files) and any(
        f.name == "environment.txt" for f in files
    )
    with mongo.client() as client:
        database = client[site["store"]["database"]]
        docs = [
            bson.encode(doc)
            for name in database.list_collection_names()
            for doc in database[name].find()
        ]
        assert database.jobs.count_documents({}) == 20
    assert not any(
        PASSWORD[:9].encode() in text for text in texts + docs + [f.read_bytes() for f in files]
    )


@only("fireworks")
def test_a_campaign_with_the_vasp_stand_in_and_resources_by_step_and_size(
    tmp_path, site, vasp, monkeypatch
):
    monkeypatch.setenv("STANDIN_FAULTS", '{"Mn": "zbrent"}')
    site["executor"]["resources"] = [
        {"cores": 2, "pack": 10, "walltime": "30 min"},
        {"min_atoms": 40, "cores": 4},
        {"step": "static", "walltime": "00:20:00"},
    ]
    site["vasp"] = {
        "command": vasp["command"],
        "potcar_dir": vasp["potcar_dir"],
        "incar": {"NCORE": 2},
    }
    sites = {
        "A": {"dopants": "Sr", "fractions": [0, 0.125, 0.25, 0.5, 1]},
        "B": {"dopants": "Mn", "fractions": [0, 0.25, 0.5, 1]},
    }
    campaign = toy_campaign(
        sites=sites, engine={"name": "vasp", "prerelax": vasp["prerelax"]}, budget=20
    )
    table = perovflow.run(campaign, tmp_path, site=site)
    assert len(table) == 20 and set(table.engine) == {"vasp:MP-GGA/GGA+U"}
    assert "zbrent" in str(shown := perovflow.show(tmp_path, "LaMnO3"))
    assert b"NCORE = 2" in gzip.decompress((shown.folder / "1-static/INCAR.gz").read_bytes())
    asked = {
        (re.search("--ntasks=(.*)", s)[1], re.search("--time=(.*)", s)[1])
        for s in scripts(tmp_path)
    }
    assert asked == {("1", "01:00:00")} | {(n, t) for n in "24" for t in ("00:30:00", "00:20:00")}


def test_cron_steps_keep_to_the_cap_and_complete_the_campaign(tmp_path, site):
    site["executor"] |= {"resources": []}

    def step():
        table = perovflow.run(toy_campaign(budget=5), tmp_path, once=True, site=site)
        assert len(slurm_says("squeue", "-h", "-t", "PD,R", "-o", "%i")) <= 2
        return len(table) == 5

    until(step)
    assert len(scripts(tmp_path)) == len(finished_steps(tmp_path)) == 5


def test_cancel_empties_the_queue_of_this_campaigns_jobs_only(tmp_path, site, monkeypatch):
    monkeypatch.setenv("TOY_HANG", "O")
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder in (ours, theirs):
        perovflow.run(toy_campaign(budget=10), folder, once=True, site=site)
    until(lambda: list(ours.glob("runs/*/*/*")))
    with pytest.raises(InputError, match="jobs in a queue"):
        perovflow.run(toy_campaign(budget=10, store=site["store"]), ours)
    assert perovflow.cancel(ours) == 10
    assert set(slurm_says("squeue", "-h", "-o", "%j")) == {f.name for f in job_folders(theirs)}
    assert perovflow.cancel(theirs) == 10 and slurm_says("squeue", "-h") == []
    monkeypatch.delenv("TOY_HANG")
    assert len(perovflow.run(toy_campaign(budget=10), ours, site=site)) == 10


def test_a_bad_partition_gives_the_schedulers_own_message(tmp_path, site):
    bad = site | {"executor": site["executor"] | {"options": {"queue": "nowhere"}}}
    for start in (
        perovflow.check,
        lambda campaign, site: perovflow.run(campaign, tmp_path, site=site),
    ):
        with pytest.raises(InputError, match="invalid partition specified: nowhere"):
            start(toy_campaign(), site=bad)
    assert list(tmp_path.iterdir()) == []
    perovflow.run(toy_campaign(budget=1), tmp_path, site=site)
    perovflow.run(toy_campaign(budget=2), tmp_path, site=bad)
    refused = perovflow.show(tmp_path, perovflow.export(tmp_path).id[1]).calculation
    assert "invalid partition specified: nowhere" in refused.cause
    assert [attempt.ending for attempt in refused.attempts] == ["refused"] * 4
    assert (
        perovflow.retry(tmp_path) == 1
        and len(perovflow.run(toy_campaign(budget=2), tmp_path, site=site)) == 2
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pre_rocket": "echo no such module >&2; exit 1"}, "before it began.*no such module"),
        ({"options": {"queue": "short"}}, "can never start.*Partition(TimeLimit|Config)"),
        ({"pre_rocket": "unset PYTHONPATH"}, "unknown model 'toy'"),
    ],
)
def test_a_job_that_cannot_run_is_recorded_with_its_cause(
    tmp_path, site, changes, cause, monkeypatch
):
    monkeypatch.setattr("perovflow.campaign.plan.Plan.try_out", lambda plan: None)
    site["executor"] |= changes | {"max_attempts": 2}
    with pytest.raises(PerovflowError, match=cause):
        perovflow.run(toy_campaign(budget=2), tmp_path, site=site)
    assert until(lambda: slurm_says("squeue", "-h") == [])


@only("slurm")
def test_check_finds_vasp_as_a_job_would(tmp_path, site, vasp):
    campaign, folder = (
        toy_campaign(engine=vasp | {"command": "vasp_std"}),
        vasp["command"].rpartition("/")[0],
    )
    with pytest.raises(InputError, match="vasp_std is not found"):
        perovflow.check(campaign, site)
    site["executor"]["pre_rocket"] = f"PATH=$PATH:{folder}"
    assert "slurm executor, sqlite store" in str(perovflow.check(campaign, site))
    site["executor"]["pre_rocket"] = f"export VASP_HOME={folder}"
    perovflow.check(toy_campaign(engine=vasp | {"command": "env $VASP_HOME/vasp_std"}), site)


@only("fireworks")
def test_another_executor_does_not_take_over_queued_jobs(tmp_path, site, monkeypatch):
    monkeypatch.setenv("TOY_HANG", "O")
    perovflow.run(toy_campaign(budget=1), tmp_path, once=True, site=site)
    other = site | {"executor": site["executor"] | {"type": "slurm"}}
    with pytest.raises(InputError, match="jobs in a queue"):
        perovflow.run(toy_campaign(budget=1), tmp_path, once=True, site=other)
    assert perovflow.cancel(tmp_path) == 1
    monkeypatch.delenv("TOY_HANG")
    assert len(perovflow.run(toy_campaign(budget=1), tmp_path, site=other)) == 1


@only("slurm")
@pytest.mark.parametrize("name", ["50%j and 5%%", 'a\\b %j|"c"\n$d'])
def test_a_folder_may_have_any_name(tmp_path, site, name, monkeypatch):
    monkeypatch.setenv("TOY_SECONDS", "0.3")
    site["executor"]["pre_rocket"] = "echo here >&2"
    table = perovflow.run(toy_campaign(budget=1), folder := tmp_path / name, site=site)
    assert len(perovflow.show(folder, table.id[0]).calculation.attempts) == 1
    (job,) = job_folders(folder)
    assert "here" in (job / f"{job.name}.error").read_text()


@only("slurm")
@pytest.mark.parametrize(("accounting", "kept"), [("", True), ("; s/(null)/mine/g", False)])
def test_an_invalid_account_is_believed_only_where_there_are_accounts(
    tmp_path, site, monkeypatch, accounting, kept
):
    site["executor"] |= {"options": {"begin": "now+600", "account": "mine"}, "max_attempts": 1}
    squeue = f'$real "$@" | sed -E "s/BeginTime|None/InvalidAccount/" | sed "{accounting}"'
    replace_programs(monkeypatch, tmp_path / "bin", squeue=squeue)
    for _ in range(2):
        perovflow.run(toy_campaign(budget=1), tmp_path, once=True, site=site)
    (row,) = perovflow.export(tmp_path).itertuples()
    assert (row.state, len(queued())) == (("running", 1) if kept else ("failed", 0))
    assert kept or "InvalidAccount" in row.cause


@only("slurm")
def test_jobs_on_another_cluster_are_followed_and_cancelled_there(tmp_path, site, monkeypatch):
    """Real Slurm plays the other cluster, which would take an accounting database to set up."""
    there = '[[ "$*" = *--clusters=far* ]] || exit 0; '
    there += 'for a; do [[ $a = --clusters=* ]] || b+=("$a"); done'
    monkeypatch.setenv("TOY_HANG", "O")
    with monkeypatch.context() as patch:
        replace_programs(
            patch,
            tmp_path / "bin",
            sbatch='echo Welcome; echo "$($real "$@");far"',
            squeue=f'{there}; echo "CLUSTER: far"; $real "${{b[@]}}"',
            scancel=f'{there}; $real "${{b[@]}}"',
        )
        for _ in range(3):
            perovflow.run(toy_campaign(budget=1), tmp_path, once=True, site=site)
        assert len(job_folders(tmp_path)) == 1 and perovflow.cancel(tmp_path) == 1
    assert queued() == []


@only("slurm")
def test_cron_steps_reach_a_verdict_by_another_engine(tmp_path, site, vasp):
    """The phases, the search and the DFT all go through the queue, each with its own resources."""
    campaign = toy_campaign(
        host="LaAlO3", sites={}, objective="e_above_hull", verify={"engine": vasp}
    )

    def verdict():
        return "".join(perovflow.run(campaign, tmp_path, once=True, site=site).verdict)

    assert until(verdict, seconds=400) in ("metastable", "unstable", "inconclusive")
    table = perovflow.export(tmp_path)
    assert set(table.state) == {"done"} and "incomplete" in " ".join(
        perovflow.status(tmp_path).verdicts[0]["evidence"]
    )
    assert {("phase", "potential"), ("phase", "dft"), ("verification", "dft")} < set(
        zip(table.kind, table.origin, strict=True)
    )
