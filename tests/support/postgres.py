"""The system's PostgreSQL, started on a temporary folder."""

import atexit
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

import psutil
import psycopg
import pytest

from sixc_cloud.platform.db.database import local_url

from support.ports import free_port
from support.waiting import wait_for

ON_POSTGRES = bool(os.environ.get("SIXC_TEST_POSTGRES"))
"""Whether every cloud that a test starts uses it instead of SQLite."""


def _programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return (
        found[-1].resolve().parent if found else pytest.skip("needs PostgreSQL: sudo apt install postgresql")
    )


class Postgres:
    def __init__(self):
        self.programs, self.port, self._numbers = _programs(), free_port(), count()
        self.folder = Path(tempfile.mkdtemp(prefix="sixc-postgres-"))
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, "nobody")
        initdb = [
            self.programs / "initdb",
            "-D",
            self.folder,
            "-U",
            "sixc",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(initdb, check=True, capture_output=True, cwd=self.folder, **self._user)
        self.start()

    def url(self, name="postgres"):
        return f"postgresql://sixc@127.0.0.1:{self.port}/{name}"

    def start(self):
        command = [
            self.programs / "postgres",
            "-D",
            self.folder,
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]

        def answers():
            # After a kill it refuses to start until the last of its old processes has gone.
            if not hasattr(self, "popen") or self.popen.poll() is not None:
                self.popen = subprocess.Popen(
                    command, stderr=subprocess.DEVNULL, cwd=self.folder, **self._user
                )
            with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return True

        wait_for(answers, "PostgreSQL")

    def new_database(self):
        name = f"sixc_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def send_signal(self, number):
        """To the server and all its processes."""
        server = psutil.Process(self.popen.pid)
        for process in (server, *server.children()):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.popen.wait()

    def close(self):
        self.popen.send_signal(signal.SIGQUIT)
        self.popen.wait()
        shutil.rmtree(self.folder)


@cache
def shared_postgres():
    postgres = Postgres()
    atexit.register(postgres.close)
    return postgres


@cache
def chosen_database(folder):
    """The same one each time for a folder, as an SQLite file would be."""
    return shared_postgres().new_database() if ON_POSTGRES else local_url(folder)
