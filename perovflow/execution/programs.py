"""Looks for an engine's programs as its calculations will: in this process's environment.

`python -m perovflow.execution.programs ANSWER WORD...` does so in a job's shell, and writes what is
missing to the file ANSWER. The words are never given to a shell to read.
"""

import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from shutil import which


def missing_programs(words: Iterable[str]) -> list[str]:
    """A clause for each that is not found. Variables are expanded as atomate2 expands them."""
    clauses = []
    for word in words:
        expanded = os.path.expandvars(word)
        # One variable may hold a whole command, such as `mpirun -np 8 vasp_std`.
        if which(expanded) or ("$" in word and any(map(which, expanded.split()[:1]))):
            continue
        if unset := re.search(r"\$\{?(\w+)", expanded):
            clauses.append(f"{word} is not found, since no variable {unset[1]} is exported")
        else:
            clauses.append(f"{word} is not found" + f" at {expanded}" * (expanded != word))
    return clauses


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(missing_programs(sys.argv[2:])))
