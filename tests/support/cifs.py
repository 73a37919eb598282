"""Small CIFs, written from a space group, a cell and a list of atoms."""

CELL = ("length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma")
COLUMNS = ("label", "type_symbol", "fract_x", "fract_y", "fract_z", "occupancy")


def cif(group, cell, atoms, more=""):
    """`atoms` is 'La 0 0 .25 1; O ...'. Each is labelled with its type and its number."""
    lines = ["data_test", f"_symmetry_space_group_name_H-M '{group}'" * bool(group), more]
    lines += [f"_cell_{name} {x}" for name, x in zip(CELL, [*cell, 90, 90, 90], strict=False)]
    lines += ["loop_", *(f"_atom_site_{name}" for name in COLUMNS)]
    for k, atom in enumerate(atoms.split(";"), 1):
        kind, *numbers = atom.split()
        lines.append(" ".join([f"{kind}{k}", kind, *[*numbers, "1"][:4]]))
    return "\n".join(lines) + "\n"


def saved(folder, text, name="cell.cif"):
    (file := folder / name).write_text(text)
    return file


def layered(barium="Ba 0 0 0", apex=1):
    """PrBaCo2O6, whose oxygen in the Pr layer has the occupancy `apex`."""
    atoms = f"Pr 0 0 .5; {barium}; Co .5 .5 .25; O .5 .5 0; O .5 0 .28; O .5 .5 .5 {apex}"
    return cif("P 4/m m m", (3.9, 3.9, 7.65), atoms)


def double(first="Fe 0 0 0", second="Mo .5 .5 .5"):
    return cif("F m -3 m", (7.9, 7.9, 7.9), f"Sr .25 .25 .25; {first}; {second}; O .253 0 0")


def magnetic(moment="0 0 4.2", a_site="La .25 .25 .25"):
    """G-type LaFeO3: the cubic cell doubled, with time reversed from one Fe to the next."""
    shifts = [(i, j, k) for i in (0, 1) for j in (0, 1) for k in (0, 1)]
    more = ["loop_", "_space_group_symop_magn_operation.xyz", "x,y,z,+1"]
    more += ["loop_", "_space_group_symop_magn_centering.xyz"]
    more += [f"x+{i}/2,y+{j}/2,z+{k}/2,{(-1) ** (i + j + k):+}" for i, j, k in shifts]
    more += ["loop_", "_atom_site_moment.label"]
    more += [*(f"_atom_site_moment.crystalaxis_{x}" for x in "xyz"), f"Fe1 {moment}"]
    atoms = f"Fe 0 0 0; {a_site}; O .25 0 0; O 0 .25 0; O 0 0 .25"
    return cif("", (7.86, 7.86, 7.86), atoms, "\n".join(more))
