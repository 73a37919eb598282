"""Works out from a job's folder and the queue if a launch is over, and why it left no result."""

import re
import signal
from pathlib import Path

from perovflow.execution.cluster.launches import Report, claim
from perovflow.execution.cluster.ledger import Jobs
from perovflow.execution.cluster.queues import Job
from perovflow.records import Ending

JOB_ID_FILE, REFUSAL_FILE = "job_id.txt", "refused.txt"
TIME_LIMIT = re.compile(r"DUE TO TIME LIMIT|walltime \d+ exceeded")


def job_id(folder: Path) -> str | None:
    return file.read_text() if (file := folder / JOB_ID_FILE).is_file() else None


def _job_errors(folder: Path) -> str:
    """The last two lines of the job's standard error."""
    text = b"\n".join(file.read_bytes()[-600:] for file in sorted(folder.glob("*.error")))
    lines = [
        line.strip() for line in text.decode(errors="replace").splitlines() if line.strip(" ^")
    ]
    return " ".join(lines[-2:])


def is_over(launch: Path, jobs: Jobs) -> bool:
    job, report = jobs.get(launch.parent.name), Report.read(launch)
    return bool(not job or job.ending or job.stuck or (report and report.status is not None))


def given_up(launch: Path, jobs: Jobs) -> tuple[Ending, str]:
    """Sees to it that no late job begins a launch that left no result, and gives the cause."""
    claim(launch)
    return _why_lost(launch, jobs.get(launch.parent.name))


def _why_lost(launch: Path, job: Job | None) -> tuple[Ending, str]:
    """For a launch whose rocket died, or whose allocation ended before it did."""
    folder, report = launch.parent, Report.read(launch)
    if (refusal := folder / REFUSAL_FILE).exists():
        return "refused", refusal.read_text(encoding="utf-8")
    if job is None and not report and not job_id(folder):
        return "interrupted", "the driver stopped before it submitted the job"
    if report is None and any(folder.glob("*/report.json")):
        return "interrupted", "its allocation ended before its turn"
    errors = _job_errors(folder)
    said = "; ".join(
        filter(None, [job.said if job else "its job has left the queue", errors, f"see {folder}"])
    )
    ending = job.ending if job else None
    if ending == "out_of_time" or TIME_LIMIT.search(errors) or (report and report.out_of_time):
        return "out_of_time", f"it ran out of walltime ({said})"
    if ending == "cancelled" or "CANCELLED" in errors:
        return "cancelled", f"its job was cancelled ({said})"
    if report and report.status:
        how = (
            signal.strsignal(-report.status)
            if report.status < 0
            else f"exit status {report.status}"
        )
        return "crashed", f"its rocket died ({how}; {said})"
    return "crashed", f"its job ended {'while it ran' if report else 'before it began'} ({said})"
