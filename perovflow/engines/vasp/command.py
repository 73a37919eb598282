"""The command that starts VASP."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from perovflow.errors import InputError
from perovflow.settings import beside_source

# What follows one of these is looked for in an image or an environment, and not on the host.
ENCLOSING = set(
    "apptainer singularity docker podman podman-hpc shifter enroot ch-run sarus uenv conda mamba "
    "micromamba pixi".split()
)
# Options with which srun starts a container itself.
CONTAINER_OPTIONS = ("--container", "--environment", "--uenv")
IMAGES = (".sif", ".simg", ".sqsh")


def _findable(command: str, info: ValidationInfo) -> str:
    """It runs in a calculation's folder, where a path relative to the user's file leads nowhere."""
    try:
        shlex.split(command)
    except ValueError as error:
        raise InputError(f"{error}.") from None

    def absolute(found: re.Match[str]) -> str:
        (word,) = shlex.split(found[0])
        is_relative = ("/" in word or word.endswith(IMAGES)) and word[0] not in "/$-"
        if is_relative and (path := beside_source(Path(word), info)).exists():
            return shlex.quote(str(path))
        return found[0]

    return re.sub(
        r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|[^ \t\r\n])+""", absolute, command, flags=re.S
    )


Command = Annotated[str, Field(min_length=1), AfterValidator(_findable)]


def host_programs(command: str) -> list[str]:
    """The words that the host must find, with any $VARIABLES still in them.

    They are the launcher, and then VASP itself or the program that holds it in a container.
    """
    first, *rest = words = shlex.split(command)
    if enclosing := [word for word in words if Path(word).name in ENCLOSING]:
        return [first, enclosing[0]]
    # A launcher that is a variable may hold a container's whole command.
    hidden = re.fullmatch(r"\$\w+|\$\{\w+\}", first) or any(
        word.startswith(CONTAINER_OPTIONS) or word.endswith(IMAGES) for word in words
    )
    # VASP takes no arguments, so it comes last. An earlier word, as in `-J vasp`, is an option's.
    is_vasp = rest and re.fullmatch(r"(\S*/)?[${]*vasp[^\s/]*", rest[-1], re.I) and not hidden
    return [first, rest[-1]] if is_vasp else [first]
