"""Starts the tiers in turn, tells the user where to look, and narrates the alerts."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sixc.client import Client
from sixc.demo.tiers import DemoTier
from sixc.tiers import stop_together
from sixc_core.data.instants import parse_instant
from sixc_core.errors import ConfigError
from sixc_core.runtime.addresses import Address, is_loopback
from sixc_core.runtime.folders import claimed
from sixc_core.runtime.workers import Workers

if TYPE_CHECKING:
    from sixc_core.data.batch import Batch  # NumPy loads while the cloud starts

_USUAL_ADDRESS = Address("127.0.0.1", 8000)
_GATEWAY = "demo-site"
_LINK_VALID_S = 7 * 86_400


@dataclass
class Scene:
    configs: dict[str, Path]
    """By the device's name, as are `tags` and `past`."""
    story: str
    tags: dict[str, list[str]] = field(default_factory=dict)
    past: dict[str, "Batch"] = field(default_factory=dict)
    """Readings to store for the time before the start, which is their time 0."""


Stage = Callable[[Path], Scene]
"""Writes the devices' files into a folder."""


class _InterruptedError(Exception):
    pass


def run_demo(folder: Path, listen: Address | None, stage: Stage) -> None:
    workers = Workers()
    workers.stop_on_signals()
    with claimed(folder / "site") as site, ExitStack() as cleanup:
        try:
            _Show(folder, site, workers, cleanup).play(_free_address(listen), stage)
        except _InterruptedError:
            print("\nStopping. The data stays in", folder, flush=True)
    workers.raise_failure()


class _Show:
    def __init__(self, folder: Path, site: Path, workers: Workers, cleanup: ExitStack) -> None:
        self._folder = folder
        self._site = site
        self._workers = workers
        self._cleanup = cleanup
        self._tiers: list[DemoTier] = []

    def play(self, listen: Address, stage: Stage) -> None:
        print("Starting a cloud, a gateway and the devices ...", flush=True)
        cloud = self._start("cloud", ["cloud", "run", "--listen", str(listen), "--data", str(self._folder)])
        scene = stage(self._site)
        self._wait_for(lambda: cloud.has_logged("the cloud is at"))
        url = (
            f"http://{listen}"
            if is_loopback(listen.host)
            else f"https://{Address(listen.reachable_as()[0], listen.port)}"
        )
        client = Client(url, (self._folder / "admin-token").read_text())
        self._start_gateway(client)
        devices = [self._start_device(client, name, scene) for name in scene.configs]
        self._cleanup.callback(stop_together, devices)  # together, and before their gateway
        self._wait_for(lambda: all(device.has_logged("connected to the gateway") for device in devices))
        link = client.call("POST", "sign-in-links", body={"valid_s": _LINK_VALID_S})["url"]
        print(f"\n    {link}\n\nOpen this link; it signs you in. {scene.story}\n", flush=True)
        print(
            f"For the command line:  export SIXC_URL={url} SIXC_TOKEN=$(cat '{self._folder / 'admin-token'}')"
        )
        print("Ctrl-C stops the demo.\n", flush=True)
        self._narrate(client, [device for device in devices if device.name == "replay"])

    def _start_gateway(self, client: Client) -> None:
        settings = self._site / "gateway.toml"
        settings.write_text('flush = "0s"  # loopback is not metered\n')
        token = client.call("POST", "gateways", body={"name": _GATEWAY})["token"]
        ports = ["--mqtt", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        arguments = ["gateway", "run", str(settings), *ports, "--data", str(self._site / "gateway")]
        gateway = self._start("gateway", arguments, token)
        self._wait_for(lambda: gateway.has_logged("connected to the cloud"))
        self._wait_for(lambda: any(each["online"] for each in client.call("GET", "gateways")))

    def _start_device(self, client: Client, name: str, scene: Scene) -> DemoTier:
        device = {"name": name, "gateway": _GATEWAY, "tags": scene.tags.get(name, [])}
        token = client.call("POST", "devices", body=device)["token"]
        if name in scene.past:
            _store_past(client, name, scene.past[name])
        arguments = ["device", "run", str(scene.configs[name]), "--data", str(self._site / name)]
        return self._start(name, arguments, token)

    def _start(self, name: str, arguments: list[str], join: str = "") -> DemoTier:
        self._tiers.append(tier := DemoTier(name, arguments, self._site, join))
        self._cleanup.callback(stop_together, [tier])
        return tier

    def _narrate(self, client: Client, playing: list[DemoTier]) -> None:
        told = {alert["id"]: alert["state"] for alert in client.call("GET", "alerts", limit=50)}
        while True:
            self._pause(0.5)
            for alert in reversed(client.call("GET", "alerts", limit=50)):
                if told.get(alert["id"]) != alert["state"]:
                    told[alert["id"]] = alert["state"]
                    _say(f"{alert['device']}: {alert['rule']} is {alert['state']}")
            if playing and playing[0].has_logged("has delivered everything"):
                _say("The recording has ended; the dashboard stays up.")
                playing = []

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._pause(0.03)

    def _pause(self, seconds: float) -> None:
        if self._workers.stopping.wait(seconds):
            raise _InterruptedError
        for tier in self._tiers:
            tier.check()


def _store_past(client: Client, device: str, past: "Batch") -> None:
    """Only for the time since an earlier demo's last reading."""
    now = time.time_ns()
    known = client.call("GET", "devices", device)["channels"].get(past.layout.names[0])
    since = parse_instant(known["time"], now) if known else 0
    if len(rows := past[past.times + now > since + past.layout.channels[0].period_ns]):
        times, values = (rows.times + now).tolist(), rows.values.tolist()
        readings = {"channels": past.layout.channels, "time_ns": times, "values": values}
        client.call("POST", "devices", device, "import", body=readings)


def _say(news: str) -> None:
    print(f"{time.strftime('%H:%M:%S')}  {news}", flush=True)


def _free_address(wanted: Address | None) -> Address:
    """The one that was asked for. Otherwise the usual one or, if that is taken, any port."""
    try:
        listener = (wanted or _USUAL_ADDRESS).listen("--listen")
    except ConfigError:
        if wanted:
            raise
        listener = Address(_USUAL_ADDRESS.host, 0).listen("--listen")
    with listener:
        return Address((wanted or _USUAL_ADDRESS).host, listener.getsockname()[1])
