"""Job scripts, from FireWorks' queue adapters."""

import math
import re
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

from fireworks.user_objects.queue_adapters.common_adapter import CommonAdapter

from perovflow.engines.base import DEADLINE
from perovflow.errors import did_you_mean
from perovflow.execution.cluster.queues import QUEUES, QueueError
from perovflow.execution.cluster.settings import Cluster, Request, clock

SCRIPT = "FW_submit.script"
OURS = {
    "job_name",
    "launch_dir",
    "rocket_launch",
    "pre_rocket",
    "walltime",
    "nodes",
    "nnodes",
    "ntasks",
    "ppnode",
}
NEEDED = ("job_name", "rocket_launch", "pre_rocket", "walltime")


def adapter(settings: Cluster, **keys: object) -> CommonAdapter:
    template = str(settings.template) if settings.template else None
    return CommonAdapter(settings.queue.upper(), template_file=template, **keys)


def job_script(settings: Cluster, request: Request, count: int, folder: Path) -> str:
    """For an allocation of `count` launches in `folder`, whose name is the job's."""
    nodes = request.nodes if request.parallel else 1
    per_node = math.ceil(request.cores / request.nodes)
    lanes = 1 if request.parallel else min(count, per_node)
    cores = request.cores if request.parallel else lanes
    sizes = {
        "slurm": {"nodes": nodes, "ntasks": cores}
        if request.parallel
        else {"nodes": 1, "ntasks": 1, "cpus_per_task": lanes},
        "pbs": {"nnodes": nodes, "ppnode": math.ceil(cores / nodes)},
    }
    runner = [
        sys.executable,
        "-P",
        "-m",
        "perovflow.execution.cluster.allocation",
        folder,
        lanes,
        cores // lanes,
    ]
    keys = (
        dict(request.options)
        | sizes[settings.queue]
        | {
            "walltime": clock(request.walltime),
            "job_name": folder.name,
            "pre_rocket": f"export {DEADLINE}=$(($(date +%s) + {request.walltime}))\nPRE_ROCKET",
            "rocket_launch": "ROCKET_LAUNCH",
        }
    )
    with warnings.catch_warnings(action="ignore"):
        text = adapter(settings, **keys).get_script_str("/")
    # Put in afterwards: the adapter quotes no path, and drops any line that has $$ in it.
    filled = {"PRE_ROCKET": settings.pre_rocket, "ROCKET_LAUNCH": shlex.join(map(str, runner))}
    return re.sub("PRE_ROCKET|ROCKET_LAUNCH", lambda found: filled[found[0]], text)


def template_problems(settings: Cluster) -> list[str]:
    """FireWorks would leave out a key that its template lacks, with no more than a warning."""
    file = Path(adapter(settings).template_file)
    if not file.is_file():
        return [f"There is no queue template {file}."]
    known = set(re.findall(r"\$\$\{([\w-]+)\}", file.read_text(encoding="utf-8")))
    given = {*settings.options, *(key for entry in settings.resources for key in entry.options)}
    problems = [f"The queue template lacks $${{{key}}}." for key in NEEDED if key not in known]
    for key in sorted(given & OURS):
        problems.append(
            f"executor.options: perovflow sets '{key}', from executor.resources and pre_rocket."
        )
    for key in sorted(given - known - OURS):
        hint = did_you_mean("queue" if key == "partition" else key, known - OURS)
        problems.append(f"executor.options: the queue template has no key '{key}'.{hint}")
    return problems


def trial_problems(
    settings: Cluster, requests: Iterable[Request], programs: list[str]
) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="trial") as folder:
        script = Path(folder, SCRIPT)
        for request in requests:
            script.write_text(
                job_script(settings, request, request.pack, script.parent), encoding="utf-8"
            )
            try:
                QUEUES[settings.queue].test(script)
            except QueueError as error:
                return [f"The queue would refuse these jobs: {error}"]
        for program in programs:
            lines = f"{settings.pre_rocket}\ncommand -v {shlex.quote(program)}"
            found = subprocess.run(
                ["bash", "-lc", lines],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
            if found.returncode:
                return [f"{program} is not found after executor.pre_rocket; see engine.command."]
    return []
