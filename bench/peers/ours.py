"""sixc as shipped: TLS and authentication to a real cloud, durable commits, and the default flush."""

import re
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from bench.measuring import scratch_site
from bench.peers.contender import Contender, Devices, Setting
from bench.peers.load import DEVICES, VALUES, Sample, number_of
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import MILLISECOND
from sixc_core.data.encoding import encode_rows
from sixc_core.data.instants import parse_instant
from sixc_core.forwarding.link import Unconcerned
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel
from sixc_core.runtime.clock import UTC, Anchor
from sixc_core.trust.identity import IdentityFile
from sixc_core.trust.tokens import JoinToken
from sixc_device.uplink.gateway_link import GatewayLink
from sixc_gateway.settings import GatewaySettings

from support.neighbours import PASSWORD
from support.site import Site, free_port
from support.waiting import wait_for
from support.wide_area import start_cloud_behind_tls

DEFAULT_FLUSH = f"flush = {float(GatewaySettings().flush)}\n"

_SOURCE = '[sources.load]\nformat = "json"\ntopic = "sensor/{device}/data"\ntime = "ts"\n'
_LAYOUT = Layout(tuple(map(Channel, VALUES)))
_RUN = 1


class Sixc(Contender):
    """Behind the Mosquitto that it starts itself, which it reads over TLS."""

    name = "sixc"
    site_broker = "mosquitto"

    def __init__(self, folder: Path, cleanup: ExitStack, setting: Setting) -> None:
        super().__init__(folder, cleanup, setting)
        self.site = cleanup.enter_context(scratch_site())
        self.link = start_cloud_behind_tls(self.site)
        cleanup.callback(self.link.close)
        self._gateway = self.site.start_gateway("plant", self.site_broker, DEFAULT_FLUSH + self._settings())
        cleanup.callback(self._gateway.stop)  # its Mosquitto must have ended before its folder goes

    @property
    def pid(self) -> int:
        return int(self._gateway.popen.pid)

    @property
    def broker_pid(self) -> int | None:
        children = (child.pid for child in psutil.Process(self.pid).children())
        return super().broker_pid or next(children, None)

    def start(self) -> None:
        self._gateway.start()

    def kill(self) -> None:
        self._gateway.kill()

    def progress(self) -> int:
        metrics = self.site.api.get("/metrics").text
        return int(float(re.findall(r"(?m)^sixc_stored_readings_total (\S+)", metrics)[0])) // len(VALUES)

    def delivered(self) -> Counter[int]:
        rows = (row for device in range(DEVICES) for row in self.site.export(f"dev{device}"))
        return Counter(number_of(parse_instant(row["time"], 0) // MILLISECOND) for row in rows)

    def _settings(self) -> str:
        self.port = free_port()
        client = f'clients.devices = {{ password = "{PASSWORD}", source = "load" }}\n'
        return f'plain_mqtt = "127.0.0.1:{self.port}"\n{client}{_SOURCE}'


class SixcOnYourBroker(Sixc):
    """Behind a Mosquitto like the peers', which outlives it."""

    name = "sixc, on the peers' broker"

    def _settings(self) -> str:
        self.start_broker()
        return f'{_SOURCE}broker = "mqtt://127.0.0.1:{self.port}"\n'


class SixcWithAgents(Sixc):
    """The same samples as frames from sixc's own devices, which are all that the embedded broker serves."""

    name = "sixc, frames from its agents"

    def __init__(self, folder: Path, cleanup: ExitStack, setting: Setting) -> None:
        super().__init__(folder, cleanup, setting)
        self._rows: Counter[int] = Counter()

    def connect_devices(self) -> Devices:
        return _Agents(self.site, self.folder)

    def payload(self, device: int, samples: list[Sample]) -> bytes:
        times = np.array([sample["ts"] for sample in samples]) * MILLISECOND
        body = encode_rows(times, np.array([[sample[name] for sample in samples] for name in VALUES]))
        first = self._rows[device]
        self._rows[device] += len(samples)
        parcel = Parcel("", _RUN, _LAYOUT.id, first, len(samples), UTC, 0, body)
        return wire.encode(wire.Frame(first, Lane.LIVE, [parcel], [] if first else [_LAYOUT]))

    def _settings(self) -> str:
        return ""


class SixcEmbedded(SixcWithAgents):
    name = "the same, embedded broker"
    site_broker = "embedded"


class _Agents:
    """The agent's link, fed with ready frames: ten whole agents would crowd the machine."""

    def __init__(self, site: Site, folder: Path) -> None:
        self._links = []
        for device in range(DEVICES):
            (data := folder / f"dev{device}").mkdir()
            token = JoinToken.parse(site.enroll("device", data.name, gateway="plant"), "device")
            self._links.append(link := GatewayLink(IdentityFile(data), token))
            threading.Thread(target=link.run, args=[Unconcerned()], daemon=True).start()
        wait_for(lambda: not any(link.problem for link in self._links), "the agents' links")
        for link in self._links:
            link.send(wire.encode(wire.Hello(1, Anchor(2, 0, UTC), wire.Health(_RUN, "simulated", 1, True))))

    def send(self, device: int, payload: bytes) -> None:
        self._links[device].send(payload)

    def close(self) -> None:
        for link in self._links:
            link.close()
