"""What is particular to the SQLite store. test_stores.py has what every store must do."""

import random
import sqlite3
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from perovflow.errors import StoreError
from perovflow.stores import locking
from perovflow.stores.sqlite import SQLiteStore

WRITER = """
import sys
from perovflow.stores.sqlite import SQLiteStore
store = SQLiteStore(sys.argv[1], "docs", "key")
store.connect()
for n in range(int(sys.argv[3])):
    store.update([{"key": f"{sys.argv[2]}-{n}-{half}", "filler": "x" * 20000} for half in "ab"])
    print(n, flush=True)
"""


def writer(path, name, count):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER, path, name, str(count)], stdout=subprocess.PIPE
    )


def test_kill_9_loses_no_write_and_leaves_no_half_of_one(tmp_path):
    path, chance = str(tmp_path / "store.sqlite"), random.Random(0)
    for name in "uvwxyz":
        with writer(path, name, 10**6) as process:
            process.stdout.readline()
            time.sleep(chance.uniform(0, 0.1))
            process.kill()
            confirmed = 1 + len(process.stdout.readlines())
        with SQLiteStore(path, "docs", "key") as store:
            stored = store.count({"key": {"$regex": f"^{name}"}})
        assert stored in (2 * confirmed, 2 * confirmed + 2)


def test_writers_that_open_a_new_file_together_lose_nothing(tmp_path):
    path = str(tmp_path / "store.sqlite")
    for process in [writer(path, name, 40) for name in "wxyz"]:
        process.communicate()
        assert process.returncode == 0
    with SQLiteStore(path, "docs", "key") as store:
        assert store.count() == 320
    assert sqlite3.connect(path).execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_a_batch_with_a_bad_document_changes_nothing(tmp_path):
    with SQLiteStore(str(tmp_path / "s"), "docs", "key", [["n"]]) as store:
        with pytest.raises(StoreError, match="'n' must be text or a number"):
            store.update([{"key": 1, "n": 1}, {"key": 2, "n": [1]}])
        assert store.count() == 0


def test_a_file_that_is_no_store_is_named_and_left_alone(tmp_path):
    (file := tmp_path / "s").write_text("notes " * 100)
    with pytest.raises(StoreError, match="not a database"):
        SQLiteStore(str(file), "docs").connect()
    assert file.read_text() == "notes " * 100


@pytest.mark.parametrize(
    ("options", "shared"),
    [("rw,local_lock=none", True), ("rw,nolock", False), ("rw,localflock", False)],
)
def test_two_machines_share_a_store_only_where_locks_reach_both(
    tmp_path, monkeypatch, options, shared
):
    mounts = [
        SimpleNamespace(mountpoint="/", opts="rw"),
        SimpleNamespace(mountpoint=str(tmp_path), opts=options),
    ]
    monkeypatch.setattr(locking.psutil, "disk_partitions", lambda all: mounts)

    def opens_on(host):
        monkeypatch.setattr(locking.socket, "gethostname", lambda: host)
        try:
            with SQLiteStore(str(tmp_path / "s"), "docs"):
                return True
        except StoreError as error:
            assert "in use by login1" in str(error)
            return False

    assert [opens_on(host) for host in ("login1", "login2", "login1")] == [True, shared, True]
