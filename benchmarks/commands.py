"""Every command at a usual size and at ten times that, beside its fastest peer.

    python benchmarks/commands.py [--no-peers] [COMMAND...]

`command` is the whole process, and `peak` its memory or that of its largest worker. `python` is
the same call where the libraries are imported already, as they are for the peer.
"""

import contextlib
import importlib
import io
import logging
import os
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import peers
import workloads

import perovflow
from perovflow.cli.main import app

RUN, STORE, TABLE = workloads.campaign, workloads.store, workloads.tables
# What each one's usual size counts, its arguments, what they need, and its peer.
CASES = {
    "init": ("1 dopant", "new --host SrTiO3 --dope B={dopants}", None, None),
    "check": ("130,000 compositions", "space.yaml", workloads.space, None),
    "screen": ("130,000 compositions", "space.yaml -o out.csv", workloads.space, peers.screen),
    "orderings": (
        "321 orderings",
        "{orderings} --limit 9999 -o out",
        None,
        peers.orderings,
    ),
    "inputs": ("20 atoms", "Ca0.75La0.25Mn0.75Ti0.25O3 --atoms {atoms} -o out", None, peers.inputs),
    "relax": ("1 cell", "{formulas} -o out.csv", None, peers.relax),
    "ground-state": ("1 compound", "{formulas} -o out.csv", None, None),
    "vacancy": ("1 compound", "{formulas} --no-size-check -o out.csv", None, None),
    "descriptors": ("10 cells", "{cells} --dopant Pt -o out.csv", workloads.cells, None),
    "run": ("5 calculations", "c", RUN, None),
    "verify": ("1 candidate", "c --top {times}", workloads.finished, None),
    "import": ("18 folders", "runs --dir new -o out.csv", workloads.vasp_runs, peers.import_runs),
    "status": ("1,000 calculations", "c", STORE, None),
    "show": ("1,000 calculations", "c {id}", STORE, None),
    "export": ("1,000 calculations", "c -o out.csv", STORE, None),
    "suggest": ("1,000 calculations", "c -o out.csv", STORE, None),
    "report": ("1,000 calculations", "c -o out.html", STORE, None),
    "retry": ("1,000 calculations", "c", STORE, None),
    "cancel": ("1,000 calculations", "c", STORE, None),
    "copy": ("1,000 calculations", "c --to other.yaml", STORE, None),
    "families": ("5,000 rows", "many.csv -o out.csv", TABLE, None),
    "hull": ("5,000 rows", "many.csv --references {phases} -o out.csv", TABLE, peers.hull),
    "train": ("150 rows", "known.csv --target e_form -o out", TABLE, peers.train),
    "predict": ("5,000 rows", "model many.csv -o out.csv", workloads.model, peers.predict),
    "replay": (
        "20 picks",
        "known.csv --target e_form --budget {picks}",
        TABLE,
        peers.replay,
    ),
    "diagnose": ("150 rows", "model known.csv other.csv -o out.csv", workloads.model, None),
    "scan": ("10 fractions", "model pairs --steps {steps} -o out.csv", workloads.model, None),
    "ablation": ("150 rows", "known.csv --target e_form --seeds 1 -o out.csv", TABLE, None),
    "compare": ("30 rows", "small.csv --target y --repeats 1 -o out.csv", TABLE, None),
}


def as_command(arguments):
    """Seconds and GB. A small parent in between keeps this one's memory out of the count."""
    measure = (
        "import resource as r, subprocess as s, sys, time; began = time.perf_counter();"
        "s.run(sys.argv[1:], stdout=s.DEVNULL, check=True);"
        "print(time.perf_counter() - began, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 2**20)"
    )
    line = [sys.executable, "-c", measure, sys.executable, "-m", "perovflow", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return [float(number) for number in done.stdout.split()]


def forked(work, *arguments):
    """Seconds in a copy of this process, so that no call finds another's caches."""

    def child():
        began = time.perf_counter()
        with contextlib.redirect_stdout(quiet := io.StringIO()), contextlib.redirect_stderr(quiet):
            scaled = work(*arguments)
        seconds.value = scaled or time.perf_counter() - began

    seconds = get_context("fork").Value("d", float("nan"))
    (process := get_context("fork").Process(target=child)).start()
    process.join()
    return seconds.value


def in_python(arguments):
    app(arguments, standalone_mode=False)


def measured(name, times, root):
    size, line, need, peer = CASES[name]
    if not (given := root / f"{need.__name__ if need else ''}{times}").exists():
        given.mkdir()
        with contextlib.chdir(given):
            forked(need or int, times)
    with contextlib.chdir(given):
        arguments = [name, *line.format(**workloads.words(times)).split()]
    found = []
    ways = [lambda: as_command(arguments), lambda: [forked(in_python, arguments)]]
    for way in [
        *ways,
        *[lambda: [forked(peer, times)]] * bool(peer and "--no-peers" not in sys.argv),
    ]:
        with contextlib.chdir(shutil.copytree(given, root / "copy")):
            found += way()
        shutil.rmtree(root / "copy")
    command, peak, python, *theirs = found
    beside = "".join(f", peer {seconds:.2f} s, ratio {seconds / python:.1f}" for seconds in theirs)
    said = f"command {command:.1f} s, peak {peak:.2f} GB, python {python:.2f} s{beside}"
    print(f"{name}, {times} × {size}: {said}", flush=True)


if __name__ == "__main__":
    os.environ["PYTHONWARNINGS"] = "ignore"
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for module in pkgutil.walk_packages(perovflow.__path__, "perovflow."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    with tempfile.TemporaryDirectory() as folder:
        for name in [word for word in sys.argv[1:] if word != "--no-peers"] or CASES:
            for times in (1, 10):
                measured(name, times, Path(folder))
