"""A device's forwarder, a gateway's forwarder and the cloud's writer in one thread, on real SQLite files.

The links are lists that the test empties, so it decides what is lost, repeated or overtaken, and when.
"""

import numpy as np

from sixc_cloud.app import FEATURES
from sixc_cloud.features.fleet.status import list_devices
from sixc_cloud.ingest.ledger import load_losses
from sixc_cloud.ingest.writer import Writer
from sixc_cloud.machines.records import machines
from sixc_cloud.platform.db.database import Database, local_url
from sixc_cloud.platform.live.events import Live
from sixc_cloud.readings.chunks import chunks, read_channels
from sixc_cloud.readings.streams import load_streams
from sixc_core.blobs.store import BlobStore
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import MILLISECOND, SECOND, Duration
from sixc_core.data.events import RunStart
from sixc_core.data.instants import EARLIEST, LATEST
from sixc_core.forwarding.mqtt import down_topic
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane
from sixc_device.processing.pipeline import Pipeline
from sixc_device.processing.send_buffer import SendBuffer
from sixc_device.processing.state import PipelineState
from sixc_device.uplink.forwarder import DeviceForwarder
from sixc_device.uplink.runs import note_run
from sixc_gateway.faults import Faults
from sixc_gateway.forwarding.forwarder import GatewayForwarder
from sixc_gateway.forwarding.metering import Meter
from sixc_gateway.settings import GatewaySettings
from sixc_gateway.sources.places import SourceContext

from support.clocks import FakeSystem

LAYOUT = Layout((Channel("serial"),))
GATEWAY_ID, DEVICE_ID, KEY = 1, 2, "d1"


class Wire:
    """One direction of a link."""

    peer, problem = "the peer", ""

    def __init__(self):
        self.messages = []
        self.dropped = False

    def send(self, payload):
        self.messages.append(payload)

    def publish(self, topic, payload):
        if topic == down_topic(KEY):
            self.send(payload)

    def admit(self, verifiers):
        """There is no broker to keep anyone out."""

    def drop(self):
        self.dropped = True

    def take_all(self):
        taken, self.messages = self.messages, []
        return taken


def new_database(url):
    database = Database(url)
    with database.write() as connection:
        if connection.execute(machines.select()).first():
            return database
        connection.execute(machines.insert().values(id=GATEWAY_ID, kind="gateway", name="plant", key="g1"))
        connection.execute(
            machines.insert().values(id=DEVICE_ID, kind="device", name="pump", key=KEY, gateway_id=GATEWAY_ID)
        )
    return database


class Chain:
    def __init__(self, folder, *, device_limit=10**9, gateway_limit=10**9, **settings):
        self.settings = GatewaySettings(**{"flush": Duration(1)} | settings)
        self.folder = folder
        self.limits = device_limit, gateway_limit
        self.device_system, self.gateway_system = FakeSystem(), FakeSystem()
        self.to_gateway, self.to_device, self.to_cloud, self.from_cloud = Wire(), Wire(), Wire(), Wire()
        self.database = new_database(local_url(folder))
        self.writer = Writer(self.database, FEATURES, Live(), self.cloud_time)
        self.layouts = {}
        self.cloud_error, self.cloud_synchronised, self.cloud_provisional = 0, False, False
        self.desired_by_device = []
        self.taken = {}
        """The true time of each reading, by its value."""
        self.start_device()
        self.start_gateway()

    def close(self):
        self.device.outbox.close()
        self.gateway.outbox.close()
        self.database.close()

    def start_device(self):
        outbox = Outbox(self.folder / "device.sqlite", self.limits[0], self.device_system)
        self.buffer = SendBuffer()
        self.device = DeviceForwarder(
            outbox,
            self.to_gateway,
            Pipeline(self.buffer, outbox.clock.ticks, outbox.run, PipelineState(), outbox.clock.utc),
            BlobStore(self.folder / "device-models"),
            lambda desired: self.desired_by_device.append(desired),
        )
        self.buffer.add_event(
            RunStart(outbox.clock.ticks(), note_run(self.folder, outbox.run, joining=False), [])
        )
        self.device.save()

    def start_gateway(self):
        outbox = Outbox(self.folder / "gateway.sqlite", self.limits[1], self.gateway_system)
        entrance = wire.Entrance(("127.0.0.1",), 1, 2)
        self.meter, self.faults = Meter(), Faults()
        self.gateway = GatewayForwarder(
            outbox,
            self.to_cloud,
            self.to_device,
            entrance,
            self.settings,
            BlobStore(self.folder / "gateway-models"),
            self.meter,
            self.faults,
        )
        self.gateway.link_message("", wire.encode(wire.Roster({KEY: "verifier"})))
        self.step()

    def source_context(self):
        gateway = self.gateway
        watches = gateway.cloud_rules.watches
        return SourceContext(
            "g1", gateway.devices, gateway.writer, self.faults, watches, gateway.after_commit
        )

    def add_device(self, key):
        """Another one at the site, whose messages the test makes up."""
        with self.database.write() as connection:
            connection.execute(
                machines.insert().values(kind="device", name=key, key=key, gateway_id=GATEWAY_ID)
            )
        self.gateway.link_message("", wire.encode(wire.Roster({KEY: "verifier", key: "verifier"})))
        self.step()

    def crash_device(self, *, reboot_s=None):
        """Nothing is saved. With `reboot_s` it is a power cut of that length."""
        self.device.outbox.close()
        if reboot_s is not None:
            self.gateway_system.advance(reboot_s)
            self.device_system = FakeSystem(
                self.gateway_system.true_time() - FakeSystem().now, kernel_boot=str(self.device.outbox.run)
            )
        self.start_device()

    def crash_gateway(self, *, reboot=False):
        self.gateway.outbox.close()
        if reboot:
            self.gateway_system = FakeSystem(
                self.gateway_system.true_time() - FakeSystem().now, kernel_boot=str(self.gateway.outbox.run)
            )
        self.start_gateway()

    def connect_device(self):
        self.to_gateway.dropped = False
        self.device.link_up()
        self.step()

    def connect_gateway(self):
        self.to_cloud.dropped = False
        self.to_cloud.take_all()  # a WebSocket's messages end with it
        self.from_cloud.take_all()
        self.layouts = {}
        self.gateway.link_up()
        self.step()

    def measure(self, rows=1, lane=Lane.LIVE):
        """Readings whose values count up. Gives the values."""
        values = np.arange(rows, dtype=float) + len(self.taken)
        self.taken |= dict.fromkeys(values.tolist(), self.device_system.true_time())
        self.buffer.add(Batch(LAYOUT, np.full(rows, self.device_system.now), values[None]), lane)
        return values.tolist()

    def wait(self, seconds):
        """Each forwarder wakes when it has asked to, as its thread would."""
        remaining = round(seconds * SECOND)
        while remaining:
            pause = min(remaining, max(self.step(), MILLISECOND))
            self.device_system.now += pause
            self.gateway_system.now += pause
            remaining -= pause
        self.step()

    def step(self):
        """Gives the nanoseconds until a forwarder has more to do."""
        for forwarder in (self.device, self.gateway):
            forwarder.run_posted()
        return min(forwarder.turn() - forwarder.clock.ticks() for forwarder in (self.device, self.gateway))

    def deliver(self, link, payload):
        if link is self.to_gateway:
            self.gateway.from_device(KEY, payload)
        elif link is self.to_device:
            self.device.link_message("", payload)
        elif link is self.from_cloud:
            self.gateway.link_message("", payload)
        else:
            self._reach_cloud(wire.read_upward(payload))
        self.step()

    def flow(self, seconds, *, site=True, uplink=True):
        """Let time pass. The links that are named carry everything; the others lose it."""
        self.step()
        for _ in range(round(seconds * 4)):
            if site and self.to_gateway.dropped:
                self.connect_device()
            if uplink and self.to_cloud.dropped:
                self.connect_gateway()
            working = (self.to_gateway, self.to_device) * site + (self.to_cloud, self.from_cloud) * uplink
            while busy := next((link for link in working if link.messages), None):
                self.deliver(busy, busy.messages.pop(0))
            for link in (self.to_gateway, self.to_device, self.to_cloud, self.from_cloud):
                link.take_all()
            self.wait(0.25)

    def cloud_time(self):
        return self.gateway_system.true_time() + self.cloud_error

    def stored(self):
        """(value, time) of each stored reading, in the order of an export."""
        with self.database.read() as connection:
            streams = [each for each in load_streams(connection) if each.layout == LAYOUT]
            times, (values,) = read_channels(connection, streams, ["serial"], EARLIEST, LATEST)
        return list(zip(values.tolist(), times.tolist(), strict=True))

    def estimated_rows(self):
        with self.database.read() as connection:
            return sum(row.rows for row in connection.execute(chunks.select().where(chunks.c.estimated)))

    def losses(self):
        with self.database.read() as connection:
            return load_losses(connection)[DEVICE_ID]

    def latest(self):
        with self.database.read() as connection:
            return list_devices(connection, self.cloud_time())[0].channels["serial"].value

    def _reach_cloud(self, message):
        if isinstance(message, wire.Hello):
            standing = self.cloud_synchronised, self.cloud_provisional
            self.from_cloud.send(wire.encode(wire.Welcome(message.ticks, self.cloud_time(), True, *standing)))
            return
        self.layouts |= {layout.id: layout for layout in message.layouts}
        committed = self.writer.submit(GATEWAY_ID, message, self.layouts)
        self.writer.stop()
        self.writer.run()
        if not committed.exception():
            self.from_cloud.send(wire.encode(committed.result()))
