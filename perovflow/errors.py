"""Error types. Their messages are written for the user and name the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class PerovflowError(Exception):
    """Anything that the command line reports as one message, with exit status 2."""


class InputError(PerovflowError, ValueError):
    """A formula, file or setting cannot be used as given."""


class StoreError(PerovflowError):
    """A store cannot be opened, read or written."""


class SchemeError(PerovflowError):
    """Energies on different scales would be combined, or a reference is missing."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error message; empty when no choice is close."""
    spelling = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), spelling, n=1, cutoff=0.6)
    return f" Did you mean '{spelling[close[0]]}'?" if close else ""
