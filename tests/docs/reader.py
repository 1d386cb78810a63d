"""Someone who follows a page from top to bottom, in a folder and a home of their own."""

import os
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from docs.command_line import find
from docs.departures import ANSWERS, REPLACED, reason_not_to_run
from docs.manual import ROOT, blocks
from support.ports import free_port
from support.waiting import wait_for

# The commands that keep their terminal, and what each says once it works.
_SERVERS = {
    r"sixc cloud run": "the cloud is at",
    r"sixc gateway run": "connected to the cloud",
    r"sixc device run .*--join": "connected to the gateway",
    r"sixc device run": "has not joined",
    r"sixc (demo|solo)": "signs you in",
}
# All that a command can call. None of them changes the system, and only curl is not confined.
_PROGRAMS = ("cat", "curl", "env", "grep", "head", "tail")
_HOSTS = re.compile(r"://(?:[^/@\s]*@)?([^/:\s'\"]+)")


class Reader(ExitStack):
    """`values` fill in what the page leaves to the reader. A callable is asked for each use."""

    def __init__(self, home):
        super().__init__()
        self.folder, tools = home / "work", home / "bin"
        self.folder.mkdir()
        tools.mkdir()
        (tools / "sixc").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m sixc "$@"\n')
        (tools / "sixc").chmod(0o755)
        for program in _PROGRAMS:
            (tools / program).symlink_to(f"/usr/bin/{program}")
        self.environment = {
            "HOME": str(home),
            "PATH": str(tools),
            "PYTHONPATH": f"{Path(__file__).with_name('confined')}:{ROOT / 'tests'}",
            "GPIOZERO_PIN_FACTORY": "mock",
            "OMP_NUM_THREADS": "1",
        }
        listen = f"127.0.0.1:{free_port()}"
        self.values = {"port": free_port, "listen": listen, "url": f"http://{listen}", "token": ""}
        self.store = None
        """The cloud's SQLite file, for SQL."""

    def follow(self, page):
        for block in blocks(page):
            print(f"--- {block}")
            if block.language == "sh":
                for command in block.commands():
                    self.enter(command)
            elif block.language == "toml" and "[sensors." in block.text:
                (self.folder / "device.toml").write_text(
                    block.text.replace("/dev/", f"{self.folder}/unplugged/")
                )
            elif block.language == "python" and reason_not_to_run(block.text):
                compile(block.text, str(block), "exec")
            elif block.language == "python":
                self._finish([sys.executable, "-c", block.text])
            elif block.language == "sql":
                with closing(sqlite3.connect(self.store)) as store:
                    store.execute(block.text).fetchall()

    def enter(self, written):
        if reason_not_to_run(written):
            _rehearse(written)
            return
        command = written
        for pattern, replacement in REPLACED.items():
            command = re.sub(pattern, replacement, command)
        command = self._filled(command)
        print(f"$ {command}")
        assert set(_HOSTS.findall(command)) <= {"127.0.0.1"}, "replace this host, in departures.py"
        if ready := _first(_SERVERS, command):
            self._serve(command, ready)
            return
        # curl takes an error page for a success. Variables are kept for the next command.
        script = f'curl() {{ command curl -fsS "$@"; }}\n{command}\nenv -0 > ~/environment'
        self._finish(["/bin/bash", "-aeuo", "pipefail", "-c", script], self._filled(_first(ANSWERS, command)))
        exported = Path(self.environment["HOME"], "environment").read_text()
        self.environment = dict(entry.split("=", 1) for entry in exported.split("\0")[:-1])

    def _filled(self, text):
        def value(found):
            given = self.values[found[1]]
            return str(given() if callable(given) else given)

        return re.sub(r"(?<!\$)\{(\w+)\}", value, text)

    def _finish(self, arguments, typed=""):
        done = subprocess.run(
            arguments, cwd=self.folder, env=self.environment, input=typed, capture_output=True, text=True
        )
        print(done.stdout[-2000:], done.stderr, sep="", end="")
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr

    def _serve(self, command, ready):
        log = Path(self.environment["HOME"], f"{free_port()}.log")
        with log.open("w") as output:
            server = subprocess.Popen(
                ["/bin/bash", "-c", f"exec {command}"],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.callback(_interrupt, server, log)
        wait_for(lambda: ready in log.read_text() or server.poll() is not None, command, timeout=120)
        assert server.poll() is None, command


def _interrupt(server, log):
    server.send_signal(signal.SIGINT)
    try:
        assert server.wait(60) == 0
        assert "Traceback" not in log.read_text()
    finally:
        print(f"--- {server.args[-1]}\n{log.read_text()}")
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def _rehearse(written):
    words = shlex.split(written)
    if words[0] == "make":
        subprocess.run(["make", "--dry-run", *words[1:]], cwd=ROOT, check=True, capture_output=True)
    elif "sixc" in words:
        command, arguments = find(words[words.index("sixc") + 1 :])
        command.make_context(written, arguments)


def _first(table, command):
    return next((value for pattern, value in table.items() if re.search(pattern, command)), "")
