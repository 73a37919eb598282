"""POSCARs of VASP 4 to 6, and the files that begin as one: CONTCAR, CHGCAR and LOCPOT."""

import re
import warnings
from pathlib import Path

import numpy as np
from pymatgen.core import Composition, Element, Structure
from pymatgen.io.vasp.inputs import BadPoscarWarning, Poscar

from perovflow.errors import InputError
from perovflow.structures.supercell import check_count

THREE_NUMBERS = re.compile(r"(?:[-+]?\.?\d\S*(?: |$)){3}")
LONGEST = 50_000  # lines before a CHGCAR's grid


def _lines(text: str) -> list[str]:
    """Without comments or empty lines, and with spaces between the numbers."""
    lines = [re.sub("[!#].*", "", line) for line in text.split("\n", LONGEST)[:LONGEST]]
    lines = [" ".join(line.replace(";", " ").split()) for line in lines]
    comma = " " if any(re.match(r"[-+]?\d*\.\d+[ ,]+[-+.\d]", line) for line in lines) else "."
    lines = [re.sub(r"(?<=[\d.])[dD](?=[-+]\d)", "e", line.replace(",", comma)) for line in lines]
    # Fixed-width output leaves no space before a minus sign.
    lines = [re.sub(r"(\.\d+)-(?=\d*\.)", r"\1 -", line) for line in lines]
    return [kept for line in lines if (kept := " ".join(line.split()))]


def _in_title(title: str, counts: list[int]) -> list[str]:
    """As Sr Ti O, or as a formula that agrees with the counts."""
    words = [re.split("[_/]", word)[0] for word in title.split()[: len(counts)]]
    if len(words) == len(counts) and all(map(Element.is_valid_symbol, words)):
        return words
    for formula in (title, *title.split()):
        symbols = re.findall("[A-Z][a-z]?", formula)
        shaped = re.fullmatch(r"(?:[A-Z][a-z]?(?:[1-9]\d*)? ?)+", formula)
        if shaped and all(map(Element.is_valid_symbol, symbols)):
            amounts = list(Composition(formula).values())
            if len(amounts) == len(symbols) == len(counts) and not np.ptp(
                np.divide(amounts, counts)
            ):
                return symbols
    return []


def _elements(title: str, counts: list[int], positions: list[str], potcar: Path) -> list[str]:
    """Of a VASP 4 file, which has no line for them; one for each atom."""
    words = (line.split()[3:] for line in positions)
    after = [next((w for w in reversed(rest[:4]) if len(rest) not in (0, 3)), "") for rest in words]
    if all(map(Element.is_valid_symbol, after)):
        return after
    symbols = _in_title(title, counts)
    if potcar.is_file():
        used = re.findall(r"TITEL *= *\S+ +([A-Z][a-z]?)", potcar.read_text("latin-1"))
        if symbols and used and used != symbols:
            raise InputError(
                f"its title has {' '.join(symbols)}, but the POTCAR beside it {' '.join(used)}. "
                "Put the elements on a line above their counts."
            )
        symbols = symbols or used
    if len(symbols) != len(counts):
        raise InputError("it does not name its elements. Put them on a line above their counts.")
    return np.repeat(symbols, counts).tolist()


def _leading_numbers(line: str) -> list[str]:
    return re.split(r" (?=[^-+.\d])", line)[0].split()


def _layout(lines: list[str]) -> re.Match[str] | None:
    """The scale, three vectors, the elements, their counts, and the words before the positions."""
    marks = "".join(
        "v" if THREE_NUMBERS.match(line) else "w" if line[0].isalpha() else "n" for line in lines
    )
    return re.search("[nv]vvv(w+)([nv]+)(w+)", marks) or re.search("[nv]vvv()([nv])(w+)", marks)


def begins_as_poscar(text: str) -> bool:
    return bool((head := _layout(_lines(text[:5000]))) and head.start() <= 1)


def read_poscar(text: str, potcar: Path) -> Structure:
    if not (head := _layout(lines := _lines(text))):
        raise InputError(
            "it is in no format that is known by its name or content. A POSCAR has a scale, "
            "three lattice vectors, the elements, their counts, and then the positions."
        )
    scale, *vectors = (_leading_numbers(line)[:3] for line in lines[head.start() : head.start(1)])
    names, counted, keywords = (lines[slice(*head.span(k))] for k in (1, 2, 3))
    if not all(map(str.isdigit, words := [w for line in counted for w in _leading_numbers(line)])):
        raise InputError("it has no line with the count of each element.")
    counts = list(map(int, words))
    check_count(count := sum(counts))
    # A CONTCAR's velocities, one for each atom, look like positions. Its lattice's have a heading.
    rest = lines[head.end() :]
    end = next((k for k, line in enumerate(rest) if line.startswith("Lattice vel")), len(rest))
    if (given := head.string[head.end() :][:end].count("v")) != count and given < 2 * count:
        raise InputError(f"it counts {count} atoms, and lists {given} positions.")
    if names:
        symbols = [re.split("[_/]", word)[0].title() for word in " ".join(names).split()]
        if len(symbols) < len(counts):
            raise InputError(f"it names {len(symbols)} elements, and counts {len(counts)}.")
        symbols = np.repeat(symbols[: len(counts)], counts).tolist()
    else:
        symbols = _elements(
            text.strip().partition("\n")[0].lstrip("!# "), counts, rest[:count], potcar
        )
    if unknown := [symbol for symbol in symbols if not Element.is_valid_symbol(symbol)]:
        raise InputError(f"'{unknown[0]:.20}' is not an element.")
    columns = 6 if keywords[0][0] in "sS" else 3
    positions = [
        re.sub(r"(?<!\S)\.?([TF])[A-Z]*\.?(?!\S)", r"\1", " ".join(line.upper().split()[:columns]))
        for line in rest[:count]
    ]
    factors = np.array(scale, dtype=float) if len(scale) == 3 else None
    plain = ["title", scale[0] if factors is None else "1", *map(" ".join, vectors)]
    plain += [" ".join(symbols), "1 " * count, *keywords, *positions]
    warnings.simplefilter("error", BadPoscarWarning)
    warnings.filterwarnings("ignore", "Ignoring selective dynamics")
    structure = Poscar.from_str("\n".join(plain)).structure
    if factors is not None:  # for x, y and z
        structure.lattice = structure.lattice.matrix * factors
    return structure
