"""Numbers as people write them: with a decimal comma, in groups of three, with a typeset minus."""

import pandas as pd

# Full-width forms, but not all that Unicode counts as the same: 10² must not become 102.
TYPESET = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {
    ord(name): "-"
    for name in "\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{FIGURE DASH}"
}


def _grouped(mark: str, decimals: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+{decimals}"


def _ungrouped(text: pd.Series, mark: str, point: str, sure: bool) -> pd.Series:
    """Without `mark` between thousands, if it is `sure` to be that or some cell proves it."""
    if sure or text.str.fullmatch(_grouped(mark, rf"(?:{point}\d+|{mark}\d{{3}})")).any():
        groups = text.str.fullmatch(_grouped(mark, rf"(?:{point}\d+)?"))
        return text.mask(groups, text.str.replace(mark, "", regex=True))
    return text


def plain_numbers(cells: pd.Series, separator: str) -> pd.Series:
    """A column as Python writes numbers. A comma is a decimal mark, unless the column has points.

    Raises ValueError with a cell whose comma could mark decimals or thousands.
    """
    if not cells.str.contains(r"[^-+.0-9eE]").any():
        return cells
    text = cells.map(lambda cell: cell.translate(TYPESET)).astype("string")
    text = _ungrouped(text, "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]", "[.,]", True)
    text = _ungrouped(_ungrouped(text, ",", r"\.", False), r"\.", ",", False)
    if text.str.contains(r"\.\d").any():
        return text
    commas = text[text.str.contains(",", regex=False)]
    grouped = len(commas) and commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
    if grouped and (separator == "," or text.str.fullmatch(r"-?\d{3}").any()):
        raise ValueError(commas.iloc[0])
    return text.str.replace(",", ".")
