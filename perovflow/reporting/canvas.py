"""A blank figure, and its way into a file."""

from pathlib import Path
from typing import TYPE_CHECKING

from perovflow.files import Where

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")


def new_figure(width: float = 5.5, height: float = 4) -> "Figure":
    """In inches. It is not pyplot's, so it needs no display and no closing."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def literal(text: object) -> str:
    """A user's text for a label, in which matplotlib finds no mathematics."""
    return str(text).replace("$", r"\$")


def save_figure(figure: "Figure", path: Where) -> None:
    figure.savefig(Path(path).expanduser(), dpi=200)
