"""Wheels built from this checkout, services installed under a folder, and a stand-in for systemd."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from sixc_core.releases.source import wheel_name
from sixc_core.version import VERSION

CHECKOUT = Path(__file__).parents[2]


def build_wheel(folder, checkout=CHECKOUT):
    return Path(next(WheelBuilder(str(checkout)).build(directory=str(folder), versions=["standard"])))


def vary_wheel(wheel, version, prefixes=None):
    """The same wheel as another release, with code put in front of some of its modules."""
    varied = wheel.with_name(wheel_name(version))
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(varied, "w") as new:
        for name in old.namelist():
            content = (prefixes or {}).get(name, "").encode() + old.read(name)
            if name.endswith(("sixc_core/version.py", "/METADATA")):
                content = content.replace(VERSION.encode(), version.encode(), 1)
            elif name.endswith("/RECORD"):
                content = content.replace(f"sixc-{VERSION}.".encode(), f"sixc-{version}.".encode())
            new.writestr(name.replace(f"sixc-{VERSION}.", f"sixc-{version}."), content)
    return varied


def offline_pip(folder):
    """Variables with which a new environment finds the libraries of this one, but not its sixc."""
    folder.mkdir()
    for entry in Path(pytest.__file__).parents[1].iterdir():
        if "sixc" not in entry.name:
            (folder / entry.name).symlink_to(entry)
    return {
        "PYTHONPATH": str(folder),
        "PIP_NO_INDEX": "1",
        "PIP_COMPILE": "0",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_FIND_LINKS": "",
    }


def unit_settings(root, unit):
    lines = (root / "etc/systemd/system" / unit).read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))


class Service:
    """Does with an installed unit what systemd would: start, ExecStopPost, and start again."""

    def __init__(self, root, tier, environment):
        self.root, self.tier = root, tier
        self.data = root / f"var/lib/sixc-{tier}"
        self.log_file = root / "journal"
        self.popen = self._thread = None
        self._environment = environment
        self._unit = unit_settings(root, f"sixc-{tier}.service")
        self._lock = threading.Lock()
        self._wanted = False

    @property
    def log(self):
        return self.log_file.read_text()

    def tune(self, **settings):
        file = self.root / f"opt/sixc/{self.tier}/service.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | settings))

    def start(self):
        self.data.mkdir(parents=True, exist_ok=True)
        self.log_file.touch()
        self._wanted = True
        self._thread = threading.Thread(target=self._supervise)
        self._thread.start()
        return self

    def stop(self, number=signal.SIGTERM):
        with self._lock:
            self._wanted = False
            if self.popen:
                self.popen.send_signal(number)
        if self._thread:
            self._thread.join()

    def _supervise(self):
        while True:
            with self._lock:
                if not self._wanted:
                    return
                self.popen = self._spawn("ExecStart")
            self.popen.wait()
            if "ExecStopPost" in self._unit:
                self._spawn("ExecStopPost").wait()

    def _spawn(self, setting):
        words = [self._here(word) for word in shlex.split(self._unit[setting])[1:]]
        secrets = shlex.split(Path(self._here(self._unit["EnvironmentFile"][1:])).read_text())
        with self.log_file.open("a") as log:
            return subprocess.Popen(
                [sys.executable, *words],
                cwd=self.data,
                env=self._environment | dict(line.split("=", 1) for line in secrets),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _here(self, word):
        return f"{self.root}{word}" if word.startswith("/") else word
