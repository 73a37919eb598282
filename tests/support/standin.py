"""Stands in for the VASP executable: reads the real inputs, and answers with a potential.

STANDIN_MODEL is `toy` (instant) or `sevennet`. STANDIN_FAULTS is JSON, from an element to the
fault that its compounds meet. Another functional, cutoff, U or POTCAR shifts each atom's energy,
so that any mixing of schemes shows.
"""

import json
import os
import re
import signal
import sys
import time
from pathlib import Path
from zlib import crc32

import numpy as np
from ase import Atoms

VALENCE = 6.0
MP_U = {"Co": 3.32, "Cr": 3.7, "Fe": 5.3, "Mn": 3.9, "Mo": 4.38, "Ni": 6.2, "V": 3.25, "W": 6.2}
VERSION = os.environ.get("STANDIN_VERSION", "6.4.0")


def read_incar():
    def values(text):
        repeats = (word.rpartition("*") for word in text.split())
        return [value for times, _, value in repeats for _ in range(int(times or 1))]

    lines = (line.split("=") for line in Path("INCAR").read_text().splitlines() if "=" in line)
    return {tag.strip(): values(text) for tag, text in lines}


def read_poscar():
    lines = [line.split() for line in Path("POSCAR").read_text().splitlines()]
    kinds = list(zip(lines[5], map(int, lines[6]), strict=True))
    symbols = [symbol for symbol, count in kinds for _ in range(count)]
    selective = lines[7][0] == "Selective"
    places = lines[8 + selective :][: len(symbols)]
    scaled = np.array([line[:3] for line in places], dtype=float)
    atoms = Atoms(
        symbols, scaled_positions=scaled, cell=np.array(lines[2:5], dtype=float), pbc=True
    )
    atoms.info["flags"] = [" ".join(line[3:6]) for line in places] * selective
    return kinds, atoms


def rows(array):
    return [" ".join(f"{x:16.10f}" for x in row) for row in array]


def poscar_text(kinds, atoms):
    names, counts = (" ".join(map(str, column)) for column in zip(*kinds, strict=True))
    return "\n".join(
        [
            "stand-in",
            "1.0",
            *rows(atoms.cell),
            names,
            counts,
            "Direct",
            *rows(atoms.get_scaled_positions(wrap=False)),
            "",
        ]
    )


def varray(name, array):
    return (
        f'<varray name="{name}">' + "".join(f"<v>{row}</v>\n" for row in rows(array)) + "</varray>"
    )


def structure(atoms, name=""):
    label = f' name="{name}"' if name else ""
    positions = varray("positions", atoms.get_scaled_positions(wrap=False))
    if flags := "".join(f"<v>{row}</v>" for row in atoms.info["flags"]):
        positions += f'<varray name="selective" type="logical">{flags}</varray>'
    return (
        f"<structure{label}><crystal>{varray('basis', atoms.cell)}</crystal>{positions}</structure>"
    )


def tag_xml(tag, values):
    text = " ".join(values)
    if text in ("True", "False"):
        return f'<i type="logical" name="{tag}">{text[0]}</i>'
    kind = (
        ' type="int"'
        if re.fullmatch(r"(-?\d+ ?)+", text)
        else ""
        if re.fullmatch(r"-?\d[-+\de. ]*", text)
        else ' type="string"'
    )
    element = "v" if tag in ("MAGMOM", "LDAUU", "LDAUJ", "LDAUL", "DIPOL") else "i"
    return f'<{element}{kind} name="{tag}">{text}</{element}>'


def vasprun_text(incar, kinds, titles, start, end, energy, forces, ionic, electronic):
    tags = "\n".join(tag_xml(*item) for item in incar.items())
    defaults = {"GGA": ["--"], "NELECT": [str(VALENCE * len(end))], "NSW": ["0"], "IBRION": ["-1"]}
    parameters = "\n".join(tag_xml(*item) for item in (defaults | incar).items())
    energies = (
        "<energy>"
        + "".join(
            f'<i name="{name}">{energy:.8f}</i>'
            for name in ("e_fr_energy", "e_wo_entrp", "e_0_energy")
        )
        + "</energy>"
    )
    step = (
        f"<scstep>{energies}</scstep>\n" * electronic
        + structure(end)
        + varray("forces", forces)
        + varray("stress", np.zeros((3, 3)))
        + energies
    )
    mesh = Path("KPOINTS").read_text().splitlines()[3] if Path("KPOINTS").exists() else "2 2 2"
    types = "".join(
        f"<rc><c>{count}</c><c>{symbol}</c><c>1.0</c><c>{VALENCE}</c><c>{title}</c></rc>"
        for (symbol, count), title in zip(kinds, titles, strict=True)
    )
    return f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<modeling>
<generator><i name="program" type="string">vasp</i>
<i name="version" type="string">{VERSION}</i></generator>
<incar>{tags}</incar>
<kpoints><generation param="Gamma"><v type="int" name="divisions">{mesh}</v>
<v name="usershift">0 0 0</v></generation>
{varray("kpointlist", [[0, 0, 0], [0.5, 0, 0]])}{varray("weights", [[0.5], [0.5]])}</kpoints>
<parameters>{parameters}</parameters>
<atominfo><array name="atoms">
<set>{"".join(f"<rc><c>{s}</c><c>1</c></rc>" for s in end.symbols)}</set></array>
<array name="atomtypes"><set>{types}</set></array></atominfo>
{structure(start, "initialpos")}
{f"<calculation>{step}</calculation>" * ionic}
{structure(end, "finalpos")}
</modeling>
"""


def outcar_text(incar, moments, ending):
    table = "\n".join(
        f"{k + 1:5d}        0.000   0.000  {m:6.3f}  {m:6.3f}" for k, m in enumerate(moments)
    )
    return f""" vasp.{VERSION} (a stand-in)
   k-points  NKPTS =      2   number of bands    NBANDS=     40
   total plane-waves  NPLWV = 100000
   IBRION = {incar.get("IBRION", ["-1"])[0]:>6}    ionic relax: 0-MD 1-quasi-New 2-CG
    total drift:                                0.000000      0.000000      0.000000
 magnetization (x)

# of ion       s       p       d       tot
------------------------------------------
{table}
--------------------------------------------------
tot          0.000   0.000   0.000   0.000
{ending}
"""


def scheme_shift(incar, kinds, titles):
    """Zero for the Materials Project's settings, which are the potential's."""
    shared = [incar.get("GGA", ["PE"]), incar.get("METAGGA"), float(incar["ENCUT"][0])]
    total = 0.0
    for k, (symbol, count) in enumerate(kinds):
        u = float(incar["LDAUU"][k]) if "LDAUU" in incar else 0.0
        usual = u == MP_U.get(symbol, 0) or (u == 0 and len(kinds) == 1)
        if shared != [["PE"], None, 520] or not usual:
            total += count * (1 + crc32(repr([shared, u, titles[k]]).encode()) % 100 / 50)
    return total


def main():
    incar, (kinds, atoms) = read_incar(), read_poscar()
    titles = re.findall(r"TITEL *= *(.*)", Path("POTCAR").read_text())
    faults = json.loads(os.environ.get("STANDIN_FAULTS", "{}"))
    fault = next((faults[e] for e, _ in kinds if e in faults and len(kinds) > 1), None)
    steps, start, first_try = (
        int(incar.get("NSW", [0])[0]),
        atoms.copy(),
        Path.cwd().name == "1-relax",
    )
    for name in ("OSZICAR", "WAVECAR", "CHGCAR", "CONTCAR"):
        Path(name).write_text("")
    Path("OUTCAR").write_text(outcar_text(incar, [], ""))
    if fault == "brmix" and "IMIX" not in incar:
        sys.exit(print("BRMIX: very serious problems"))
    if fault == "mesh" and not steps and incar.get("ISYM") != ["0"]:
        sys.exit(print("BRMIX: very serious problems"))
    if fault == "dentet" and incar["ISMEAR"] == ["-5"]:
        sys.exit(print("WARNING: DENTET: can't reach specified precision"))
    if fault == "zbrent" and steps and "NELMIN" not in incar:
        print("ZBRENT: fatal error in bracketing")
        sys.exit(1)
    if fault == "crash":
        sys.exit("forrtl: severe (174): SIGSEGV")

    if os.environ.get("STANDIN_MODEL") == "sevennet":
        from perovflow.engines.optimizer import relax
        from perovflow.engines.sevennet import SevenNet

        atoms.calc = SevenNet()
        if steps:
            relax(atoms, -float(incar["EDIFFG"][0]), steps, incar["ISIF"] == ["3"], 1e-4)
    else:
        from toy import Toy

        atoms.calc = Toy()
    energy, forces = (
        atoms.get_potential_energy() + scheme_shift(incar, kinds, titles),
        atoms.get_forces(),
    )
    # VASP reports the forces on fixed atoms too, which no relaxation takes away.
    forces[[k for k, flags in enumerate(atoms.info["flags"]) if "F" in flags]] += 1
    ionic, electronic, ending = 2 if steps else 1, 5, "General timing and accounting"

    if fault in ("killed", "slow") and first_try:
        atoms.positions[0] += 0.0625
        Path("CONTCAR").write_text(poscar_text(kinds, atoms))
        if fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        while not Path("STOPCAR").exists():
            time.sleep(0.05)
        forces, ending = forces + 1, "soft stop encountered!  aborting job"
    if fault == "ionic" and incar.get("IBRION") == ["2"]:
        ionic, forces = steps, forces + 1
    if fault == "early" and steps:  # ends as if by an energy criterion
        forces = forces + 1
    if fault == "electronic":
        electronic = int(incar["NELM"][0])
    if fault == "composition":
        atoms.symbols[: kinds[0][1]] = start.symbols[: kinds[0][1]] = ["Y"] * kinds[0][1]
        kinds[0], titles[0] = ("Y", kinds[0][1]), "PAW_PBE Y_sv 06Sep2000"
    if fault == "scheme":
        incar["ENCUT"] = ["400.0"]
    if fault == "hubbard":
        incar["LDAU"] = ["False"]
    kept = 0 if fault == "quenched" and "LDAUU" not in incar else 0.8
    moments = [kept * float(moment) for moment in incar.get("MAGMOM", [])]
    xml = vasprun_text(incar, kinds, titles, start, atoms, energy, forces, ionic, electronic)
    if fault == "energy":
        xml = re.sub(r"<energy>.*?</energy>", "<energy></energy>", xml)
    Path("vasprun.xml").write_text(xml[: -len(xml) // 8] if fault == "truncated" else xml)
    Path("CONTCAR").write_text(poscar_text(kinds, atoms))
    Path("OUTCAR").write_text(outcar_text(incar, moments, ending))


def install(folder, release="PBE"):
    """Writes the executable and POTCARs with nothing but a title; returns the engine's settings."""
    from perovflow.engines.vasp.scheme import mp_potcars, released_label

    for symbol, name in [*mp_potcars().items(), ("Fe", "Fe"), ("W", "W_sv"), ("Yb", "Yb_3")]:
        if label := released_label(name, release):
            (folder / "potcars" / name).mkdir(parents=True)
            (folder / "potcars" / name / "POTCAR").write_text(
                f"  PAW_PBE {label}\n {VALENCE}\n parameters from PSCTR are:\n"
                f"   VRHFIN ={symbol}: s\n"
                f"   LEXCH  = PE\n   TITEL  = PAW_PBE {label}\n"
                f"   POMASS = 1.0; ZVAL = {VALENCE} mass and valenz\n"
                "   ENMAX  = 300.0; ENMIN = 200.0 eV\n"
                " END of PSCTR-controll parameters\n 1.0 2.0\n End of Dataset\n"
            )
    program = folder / "vasp_std"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}"\n')
    program.chmod(0o755)
    return {"name": "vasp", "command": str(program), "potcar_dir": str(folder / "potcars")}


if __name__ == "__main__":
    main()
