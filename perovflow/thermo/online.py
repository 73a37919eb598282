"""Competing phases from the Materials Project: its own API with a key, or OPTIMADE without.

Only its GGA and GGA+U energies with the 2020 corrections are taken. Its default since 2022 mixes
in r2SCAN, which is another scale.
"""

import json
import logging
import os
from collections.abc import Iterable, Iterator
from typing import Any

import requests
from requests.adapters import HTTPAdapter, Retry

from perovflow.chemistry.notation import element_counts
from perovflow.errors import InputError, PerovflowError
from perovflow.files import cache_folder, write_whole
from perovflow.records import digest, now
from perovflow.thermo.competitors import Competitors
from perovflow.thermo.hull import Hull
from perovflow.thermo.labels import MP_2020
from perovflow.thermo.phases import subsystems

log = logging.getLogger(__name__)

API = ("MP_API_ENDPOINT", "https://api.materialsproject.org")
OPTIMADE = ("PEROVFLOW_OPTIMADE", "https://optimade.materialsproject.org")
THERMO_TYPE = "GGA_GGA+U"
SYSTEMS_AT_ONCE = 50  # which keeps an address under 2,000 characters or so
MOST_SYSTEMS, MOST_PAGES = 100_000, 1000
RETRIES = Retry(5, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))

Entry = tuple[str, float, str]  # formula, e_form, and the day on which that was last updated


def _get(session: requests.Session, address: str, query: dict[str, Any] | None) -> Any:
    # A redirect would carry the key to wherever it points.
    reply = session.get(
        address, params=query, timeout=120, allow_redirects="x-api-key" not in session.headers
    )
    if reply.status_code in (401, 403):
        # It also refuses a network that it has blocked, and then says what to do.
        said, key = " ".join(reply.text.split()), str(session.headers.get("x-api-key", ""))
        raise InputError(
            f"{address.split('?')[0]} refuses the request ({reply.status_code}): "
            + (f"{said.replace(key, '…'):.400} Check MP_API_KEY." if key else f"{said:.400}")
        )
    reply.raise_for_status()
    return reply.json()


def _by_api(session: requests.Session, root: str, systems: list[str]) -> Iterator[Entry]:
    query = {
        "chemsys": ",".join(systems),
        "thermo_types": THERMO_TYPE,
        "_fields": "formula_pretty,formation_energy_per_atom,thermo_type,last_updated",
        "_limit": 1000,
    }
    seen, total = 0, 1
    while seen < total:
        page = _get(session, f"{root}/materials/thermo/", query | {"_skip": seen})
        docs, total = page.get("data") or [], page["meta"]["total_doc"]
        if not docs and seen < total:
            raise ValueError(f"it promised {total} entries and gave {seen}")
        seen += len(docs)
        for doc in docs:
            if doc["thermo_type"] == THERMO_TYPE and doc["formation_energy_per_atom"] is not None:
                e_form, updated = doc["formation_energy_per_atom"], doc.get("last_updated")
                yield doc["formula_pretty"], float(e_form), str(updated or "")[:10]


def _by_optimade(session: requests.Session, root: str, systems: list[str]) -> Iterator[Entry]:
    query: dict[str, Any] | None = {
        "filter": " OR ".join(f'_mp_chemical_system="{system}"' for system in systems),
        "response_fields": "chemical_formula_reduced,_mp_stability",
        "page_limit": 100,
    }
    address, without = f"{root}/v1/structures", []
    for _ in range(MOST_PAGES):
        page = _get(session, address, query)
        for item in page["data"]:
            found = (item["attributes"].get("_mp_stability") or {}).get(THERMO_TYPE.lower()) or {}
            if found.get("formation_energy_per_atom") is None:
                without.append(item["id"])
            else:
                yield (
                    item["attributes"]["chemical_formula_reduced"],
                    float(found["formation_energy_per_atom"]),
                    str(found.get("last_updated_thermo") or "")[:10],
                )
        if not (link := (page.get("links") or {}).get("next")):
            break
        address, query = link["href"] if isinstance(link, dict) else link, None
    else:
        raise ValueError("its pages do not end")
    if without:
        log.info("These have no GGA energy, and are left out: %s", ", ".join(without))


def materials_project(systems: Iterable[Iterable[str]], with_key: bool = True) -> Competitors:
    """Every entry within these sets of elements. A system is fetched once, then kept on disk."""
    key = os.environ.get("MP_API_KEY", "").strip() if with_key else ""
    root = os.environ.get(*(API if key else OPTIMADE)).rstrip("/")
    if len(wanted := sorted("-".join(system) for system in subsystems(systems))) > MOST_SYSTEMS:
        raise InputError(
            f"That would ask for {len(wanted):,} chemical systems. Give a table instead."
        )
    (folder := cache_folder() / f"materials-project-{digest(root)}").mkdir(
        parents=True, exist_ok=True
    )
    missing = [system for system in wanted if not (folder / f"{system}.json").exists()]
    with requests.Session() as session:
        session.mount(root.split("//")[0] + "//", HTTPAdapter(max_retries=RETRIES))
        session.headers.update({"x-api-key": key} if key else {})
        for first in range(0, len(missing), SYSTEMS_AT_ONCE):
            log.info("Fetching chemical system %d of %d from %s", first + 1, len(missing), root)
            found: dict[str, list[Entry]] = {
                s: [] for s in missing[first : first + SYSTEMS_AT_ONCE]
            }
            try:
                for entry in (_by_api if key else _by_optimade)(session, root, list(found)):
                    found["-".join(sorted(element_counts(entry[0])))].append(entry)
                # It may lack an element, as it does Yb. If it lacks all, the query has failed.
                empty = [name for name, entries in found.items() if not ("-" in name or entries)]
                if "O" in empty or (len(empty) > 1 and not any(found.values())):
                    raise ValueError(f"it has no entry even for {', '.join(empty)}")
            except InputError:
                raise
            except (
                requests.RequestException,
                AttributeError,
                KeyError,
                TypeError,
                ValueError,
            ) as error:
                cause = str(error).replace(key, "…") if key else str(error)
                raise PerovflowError(
                    f"{root} gave no usable reply: {cause:.300}. What was fetched is kept."
                ) from None
            for system, entries in found.items():
                write_whole(
                    folder / f"{system}.json", json.dumps({"date": now()[:10], "entries": entries})
                )
    kept = [json.loads((folder / f"{system}.json").read_bytes()) for system in wanted]
    rows = [row for doc in kept for row in doc["entries"]]
    phases = Hull.of([(formula, element_counts(formula), e_form) for formula, e_form, *_ in rows])
    # The service may hand out energies that are years older than the download.
    updated = max((day for row in rows for day in row[2:]), default="")
    dated = f"data of {updated}" if updated else "data of unknown date"
    fetched = min(doc["date"] for doc in kept)
    name = f"Materials Project {THERMO_TYPE}, {dated} (fetched {fetched})"
    return Competitors(phases, name, True, MP_2020)
