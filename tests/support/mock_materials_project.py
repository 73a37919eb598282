"""The two endpoints that perovflow asks, on loopback: short pages, and faults on request."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from pymatgen.core import Composition

KEY, PAGE, UPDATED = "k" * 32, 3, "2023-02-11T01:06:23Z"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        self.server.requests.append((address.path, query, self.headers.get("x-api-key")))
        status, body = 200, self.server.faults.pop(0) if self.server.faults else None
        if isinstance(body, int):
            status, body = body, {"error": f"Blocked: {self.headers.get('x-api-key')}"}
        elif body is None and address.path == "/v1/structures":
            body = self.optimade(query)
        elif body is None:
            status, body = (
                (200, self.thermo(query)) if self.headers.get("x-api-key") == KEY else (401, {})
            )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def within(self, systems):
        return [
            (f, e)
            for f, e in self.server.phases.items()
            if Composition(f).chemical_system in systems
        ]

    def thermo(self, query):
        """Every material has a document for each thermo type, the others 0.3 eV off."""
        kinds = query.get("thermo_types", "GGA_GGA+U_R2SCAN,GGA_GGA+U").split(",")
        docs = [
            {
                "formula_pretty": f,
                "formation_energy_per_atom": e - 0.3 * (kind != "GGA_GGA+U"),
                "thermo_type": kind,
                "last_updated": UPDATED,
            }
            for f, e in self.within(query["chemsys"].split(","))
            for kind in kinds
        ]
        return {"data": docs[int(query["_skip"]) :][:PAGE], "meta": {"total_doc": len(docs)}}

    def optimade(self, query):
        found, first = (
            self.within(re.findall('_mp_chemical_system="(.*?)"', query["filter"])),
            int(query.get("page_offset", 0)),
        )
        items = [
            {
                "id": f,
                "attributes": {
                    "chemical_formula_reduced": f,
                    "_mp_stability": {
                        "r2scan": {"formation_energy_per_atom": e - 0.3},
                        "gga_gga+u": {
                            "formation_energy_per_atom": e,
                            "last_updated_thermo": UPDATED,
                        },
                    },
                },
            }
            for f, e in found[first : first + PAGE]
        ]
        link = (
            f"{self.server.root}/v1/structures?{urlencode(query | {'page_offset': first + PAGE})}"
        )
        return {"data": items, "links": {"next": link if first + PAGE < len(found) else None}}


@contextmanager
def materials_project(phases):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.phases, server.requests, server.faults = phases, [], []
        server.root = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
