"""The VASP engine's settings, and the scheme that they amount to."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt

from perovflow.engines.dft import MP_U, Dft, basis_text, by_element, orbital
from perovflow.engines.dipole import upright
from perovflow.engines.vasp.command import Command, host_programs
from perovflow.engines.vasp.overrides import checked_tags, is_default, unusual
from perovflow.engines.vasp.scheme import (
    MP_SCHEME,
    ONE_KPOINT,
    TRIVALENT_YB,
    default_potcar,
    is_f_frozen,
    is_on,
    mp_potcars,
    needs_kpoints,
    released_label,
    scheme_of,
    suits_meta_gga,
    takes_mp_u,
)
from perovflow.engines.vasp.tags import PRECISION
from perovflow.errors import InputError
from perovflow.records import Scale, Scheme, Start
from perovflow.settings import NamedPath, plain_choice

FUNCTIONALS: dict[str, dict[str, Any]] = {
    "pbe": {},
    "pbesol": {"GGA": "PS"},
    "r2scan": {"METAGGA": "R2SCAN", "ENCUT": 680},
}
# Of the study of noble metals in the TiO2 monolayer. Its force limit needs many more steps.
MONOLAYER_TAGS = {"ISMEAR": 0, "SIGMA": 0.05, "EDIFF": 1e-6, "EDIFFG": -0.001, "NSW": 500}
MONOLAYER_U = {"Ti": 4.5, "Pt": 2.5}
MONOLAYER = {"kpoints": (2, 2, 1), "gamma_centred": False, "relax_with_u": False}


def _mesh(given: Any) -> Any:
    parts = (
        given.lower().replace("x", " ").replace(",", " ").split() if isinstance(given, str) else []
    )
    if str(given).strip().isdigit() and int(given) < 20:
        raise InputError(
            f"{given} is too low for a density. For a mesh write {given}x{given}x{given}."
        )
    return parts if len(parts) > 1 else given


class VaspSettings(Dft):
    """All that decides VASP's inputs. `Vasp` adds the running."""

    incidental: ClassVar[set[str]] = {"command", "gamma_command", "potcar_dir", "preset"}
    parallel: ClassVar[bool] = True

    name: Literal["vasp"] = "vasp"
    preset: Annotated[Literal["monolayer"] | None, BeforeValidator(plain_choice)] = Field(
        None, description="monolayer: the published settings for doped TiO2, under your own."
    )
    functional: Annotated[
        Literal["pbe", "pbesol", "r2scan"], BeforeValidator(lambda n: str(n).lower())
    ] = Field("pbe", description="pbe, pbesol or r2scan.")
    incar: Annotated[dict[str, Any], BeforeValidator(checked_tags)] = Field(
        {},
        description="INCAR tags. LDAUU, LDAUJ, LDAUL and MAGMOM take {element: value}. "
        "Write +TAG for one that perovflow does not know.",
    )
    kpoints: Annotated[
        PositiveInt | tuple[PositiveInt, PositiveInt, PositiveInt] | None, BeforeValidator(_mesh)
    ] = Field(
        None,
        description="A mesh, or k-points per Å⁻³ of reciprocal cell. By default 64 in "
        "relaxations and 100 in the static run.",
    )
    gamma_centred: bool = Field(True, description="If false, a mesh is Monkhorst and Pack's.")
    relax_with_u: bool = Field(True, description="If false, U is on in the static run only.")
    potcar: Annotated[
        dict[str, Annotated[str, Field(pattern=r"^[\w.]+$")]], BeforeValidator(by_element)
    ] = Field({}, description="POTCARs by element, as {Fe: Fe_sv}.")
    potcar_release: Annotated[
        Literal["PBE", "PBE_52", "PBE_54", "PBE_64"],
        BeforeValidator(lambda n: str(n).upper().replace(".", "_")),
    ] = Field(
        "PBE",
        description="PBE, the original that the Materials Project used; PBE_52, PBE_54 or PBE_64. "
        "A meta-GGA's default is PBE_54.",
    )
    potcar_dir: NamedPath | None = Field(
        None, description="By default pymatgen's PMG_VASP_PSP_DIR."
    )
    command: Command | None = Field(
        None, description="Starts VASP. By default atomate2's VASP_CMD."
    )
    gamma_command: Command | None = Field(
        None, description="For Γ-only runs, if another is quicker."
    )

    def model_post_init(self, _: object) -> None:
        if self.preset:
            hubbard = {"LDAUU": MONOLAYER_U | self.incar.get("LDAUU", {})}
            left = {k: v for k, v in MONOLAYER.items() if k not in self.model_fields_set}
            vars(self).update(left, incar=MONOLAYER_TAGS | self.incar | hubbard)
        if self.meta_gga and "potcar_release" not in self.model_fields_set:
            vars(self).update(potcar_release="PBE_54")

    def for_step(self, step: str) -> Self:
        if self.relax_with_u or step == "static":
            return self
        return self.model_copy(update={"incar": self.incar | {"LDAU": False}})

    @property
    def tags(self) -> dict[str, Any]:
        """All that differs from the Materials Project's INCAR, whatever the cell."""
        tags = FUNCTIONALS[self.functional] | self.incar
        meta_gga = is_on(tags.get("METAGGA"))
        # Its ALGO = Fast does not support hybrids, and VASP would not say so.
        solver: dict[str, Any] = (
            {"ALGO": "Normal"} if meta_gga or is_on(tags.get("LHFCALC")) else {}
        )
        if is_on(tags.get("IOPT")):  # VTST's optimisers need VASP's own to stand still
            solver |= {"IBRION": 3, "POTIM": 0}
        return solver | ({"LMIXTAU": True} if meta_gga else {}) | tags

    @property
    def meta_gga(self) -> bool:
        return is_on(self.tags.get("METAGGA"))

    @property
    def scheme(self) -> Scheme:
        plain = scheme_of(MP_SCHEME.settings | self.tags)
        more = unusual(self.tags) | ({} if self.relax_with_u else {"relaxed": "without U"})
        return plain.model_copy(update={"settings": plain.settings | more})

    def _other_u(self) -> dict[str, str]:
        """Where U is not the Materials Project's."""
        named = {*MP_U, *self.incar.get("LDAUU", ()), *self.incar.get("LDAUJ", ())}
        return {e: u for e in named if (u := self.hubbard(e)) != basis_text("", MP_U.get(e, 0), 2)}

    @property
    def scale(self) -> Scale:
        same = self.potcar_release == "PBE" and self.potcar.items() <= mp_potcars().items()
        return "mp" if same and self.scheme == MP_SCHEME and not self._other_u() else "own"

    @property
    def label(self) -> str:
        return "vasp:MP-GGA/GGA+U" if self.scale == "mp" else f"vasp:{self.scheme.method}"

    @property
    def chosen_moments(self) -> Mapping[str, float]:
        return dict(self.incar.get("MAGMOM", {}))

    def result_settings(self) -> dict[str, Any]:
        """The tags that the scheme holds are left to it, so that restating one changes nothing."""
        kept = {
            tag: value
            for tag, value in self.incar.items()
            if tag in PRECISION | {"MAGMOM"} and not is_default(tag, value)
        }
        return super().result_settings() | {"incar": kept | self._other_u()}

    def admit(self, start: Start) -> Start:
        if (
            self.kpoints == (1, 1, 1)
            and not start.reference
            and needs_kpoints(start.geometry.atoms())
        ):
            raise InputError(f"engine.kpoints: {ONE_KPOINT}.")
        return super().admit(upright(start))

    def tighter(self) -> dict[str, Any]:
        """Half the forces, a tenth of the electronic tolerance, and twice the k-points."""
        limits = {
            "EDIFFG": self.incar.get("EDIFFG", -0.05) / 2,
            "EDIFF": self.incar.get("EDIFF", 1e-5) / 10,
        }
        # A mesh or a spacing of the user's own stays.
        keeps = isinstance(self.kpoints, tuple) or "KSPACING" in self.incar
        return {"incar": limits} | ({} if keeps else {"kpoints": 2 * (self.kpoints or 100)})

    def potcar_of(self, symbol: str) -> str:
        return self.potcar.get(symbol) or default_potcar(symbol, self.potcar_release)

    def release_of(self, potcar: str) -> str:
        """The older releases lack Yb_3, which then joins them from a newer one."""
        borrowed = potcar == TRIVALENT_YB[0] and not released_label(potcar, self.potcar_release)
        return TRIVALENT_YB[1] if borrowed else self.potcar_release

    def potcar_label(self, symbol: str) -> str | None:
        """With its date. None if the release has no such POTCAR."""
        return released_label(potcar := self.potcar_of(symbol), self.release_of(potcar))

    def freezes_f(self, symbol: str) -> bool:
        return is_f_frozen(self.potcar_of(symbol))

    def ulj(self, symbol: str) -> tuple[float, int, float]:
        """The element's U, l and J. The Materials Project's U was fitted for GGA only."""
        tags = self.tags
        is_gga = not self.meta_gga and not is_on(tags.get("LHFCALC"))
        u = ((MP_U if is_gga else {}) | tags.get("LDAUU", {})).get(symbol, 0)
        l = tags.get("LDAUL", {}).get(symbol, orbital(symbol))  # noqa: E741
        on = tags.get("LDAU", True) and l >= 0
        return (u, l, tags.get("LDAUJ", {}).get(symbol, 0)) if on else (0, 0, 0)

    def hubbard(self, symbol: str) -> str:
        return basis_text("", *self.ulj(symbol), self.incar.get("LDAUTYPE", 2))

    def uses_u(self, symbols: Collection[str]) -> bool:
        """On a scale of its own U is always applied, to metals too, so that it cancels."""
        return self.scale == "own" or takes_mp_u(symbols)

    def basis(self, symbol: str, with_u: bool = True) -> str:
        return f"{self.potcar_label(symbol)}{self.hubbard(symbol) * with_u}"

    def chooses_ytterbium(self) -> bool:
        return "Yb" not in self.potcar

    def commands(self) -> tuple[str, str]:
        """For any run, and for Γ-only ones."""
        if self.command:
            return self.command, self.gamma_command or self.command
        from atomate2 import SETTINGS

        gamma = SETTINGS.VASP_GAMMA_CMD if "VASP_GAMMA_CMD" in SETTINGS.model_fields_set else None
        return SETTINGS.VASP_CMD, self.gamma_command or gamma or SETTINGS.VASP_CMD

    def unknown_potcars(self, elements: Collection[str]) -> list[str]:
        """Those that the release lacks, or has in no form that the functional can use."""
        unknown = [
            f"VASP's {self.potcar_release} release has no POTCAR {self.potcar_of(e)}"
            f"; name one for {e} under engine.potcar."
            for e in sorted(elements)
            if not self.potcar_label(e) or self.potcar_of(e).split("_")[0] != e
        ]
        if unknown or not self.meta_gga:
            return unknown
        names = sorted(map(self.potcar_of, elements))
        unfit = ", ".join(name for name in names if not suits_meta_gga(name, self.release_of(name)))
        return [
            f"A meta-GGA needs the core's kinetic energy density, and {unfit} of VASP's "
            f"{self.potcar_release} release has none. Use potcar_release PBE_54 or PBE_64."
        ] * bool(unfit)

    def programs(self) -> list[str]:
        return sorted({word for command in self.commands() for word in host_programs(command)})

    def core_seconds(self, atoms: int) -> float:
        return 100 * atoms**2
