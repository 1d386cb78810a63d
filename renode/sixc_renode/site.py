"""The real cloud and gateway that the board joins, and what a test asks of that cloud."""

import csv
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sixc.client import Client
from sixc.commands.registry import upload_file
from sixc_renode.host import running
from sixc_renode.network import GATEWAY_ADDRESS

SIXC = [sys.executable, "-m", "sixc"]
GATEWAY = "renode"


@contextmanager
def serving(port: int, folder: Path, logs: Path) -> Iterator[None]:
    """Runs both, and names the cloud in SIXC_URL and SIXC_TOKEN for this process and its children."""
    token_file = folder / "cloud/admin-token"
    cloud = [*SIXC, "cloud", "run", "--data", str(token_file.parent), "--listen", f"127.0.0.1:{port}"]
    with running(cloud, logs / "cloud.log", lambda: token_file.exists() and token_file.read_text()):
        os.environ["SIXC_URL"] = f"http://127.0.0.1:{port}"
        os.environ["SIXC_TOKEN"] = token_file.read_text().strip()
        client = Client.configured()
        token = client.call("POST", "gateways", body={"name": GATEWAY})["token"]
        gateway = [*SIXC, "gateway", "run", "--data", str(folder / "gateway"), "--join", token]
        gateway += ["--mqtt", f"{GATEWAY_ADDRESS}:8883", "--http", f"{GATEWAY_ADDRESS}:8444"]
        with running(gateway, logs / "gateway.log", lambda: client.call("GET", "gateways")[0]["online"]):
            yield


class Reading(NamedTuple):
    time_s: float
    """Since 1970."""
    value: float


class CloudDevice:
    """A newly enrolled device, as the cloud's API shows it."""

    def __init__(self) -> None:
        self._client = Client.configured()
        self.name = f"pi-{len(self._client.call('GET', 'devices')) + 1}"
        invitation = self._client.call("POST", "devices", body={"name": self.name, "gateway": GATEWAY})
        self.join_token: str = invitation["token"]

    def status(self) -> dict[str, Any]:
        return dict(self._client.call("GET", "devices", self.name))

    def alerts(self, rule: str) -> list[dict[str, Any]]:
        """Those that are firing first, then the newest."""
        return [
            alert for alert in self._client.call("GET", "alerts", device=self.name) if alert["rule"] == rule
        ]

    def deploy(self, name: str, file: Path) -> None:
        body = {"model": upload_file(self._client, file, name), "name": name, "devices": [self.name]}
        self._client.call("POST", "rollouts", body=body)

    def model(self, name: str) -> dict[str, Any]:
        listed = (
            each for each in self._client.call("GET", "devices", self.name, "models") if each["name"] == name
        )
        return dict(next(listed, {"name": name, "model": "", "progress": None}))

    def readings(self, channel: str) -> list[Reading]:
        if channel not in self.status()["channels"]:
            return []
        export = Path(tempfile.gettempdir(), "export.csv")
        self._client.download(export, "devices", self.name, "export", channel=channel)
        _, *rows = csv.reader(export.read_text().splitlines())
        return [Reading(datetime.fromisoformat(time).timestamp(), float(cell)) for time, cell in rows if cell]
