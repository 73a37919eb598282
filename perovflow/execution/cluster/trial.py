"""What the scheduler, and a job's shell after `pre_rocket`, would say. Nothing is queued."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from perovflow.execution.cluster.queues import QUEUES, QueueError
from perovflow.execution.cluster.scripts import SCRIPT, job_script, python_command
from perovflow.execution.cluster.settings import Queued, Request


def _shell_problems(pre_rocket: str, programs: list[str], folder: Path) -> list[str]:
    answer = folder / "missing.json"
    done = subprocess.run(
        ["bash", "-lc", f"{pre_rocket}\n{python_command('programs', answer, *programs)}"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    said = " ".join(done.stderr.strip().splitlines()[-2:])
    said = said and f" The shell said: {said}"
    if not answer.exists():
        return [f"A job would end in executor.pre_rocket, or not start Python after it.{said}"]
    return [
        f"After executor.pre_rocket, {clause}; see engine.command.{said}"
        for clause in json.loads(answer.read_bytes())[:1]
    ]


def trial_problems(settings: Queued, requests: Iterable[Request], programs: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="trial") as folder:
        script = Path(folder, SCRIPT)
        for request in requests:
            script.write_text(
                job_script(settings, request, request.pack, script.parent), encoding="utf-8"
            )
            try:
                QUEUES[settings.scheduler].test(script, request.inherited(os.environ))
            except QueueError as error:
                return [f"The queue would refuse these jobs: {request.refusal(str(error))}"]
        return _shell_problems(settings.pre_rocket, programs, script.parent) if programs else []
