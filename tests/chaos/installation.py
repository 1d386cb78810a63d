"""What is struck: devices, Mosquitto, a gateway, a cloud and its database, with a proxy on each link."""

import os
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import httpx2
import msgspec
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from sixc_core.data.batch import Channel, Layout
from sixc_core.data.encoding import decode_events
from sixc_core.data.events import Alert
from sixc_core.protocol.parcel import EVENTS, Parcel
from sixc_core.runtime.clock import SystemTime
from sixc_core.trust.identity import IdentityFile

from chaos.card import Card
from chaos.controls import cloud_rule, device_toml
from chaos.counter import NAMES, ledger_of
from chaos.ledger import NEVER, Ledger
from support.postgres import Postgres
from support.proxy import Proxy
from support.site import SIXC, Site
from support.waiting import wait_for

FLUSH_S = 1
_HERE = Path(__file__).parent
_LEDGER_BYTES = 8 * 200_000
_LAYOUT = Layout(tuple(Channel(name).under("count") for name in NAMES))


class Device:
    def __init__(self, installation, name, rows, cleanup):
        self.name, self.rows, self.site = name, rows, installation.site
        self.counts, self.killed = [], set()
        """The counter's file for each start, and the numbers of the starts that were killed."""
        self.unrecorded = set()
        """The starts of which the card keeps no record."""
        self.forfeited = set()
        """Serial numbers that only a destroyed outbox held."""
        self.forfeited_alerts = set()
        self.rolled_back = set()
        """Serial numbers that a cloud had stored since the backup that replaced it."""
        self.ledger = Ledger(self.site.folder / f"{name}-ledger")
        cleanup.callback(self.ledger.close)
        self.ram = self.site.folder / f"{name}-ram"
        """The service's runtime folder, which lasts until the Pi boots."""
        self.ram.mkdir()
        self.card, self._installation = Card(self.site.folder / name, cleanup), installation
        self.site.environment = self._next_environment()
        self.process = self.site.start_device(name, device_toml(FLUSH_S, rows))
        self.site.environment = installation.environment
        self.process.wait_for_log("connected to the gateway")
        self.stop()
        identity = IdentityFile(self.process.folder).load()
        self.key, self.link = identity.admission.key, Proxy(installation.gateway.mqtt_port)
        identity.addresses = (f"127.0.0.1:{self.link.port}",)
        self._identity = identity
        self.old_copy = OldCopy(self.process.folder)
        self.start()

    def start(self):
        # A device that cannot connect finds its gateway by broadcast, and would then keep off the proxy.
        with suppress(OSError):
            IdentityFile(self.process.folder).save(self._identity)
        self.process.environment = self._next_environment()
        self.ledger.downtimes[-1][1] = time.time_ns()
        self.process.start()

    def is_measuring(self):
        return ledger_of(self.counts[-1])[0] > 0

    def is_running(self):
        return self.process.popen.poll() is None

    def kill(self):
        if not self.is_running():
            self._installation.find("agents_that_exited", f"{self.name}: {self.process.log.splitlines()[-1]}")
        self.process.kill()
        self.killed.add(len(self.counts) - 1)

    def make_safe(self):
        """As the service does, however the agent has ended."""
        command = [*SIXC, "device", "safe", "--data", self.process.folder]
        with self.process.log_file.open("a") as log:
            subprocess.run(command, env=self.process.environment, stdout=log, stderr=log, timeout=120)
        self.ledger.downtimes.append([time.time_ns(), NEVER])

    def power_off(self):
        self.kill()
        self.make_safe()  # on a Pi, the firmware does this
        self.forget_ram()

    def forget_ram(self):
        shutil.rmtree(self.ram)
        self.ram.mkdir()

    def stop(self):
        wait_for(self.is_measuring, f"{self.name} to measure")
        assert self.process.stop() == 0, self.process.log
        self.ledger.downtimes.append([time.time_ns(), NEVER])

    def blocks(self):
        """For each start, the true time of each block that the counter took."""
        return [np.array(each[1 : 1 + each[0]]) for each in map(ledger_of, self.counts)]

    def stored(self, *names):
        query = {"channel": [f"count.{name}" for name in names], "format": "parquet"}
        reply = self.site.api.get(f"/api/devices/{self.name}/export", params=query, timeout=600)
        times, *columns = pq.read_table(pa.BufferReader(reply.raise_for_status().content)).columns
        return times.to_numpy().view(np.int64), np.array([column.to_numpy() for column in columns])

    def _next_environment(self):
        self.counts.append(self.site.folder / f"{self.name}-ledger/count.{len(self.counts)}")
        self.counts[-1].write_bytes(bytes(_LEDGER_BYTES))
        booted = time.time_ns() - SystemTime().ticks()
        own = {"CHAOS_LEDGER": str(self.counts[-1]), "CHAOS_BOOTED": str(booted)}
        own["RUNTIME_DIRECTORY"] = str(self.ram)
        return self._installation.skewed(self.name) | self.ledger.environment | own


class OldCopy:
    """Of the data folder of a stopped process."""

    def __init__(self, folder):
        self._folder = folder
        self._copy = shutil.copytree(folder, folder.with_name(f"old-{folder.name}"))

    def swap(self):
        """The next swap brings back what is there now. The folder itself stays, as it may be a mount."""
        newer = self._copy.with_name(f"newer-{self._folder.name}")
        newer.mkdir()
        for source, target in ((self._folder, newer), (self._copy, self._folder)):
            for entry in list(source.iterdir()):
                shutil.move(entry, target)
        newer.replace(self._copy)


class Installation:
    def __init__(self, folder, cleanup, *, devices, rows, database, say):
        self.say = say
        self.postgres = Postgres() if database == "postgres" else None
        if self.postgres:
            cleanup.callback(self.postgres.close)
        site = self.site = Site(folder)
        cleanup.callback(self._close)
        self.findings = []
        """Each a field of the verdict, and what was seen."""
        self.raised = set()
        """The device, rule and input value of each alert that a cloud has listed."""
        self.cloud_skews = set()
        self.uplink = Proxy(site.port)
        url = ["--database", self.postgres.new_database()] if self.postgres else []
        plain, site.environment = site.environment, self.skewed("cloud", site.environment)
        self.cloud = site.start_cloud("--public-url", f"http://127.0.0.1:{self.uplink.port}", *url)
        self.cloud.environment = dict(self.cloud.environment)
        self.environment = plain | {"SIXC_URL": site.url, "SIXC_TOKEN": site.token}
        site.environment = self.skewed("gateway")
        self.gateway = site.start_gateway(broker="mosquitto")
        self.devices = [Device(self, f"pi-{number}", rows, cleanup) for number in range(1, devices + 1)]
        for device in self.devices:
            wait_for(partial(site.value, device.name, "door"), "the cloud rule's channel")
            site.post("/api/rules", cloud_rule(device.name))
        self.gateway.stop()
        self.old_gateway = OldCopy(self.gateway.folder)
        self.gateway.start()
        wait_for(lambda: self.gateway.log.count("devices reach this gateway") == 2)
        wait_for(lambda: all(device.is_measuring() for device in self.devices))

    def find(self, field, text):
        self.findings.append((field, text))
        self.say(f"FOUND {field.replace('_', ' ')}: {text}")

    def skewed(self, name, environment=None):
        (file := self.skew_file(name)).touch()
        return (environment or self.environment) | {
            "PYTHONPATH": f"{_HERE}/skew:{os.environ.get('PYTHONPATH', '')}",
            "CHAOS_SKEW": str(file),
        }

    def skew_file(self, name):
        return self.site.folder / f"{name}.skew"

    def broker(self):
        def running():
            children = psutil.Process(self.gateway.popen.pid).children()
            return next((child for child in children if child.status() != psutil.STATUS_ZOMBIE), None)

        return wait_for(running, "Mosquitto")

    def firing_at_gateway(self):
        """Each device and rule in its metrics, which have the same source as Home Assistant's messages."""
        token = (self.gateway.folder / "local-token").read_text().strip()
        reply = httpx2.get(
            f"https://127.0.0.1:{self.gateway.https_port}/metrics",
            headers={"Authorization": f"Bearer {token}"},
            verify=False,  # its certificate names a key, and no address
            trust_env=False,
            timeout=60,
        )
        return set(re.findall(r'alert_firing{device="(.+?)",rule="(.+?)"', reply.raise_for_status().text))

    def alerts(self, **query):
        return self.site.get("/api/alerts", limit=10_000, **query)

    def note_raised(self):
        for each in self.alerts():
            self.raised |= {(each["device"], each["rule"], value) for value in each["inputs"].values()}

    def back_up(self):
        self._backed_up = [device.stored("serial")[1][0] for device in self.devices]
        self.site.sixc("backup", self.site.folder / "backup.tar")

    def restore_cloud(self):
        """Note what the running cloud has that the backup lacks, and leave it stopped and replaced."""
        self.uplink.cut()
        self.note_raised()
        for device, kept in zip(self.devices, self._backed_up, strict=True):
            device.rolled_back.update(np.setdiff1d(device.stored("serial")[1][0], kept).astype(int).tolist())
            device.ledger.cloud_restores.append(time.time_ns())
        self.cloud.kill()
        self.uplink.heal()
        shutil.rmtree(self.cloud.folder)
        self.site.sixc("cloud", "restore", self.site.folder / "backup.tar", "--data", self.cloud.folder)
        if self.postgres:
            url, arguments = self.postgres.new_database(), self.cloud.arguments
            self.site.sixc("cloud", "move", "--database", url, "--data", self.cloud.folder)
            arguments[arguments.index("--database") + 1] = url
        token = (self.cloud.folder / "admin-token").read_text().strip()
        self.site.api.headers["Authorization"] = f"Bearer {token}"
        self.environment["SIXC_TOKEN"] = token

    def forfeit(self, folder, owner=None):
        """Note what the outbox of a stopped process holds, before it is destroyed."""
        devices = {device.key: device for device in self.devices}
        with closing(sqlite3.connect(folder / "outbox.sqlite")) as outbox:
            for (content,) in outbox.execute("SELECT content FROM records"):
                parcel = msgspec.msgpack.decode(content[4:], type=Parcel)
                if not parcel.body or not (device := owner or devices.get(parcel.device)):
                    continue
                if parcel.layout == _LAYOUT.id:
                    device.forfeited.update(parcel.unpack(_LAYOUT).values[0].astype(int).tolist())
                elif parcel.layout == EVENTS:
                    for alert in (
                        each for each in decode_events(parcel.body, parcel.rows) if isinstance(each, Alert)
                    ):
                        device.forfeited_alerts |= {(alert.rule, value) for value in alert.values.values()}

    def _close(self):
        for process in self.site.processes:
            process.kill()
