"""Talks to Slurm and PBS.

qtoolkit's and FireWorks' readers of their answers leave out why a job waits, where it was
submitted from and which cluster has it, and all three are needed here.

A job's id is the scheduler's, followed by `;NAME` if the job is on another cluster or PBS server.
"""

import getpass
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from perovflow.errors import PerovflowError
from perovflow.records import Ending

PATIENCE_SECONDS = 120
# Refusals that say nothing about the job: the queue is full or closed, or its server is away.
PASSING = re.compile(
    "MaxSubmit|GrpSubmit|inactive or drain|standby mode|zero bytes|temporarily|"
    "timed out|unable to contact|cannot connect|"
    "would exceed|maximum number of jobs",
    re.I,
)
# Slurm's reasons for a pending job that will never start.
NEVER = re.compile(
    r"PartitionTimeLimit|PartitionConfig|BadConstraints|InvalidQOS|"
    r"launch.failed.requeued.held|JobHoldMaxRequeue|(QOS|Assoc)Max\w*Per(Job|Node)|QOSMin|"
    r"DependencyNever"
)
# Where sbatch's variables are not named after its options.
SBATCH_VARIABLES = {"time": "timelimit", "mem": "mem_per_node"}
# Of a job's own SLURM_ variables, those that say how to reach Slurm.
SLURM_ACCESS = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
# Likewise of PBS_ variables.
PBS_ACCESS = ("PBS_CONF", "PBS_DEFAULT", "PBS_SERVER", "PBS_EXEC", "PBS_HOME")
# On many servers `qstat -f` shows a job's variables to every user.
SECRET = re.compile("PASSW|SECRET|TOKEN|API_?KEY", re.I)
JUST_ENDED = re.compile("Unknown Job Id|Job has finished")
IDS_AT_ONCE = 500
# Marks in squeue's answer that no name or folder is likely to have, as it may a bar or a line end.
NEXT_JOB, NEXT_FIELD = "<job>", "<field>"
SLURM_ENDINGS: dict[str, Ending] = {
    "TIMEOUT": "out_of_time",
    "DEADLINE": "out_of_time",
    "CANCELLED": "cancelled",
}
SLURM_ENDED = {
    *SLURM_ENDINGS,
    "COMPLETED",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "BOOT_FAIL",
    "PREEMPTED",
}


class QueueError(PerovflowError):
    """Has the scheduler's own words."""

    @property
    def passing(self) -> bool:
        return bool(PASSING.search(str(self)))


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    folder: str = ""  # where it was submitted from
    ending: Ending | None = None  # None while it is pending or running
    said: str = ""
    stuck: bool = False


def _call(
    command: list[str],
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    harmless: re.Pattern[str] | None = None,
) -> str:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=PATIENCE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise QueueError(f"{command[0]} timed out") from None
    complaints = done.stderr.strip().splitlines() or [""]
    if done.returncode and not (harmless and all(map(harmless.search, complaints))):
        raise QueueError(" ".join((done.stderr or done.stdout).split()) or f"{command[0]} failed")
    return done.stdout


class Queue(Protocol):
    def submit(self, script: Path, environment: Mapping[str, str]) -> str: ...

    def test(self, script: Path, environment: Mapping[str, str]) -> None: ...

    def jobs(self, cluster: str = "") -> list[Job]:
        """The user's jobs, with the ended ones that the scheduler still knows."""

    def cancel(self, ids: list[str]) -> None: ...


def _unfiltered(command: list[str]) -> str:
    """Without SQUEUE_PARTITION, SCANCEL_STATE and their like, which would pass over some jobs."""
    prefix = f"{command[0].upper()}_"
    kept = {name: value for name, value in os.environ.items() if not name.startswith(prefix)}
    return _call(command, environment=kept)


def _on(cluster: str, number: str) -> str:
    return f"{number};{cluster}" if cluster else number


def _outside_job(
    environment: Mapping[str, str], own: tuple[str, ...], access: tuple[str, ...]
) -> dict[str, str]:
    """For a driver that is a job itself, whose memory and CPU binding VASP would take over."""
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(own) or name.startswith(access)
    }


def _file_pattern(path: Path) -> str:
    """Slurm reads `%j` and its like even in the folder's part of a path, unless the path has a
    backslash. Then it reads none, but takes every other backslash away."""
    text = str(path)
    return text.replace("\\", "\\\\") if "\\" in text else text.replace("%", "%%")


def _sbatch(option: str, script: Path, environment: Mapping[str, str]) -> str:
    # SBATCH_TIMELIMIT and its like would override the script.
    directives = re.findall(r"^#SBATCH\s+--([\w-]+)", script.read_text(encoding="utf-8"), re.M)
    dropped = {
        f"SBATCH_{SBATCH_VARIABLES.get(name, name).upper().replace('-', '_')}"
        for name in [*directives, "time", "wait"]
    }
    if "SLURM_JOB_ID" in environment:
        environment = _outside_job(environment, ("SLURM_", "SRUN_"), SLURM_ACCESS)
    kept = {name: value for name, value in environment.items() if name not in dropped}
    stem = _file_pattern(script.with_name(script.parent.name))
    # A requeued job would wait for its turn only to find its launches claimed.
    options = [option, "--no-requeue", f"--output={stem}.out", f"--error={stem}.error"]
    return _call(["sbatch", *options, script.name], script.parent, kept)


def _never_starts(reason: str, partitions: str, account: str, qos: str) -> bool:
    if reason == "InvalidAccount":
        # Without accounting, Slurm 23.11 and 24.05 say so of jobs that they go on to start.
        return "(null)" not in (account, qos)
    # Of several partitions, the reason is that of whichever was tried last.
    return bool(NEVER.search(reason)) and not ("," in partitions and reason.startswith("Partition"))


class Slurm:
    def submit(self, script: Path, environment: Mapping[str, str]) -> str:
        return _sbatch("--parsable", script, environment).strip().rpartition("\n")[2]

    def test(self, script: Path, environment: Mapping[str, str]) -> None:
        _sbatch("--test-only", script, environment)

    def jobs(self, cluster: str = "") -> list[Job]:
        fields = "".join(f"%{letter}{NEXT_FIELD}" for letter in "iTrPaqZj")
        command = ["squeue", "--all", "--noheader", "--states=all", f"--user={getpass.getuser()}"]
        command += [f"--format={NEXT_JOB}{fields}", *[f"--clusters={cluster}"] * bool(cluster)]
        found = []
        for entry in _unfiltered(command).split(NEXT_JOB)[1:]:
            number, state, reason, *where, folder, name, _ = entry.split(NEXT_FIELD)
            ending = SLURM_ENDINGS.get(state, "crashed") if state in SLURM_ENDED else None
            said = f"Slurm job {number}: {state}" + f" ({reason})" * (reason != "None")
            stuck = state == "PENDING" and _never_starts(reason, *where)
            found.append(Job(_on(cluster, number), name, folder, ending, said, stuck))
        return found

    def cancel(self, ids: list[str]) -> None:
        places = [each.partition(";")[::2] for each in ids]
        for cluster in {cluster for _, cluster in places}:
            numbers = [number for number, where in places if where == cluster]
            _unfiltered(["scancel", *[f"--clusters={cluster}"] * bool(cluster), *numbers])


def _pbs_job(block: str, server: str) -> Job:
    unwrapped = block.replace("\n\t", "")
    number, fields = block.split()[0], dict(re.findall(r"^ +(\S+) = (.*)$", unwrapped, re.M))
    state, comment = fields.get("job_state", ""), fields.get("comment", "")
    return Job(
        _on(server, number),
        name=fields.get("Job_Name", ""),
        folder=os.path.dirname(fields.get("Error_Path", "").partition(":")[2]),
        ending="crashed" if state in ("C", "F") else None,
        said=f"PBS job {number}: state {state} {comment}".strip(),
        stuck=state in ("Q", "H")
        and bool(re.search("can never run|too many failed", comment, re.I)),
    )


class Pbs:
    """PBS Professional, OpenPBS and Torque."""

    def submit(self, script: Path, environment: Mapping[str, str]) -> str:
        if "PBS_JOBID" in environment:
            environment = _outside_job(environment, ("PBS_", "NCPUS", "TMPDIR"), PBS_ACCESS)
        kept = {name: value for name, value in environment.items() if not SECRET.search(name)}
        number = _call(["qsub", script.name], script.parent, kept).strip().rpartition("\n")[2]
        server = re.search(r"^#PBS\s+-q\s*\S*@(\S+)", script.read_text(encoding="utf-8"), re.M)
        return _on(server[1] if server else "", number)

    def test(self, script: Path, environment: Mapping[str, str]) -> None:
        """PBS has no trial submission."""

    def jobs(self, cluster: str = "") -> list[Job]:
        """By their ids, since `qstat -f` gives every user's jobs, and with `-u` only a table."""
        command = ["qselect", "-u", getpass.getuser(), *["-q", f"@{cluster}"] * bool(cluster)]
        numbers = [each.partition("@")[0] for each in _call(command).split()]
        ids, found = [_on(cluster, number).replace(";", "@") for number in numbers], list[Job]()
        for first in range(0, len(ids), IDS_AT_ONCE):
            said = _call(["qstat", "-f", *ids[first : first + IDS_AT_ONCE]], harmless=JUST_ENDED)
            found += [_pbs_job(b, cluster) for b in re.split("^Job Id: *", said, flags=re.M)[1:]]
        return found

    def cancel(self, ids: list[str]) -> None:
        if ids:
            _call(["qdel", *(each.replace(";", "@") for each in ids)], harmless=JUST_ENDED)


QUEUES: dict[str, Queue] = {"slurm": Slurm(), "pbs": Pbs()}
