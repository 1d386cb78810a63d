"""The peers come from their registries into build/peers, once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

NODE_RED, THINGSBOARD, MQTT_IO = "4.1.18", "3.8.5", "2.7.0"

_FOLDER = Path(__file__).parents[2] / "build" / "peers"


def mosquitto() -> str:
    return _program("mosquitto", "sudo apt install mosquitto")


def mosquitto_version() -> str:
    return subprocess.run([mosquitto(), "-h"], capture_output=True, text=True).stdout.split()[2]


def node_red() -> list[str]:
    """The command that starts it."""
    node, folder = _program("node", "sudo apt install nodejs npm"), _FOLDER / "node-red"
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    if not _is_installed(folder, NODE_RED):
        npm = _program("npm", "sudo apt install npm")
        _install(folder, NODE_RED, [npm, "install", "--prefix", folder, f"node-red@{NODE_RED}", *quiet])
    return [node, str(folder / "node_modules/node-red/red.js")]


def thingsboard() -> Path:
    """Its virtual environment."""
    return _environment("thingsboard-gateway", THINGSBOARD)


def mqtt_io() -> Path:
    """Its virtual environment."""
    return _environment("mqtt-io", MQTT_IO, "setuptools")


def _program(name: str, remedy: str) -> str:
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or sys.exit(f"this benchmark needs {name}: {remedy}")


def _environment(package: str, version: str, *more: str) -> Path:
    folder = _FOLDER / package
    if not _is_installed(folder, version):
        pip = [folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check"]
        _install(
            folder, version, [sys.executable, "-m", "venv", folder], [*pip, f"{package}=={version}", *more]
        )
    return folder


def _is_installed(folder: Path, version: str) -> bool:
    return (folder / f"installed-{version}").exists()


def _install(folder: Path, version: str, *commands: list[str | Path]) -> None:
    print(f"installing {folder.name} {version}", file=sys.stderr, flush=True)
    for command in commands:
        if subprocess.run(command, stdout=sys.stderr).returncode:
            sys.exit(f"cannot install {folder.name} {version}: see the messages above")
    (folder / f"installed-{version}").touch()
