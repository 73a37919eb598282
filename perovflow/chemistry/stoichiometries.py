"""The four perovskite families, with the element lists of the formation-energy paper."""

from perovflow.chemistry.composition import Perovskite

# The number of elements on A and on B.
FAMILIES = {"ABO3": (1, 1), "A2BB'O6": (1, 2), "AA'B2O6": (2, 1), "AA'BB'O6": (2, 2)}
A_ELEMENTS = "Ba Ca Cd Ce Cs K La Na Nd Pb Ra Rb Sm Sr Th Tl U Y Pr Zn Dy Gd Ho Sn Mg Er".split()
B_ELEMENTS = (
    "Al Co Cr Cu Fe Ga Ge Hf Ir Mg Mn Mo Nb Ni Os Pd Pt Re Rh Ru Sc Si Sn Ta Tc Ti V W Y Zn Zr Nd"
).split()


def family(perovskite: Perovskite) -> str:
    """One of FAMILIES, or else 'other'."""
    names = {counts: name for name, counts in FAMILIES.items()}
    even = perovskite.units <= 2 and not perovskite.delta
    return names.get((len(perovskite.a), len(perovskite.b)), "other") if even else "other"
