"""What is struck: devices, Mosquitto, a gateway, a cloud and its database, with a proxy on each link."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import msgspec
import psutil

from sixc_core.data.batch import Channel, Layout
from sixc_core.protocol.parcel import Parcel
from sixc_core.runtime.clock import SystemTime
from sixc_core.trust.identity import IdentityFile

from chaos.counter import NAMES, ledger_of
from support.postgres import Postgres
from support.proxy import Proxy
from support.site import Site
from support.waiting import wait_for

FLUSH_S = 1
_HERE = Path(__file__).parent
_LEDGER_BYTES = 8 * 200_000
_LAYOUT = Layout(tuple(Channel(name).under("count") for name in NAMES))


class Device:
    def __init__(self, plant, name, rows):
        self.name, self.rows, self.site = name, rows, plant.site
        self.ledgers, self.killed = [], set()
        self.forfeited = set()
        """Serial numbers that only a destroyed outbox held."""
        self._plant = plant
        toml = f'flush = "{FLUSH_S}s"\n[sensors.count]\ndriver = "{_HERE}/counter.py:Counter"\nrows = {rows}'
        self.site.environment = self._next_environment()
        self.process = self.site.start_device(name, toml)
        self.site.environment = plant.environment
        self.process.wait_for_log("connected to the gateway")
        self.stop()
        identity = IdentityFile(self.process.folder).load()
        self.key, self.link = identity.admission.key, Proxy(plant.gateway.mqtt_port)
        identity.addresses = (f"127.0.0.1:{self.link.port}",)
        self._identity = identity
        self.start()

    def start(self):
        # A device that cannot connect finds its gateway by broadcast, and would then keep off the proxy.
        IdentityFile(self.process.folder).save(self._identity)
        self.process.environment = self._next_environment()
        self.process.start()

    def is_measuring(self):
        return ledger_of(self.ledgers[-1])[0] > 0

    def kill(self):
        self.process.kill()
        self.killed.add(len(self.ledgers) - 1)

    def stop(self):
        wait_for(self.is_measuring, f"{self.name} to measure")
        assert self.process.stop() == 0, self.process.log

    def _next_environment(self):
        self.ledgers.append(self.site.folder / f"{self.name}-ledger.{len(self.ledgers)}")
        self.ledgers[-1].write_bytes(bytes(_LEDGER_BYTES))
        booted = time.time_ns() - SystemTime().ticks()
        return self._plant.skewed(self.name) | {
            "CHAOS_LEDGER": str(self.ledgers[-1]),
            "CHAOS_BOOTED": str(booted),
        }


class Plant:
    def __init__(self, folder, cleanup, *, devices, rows, database):
        self.postgres = Postgres() if database == "postgres" else None
        if self.postgres:
            cleanup.callback(self.postgres.close)
        site = self.site = Site(folder)
        cleanup.callback(self._close)
        self.uplink = Proxy(site.port)
        url = ["--database", self.postgres.new_database()] if self.postgres else []
        self.cloud = site.start_cloud("--public-url", f"http://127.0.0.1:{self.uplink.port}", *url)
        self.environment, site.environment = site.environment, self.skewed("gateway", site.environment)
        self.gateway = site.start_gateway(broker="mosquitto")
        self.devices = [Device(self, f"pi-{number}", rows) for number in range(1, devices + 1)]
        self.gateway.stop()
        self._old_copy = shutil.copytree(self.gateway.folder, folder / "old-gateway")
        self.gateway.start()
        wait_for(lambda: self.gateway.log.count("devices reach this gateway") == 2)
        wait_for(lambda: all(device.is_measuring() for device in self.devices))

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

    def swap_gateway_for_old_copy(self):
        """Of a stopped gateway. The next swap brings back what is there now."""
        folder = self.gateway.folder
        newer = shutil.copytree(folder, folder.with_name("newer-gateway"))
        self.forfeit(folder)
        shutil.rmtree(folder)
        self._old_copy.rename(folder)
        newer.rename(self._old_copy)

    def forfeit(self, folder, owner=None):
        """Note what the outbox of a stopped process holds, before it is destroyed."""
        devices = {device.key: device for device in self.devices}
        with closing(sqlite3.connect(folder / "outbox.sqlite")) as outbox:
            for (content,) in outbox.execute("SELECT content FROM records"):
                parcel = msgspec.msgpack.decode(content[4:], type=Parcel)
                if parcel.layout == _LAYOUT.id and parcel.body:
                    serials = parcel.unpack(_LAYOUT).values[0].astype(int).tolist()
                    (owner or devices[parcel.device]).forfeited.update(serials)

    def _close(self):
        for process in self.site.processes:
            process.kill()
