"""A `CloudApp` with a real gateway on its WebSocket. Either can be put back to an earlier state."""

import shutil
import socket
import threading
from collections import Counter
from contextlib import suppress
from itertools import count

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from sixc_cloud.app import FEATURES
from sixc_cloud.features.storage.backup import move_store, restore_backup
from sixc_cloud.machines.enrolment import admit
from sixc_cloud.machines.records import find
from sixc_core.blobs.store import BlobStore
from sixc_core.data.durations import SECOND, Duration
from sixc_core.data.encoding import encode_events, encode_rows
from sixc_core.forwarding.mqtt import down_topic
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import mark_of
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel
from sixc_core.runtime.clock import UTC, Anchor
from sixc_core.runtime.http_server import serve_http
from sixc_core.runtime.workers import Workers
from sixc_core.trust.identity import JoinRequest
from sixc_core.trust.tokens import JoinToken, verifier
from sixc_gateway.faults import Faults
from sixc_gateway.forwarding.forwarder import GatewayForwarder
from sixc_gateway.forwarding.metering import Meter
from sixc_gateway.settings import GatewaySettings

from support.chain import Wire
from support.clocks import FakeSystem
from support.cloud_app import CloudApp
from support.postgres import ON_POSTGRES, chosen_database
from support.scripted_fleet import AIR
from support.waiting import wait_for


class Device:
    """It follows each order that its gateway passes on."""

    def __init__(self, key, run):
        self.key, self.run, self.rows, self.desired = key, run, Counter(), wire.Desired(key)

    @property
    def config(self):
        return "".join(layer.toml for layer in self.desired.layers)

    def hello(self):
        state = {
            "config": wire.Applied(self.desired.config_version),
            "model_orders": mark_of(self.desired.models),
        }
        health = wire.Health(self.run, "1", 1, True, **state)
        return wire.Hello(0, Anchor(1, 0, UTC), health, checkpoint=self.desired.checkpoint)

    def frame(self, layout_id, rows, body):
        parcel = Parcel("", self.run, layout_id, self.rows[self.run, layout_id], rows, UTC, 0, body)
        self.rows[self.run, layout_id] += rows
        return wire.Frame(1, Lane.LIVE, [parcel], [AIR])


class Gateway:
    def __init__(self, folder, key, secret):
        self.file, self.key, self.secret = folder / f"{key}.sqlite", key, secret
        self.devices, self.system = {}, FakeSystem()
        self.up, self.socket = Wire(), None
        self.start()

    def start(self):
        outbox, entrance = Outbox(self.file, 10**9, self.system), wire.Entrance(("127.0.0.1",), 1, 2)
        settings = GatewaySettings(flush=Duration(1))
        self.forwarder = GatewayForwarder(
            outbox, self.up, self, entrance, settings, BlobStore(self.file.with_suffix("")), Meter(), Faults()
        )

    def admit(self, verifiers):
        """There is no broker to keep anyone out."""

    def publish(self, topic, payload):
        order = wire.read_downward(payload)
        for device in self.devices.values():
            if topic == down_topic(device.key) and isinstance(order, wire.Desired):
                device.desired = order

    def connect(self, cloud_app):
        self.disconnect()
        self._cloud_app, self.up.dropped = cloud_app, False
        headers = {"Authorization": f"Bearer {self.key}.{self.secret}"}
        self.socket = connect(
            f"ws://127.0.0.1:{cloud_app.port}/uplink", additional_headers=headers, proxy=None
        )
        self.forwarder.link_up()
        self._listener = threading.Thread(target=self._listen, args=(self.socket,), daemon=True)
        self._listener.start()

    def _listen(self, link):
        with suppress(ConnectionClosed):
            while True:
                self.forwarder.link_message("", link.recv())

    @property
    def was_dropped(self):
        return bool(self.socket) and not self._listener.is_alive()

    def disconnect(self):
        if self.socket:
            self.socket.close()
            self._listener.join()
        self.socket = None
        self.forwarder.link_down()
        self.turn()

    def turn(self):
        if self.socket and self.up.dropped:  # its clock runs fast, so a busy machine can look like a stall
            self.connect(self._cloud_app)
        self.system.advance(0.25)
        for device in self.devices.values():
            self.forwarder.from_device(device.key, wire.encode(device.hello()))
        self.forwarder.run_posted()
        self.forwarder.turn()
        for payload in self.up.take_all():
            if self.socket:
                with suppress(ConnectionClosed):
                    self.socket.send(payload)

    def copy(self):
        """It is stopped for that."""
        self._stop()
        copy = shutil.copy(self.file, self.file.with_suffix(".copy"))
        self.start()
        self.connect(self._cloud_app)
        return copy

    def put_back(self, copy):
        self._stop()
        shutil.copy(copy, self.file)
        self.start()

    def _stop(self):
        self.disconnect()
        self.forwarder.save()
        self.forwarder.outbox.close()


class Restorable(CloudApp):
    def __init__(self, folder):
        self.root, self.gateways, self.devices, self._numbers = folder, {}, {}, count()
        self._open(self._new_folder())

    def __exit__(self, *_):
        self._close()
        for gateway in self.gateways.values():
            gateway.forwarder.outbox.close()

    def add_gateway(self, name):
        machine, secret = self._admit("gateway", name)
        self.gateways[name] = gateway = Gateway(self.root, machine.key, secret)
        gateway.connect(self)
        self.until(lambda: gateway.forwarder.desired.checkpoint.number)
        return gateway

    def add_device(self, name, site="plant"):
        machine, secret = self._admit("device", name, site)
        gateway = self.gateways[site]
        self.devices[name] = gateway.devices[name] = Device(machine.key, run=100 * next(self._numbers))
        self.cloud.uplinks.refresh()
        self.until(lambda: gateway.forwarder.desired.verifiers.get(machine.key) == verifier(secret))
        self.until(lambda: self.device(name)["online"])
        return self.devices[name]

    def device(self, name):
        return self.call("GET", f"devices/{name}")

    def measure(self, name, *values):
        """A second passes for each."""
        times = self.now + SECOND * np.arange(1, len(values) + 1)
        self.wait(len(values) + 1)
        self._send(name, AIR.id, len(values), encode_rows(times, np.array([values], float)))

    def event(self, name, event):
        self._send(name, EVENTS, 1, encode_events([event]))

    def stored(self, name):
        lines = self.admin.get(f"/api/devices/{name}/export").text.splitlines()
        return [float(line.partition(",")[2]) for line in lines[1:]]

    def until(self, condition):
        def holds():
            for gateway in self.gateways.values():
                gateway.turn()
            return condition()

        return wait_for(holds)

    def settle(self):
        """Until each connected gateway has delivered all, and had its orders anew."""
        for gateway in [each for each in self.gateways.values() if each.socket]:
            orders, outbox = gateway.forwarder.desired, gateway.forwarder.outbox
            for _ in range(2):  # a checkpoint goes first, so only the next proves that the rest has arrived
                before = orders.checkpoint.number
                gateway.connect(self)
                self.until(lambda: orders.checkpoint.number > before and not outbox.queue().size_bytes)  # noqa: B023
        self.until(lambda: True)

    def backup(self):
        self.settle()
        file = self.root / f"backup-{next(self._numbers)}.tar"
        file.write_bytes(self.admin.get("/api/backup").content)
        self.wait(1)
        return file

    def restore(self, backup, *, by_command=True):
        """Otherwise as from a snapshot, which no sixc has seen. The gateways are left disconnected."""
        self._close()
        folder, now = self._new_folder(), self.now
        if by_command:
            restore_backup(FEATURES, backup, folder, lambda: now)
        else:
            shutil.unpack_archive(backup, folder, filter="data")
        if ON_POSTGRES:
            move_store(folder, chosen_database(folder))
        self._open(folder, now + SECOND)

    def reconnect(self, *names):
        for name in names or self.gateways:
            self.gateways[name].connect(self)
        self.settle()

    def recovery(self):
        return self.call("GET", "recovery")

    def _new_folder(self):
        (folder := self.root / f"cloud-{next(self._numbers)}").mkdir()
        return folder

    def _open(self, folder, now=None):
        CloudApp.__init__(self, folder)
        self.now = now or self.now
        listener, self._workers = socket.create_server(("127.0.0.1", 0)), Workers()
        self.port = listener.getsockname()[1]
        self._server = serve_http(self.app, listener, None, self._workers, lifespan="off")
        self._writer = self._workers.start("writer", self.app.state.writer.run)

    def _close(self):
        for gateway in self.gateways.values():
            gateway.disconnect()
        self._workers.stop()
        self._server.join()
        self.app.state.writer.stop()
        self._writer.join()
        self.cloud.database.close()

    def _admit(self, kind, name, site=None):
        token = self.call("POST", f"{kind}s", {"name": name, "gateway": site})["token"]
        request = JoinRequest(JoinToken.parse(token, kind).secret, verifier(token))
        with self.cloud.transaction() as context:
            return admit(context, request, site and find(context.connection, "gateway", site).id), token

    def _send(self, name, layout_id, rows, body):
        device = self.devices[name]
        gateway = next(each for each in self.gateways.values() if each.devices.get(name) is device)
        gateway.forwarder.from_device(device.key, wire.encode(device.frame(layout_id, rows, body)))
        gateway.turn()
