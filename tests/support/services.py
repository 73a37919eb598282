"""A real MongoDB and a real Slurm on loopback, for tests and benchmarks. Stopped by process id."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from helpers import until
from pymongo import MongoClient
from pymongo.errors import PyMongoError

PASSWORD = "s3cret-Pa55:w/rd@7"
MONGO_PROGRAMS = ("mongod",)
SLURM_PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch")


def only(executor):
    """Marks a test that the `site` fixture is to run with one executor, and not with each."""
    return pytest.mark.parametrize("site", [executor], indirect=True)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start(*command, log):
    with log.open("ab") as file:
        return subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)


class Mongo:
    """With authentication on."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.start()
        with MongoClient("127.0.0.1", self.port) as client:
            client.admin.command("createUser", "tester", pwd=PASSWORD, roles=["root"])

    def start(self):
        options = ["--bind_ip", "127.0.0.1", "--port", self.port, "--nounixsocket", "--auth"]
        self.process = start(
            "mongod",
            "--dbpath",
            self.folder,
            "--wiredTigerCacheSizeGB",
            0.5,
            *options,
            log=self.folder / "log",
        )

        def answers():
            with (
                suppress(PyMongoError),
                MongoClient("127.0.0.1", self.port, serverSelectionTimeoutMS=300) as client,
            ):
                return client.admin.command("ping")

        until(answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        return MongoClient("127.0.0.1", self.port, username="tester", password=PASSWORD)

    def profile(self, database):
        user = {"username": "tester", "password_env": "TEST_MONGO_PASSWORD", "auth_source": "admin"}
        return {
            "type": "mongodb",
            "host": "127.0.0.1",
            "port": self.port,
            "database": database,
            **user,
        }


@contextmanager
def mongodb():
    with tempfile.TemporaryDirectory() as folder:
        server = Mongo(Path(folder))
        os.environ["TEST_MONGO_PASSWORD"] = PASSWORD
        try:
            yield server
        finally:
            server.stop()


def slurm_says(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


def queued(state="PD,R,CG"):
    return slurm_says("squeue", "-h", "-t", state, "-o", "%i")


def job_folders(campaign):
    return [script.parent for script in campaign.glob("*/*/*/FW_submit.script")]


def replace_programs(monkeypatch, folder, **bodies):
    """Puts shell scripts before these programs on the PATH. In each, $real is the program."""
    folder.mkdir(exist_ok=True)
    for name, body in bodies.items():
        (folder / name).write_text(f"#!/bin/bash\nreal={shutil.which(name)}\n{body}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@contextmanager
def slurm():
    """One node of eight cores, with the partitions `debug` and `short` (two minutes)."""
    with tempfile.TemporaryDirectory() as name:
        folder, host, user = Path(name), socket.gethostname().split(".")[0], getpass.getuser()
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
KillWait=5
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 State=UNKNOWN
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=short Nodes=ALL MaxTime=2 State=UP
""")
        os.environ["SLURM_CONF"], log = str(folder / "slurm.conf"), folder / "log"
        subprocess.run(["mungekey", "-c", "-k", folder / "munge.key"], check=True)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        daemons = [
            start("munged", "-F", "--force", f"--socket={folder}/munge.socket", *files, log=log)
        ]
        try:
            until((folder / "munge.socket").exists)
            daemons += [start(program, "-D", log=log) for program in ("slurmctld", "slurmd")]
            until(lambda: slurm_says("sinfo", "-h", "-p", "debug", "-o", "%t") == ["idle"])
            yield folder
        finally:
            slurm_says("scancel", "--user", user)
            with suppress(AssertionError):
                until(lambda: not slurm_says("squeue", "-h"), 20)
            for daemon in reversed(daemons):
                daemon.kill()
                daemon.wait()
            del os.environ["SLURM_CONF"]
