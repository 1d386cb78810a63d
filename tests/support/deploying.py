"""Small models to deploy, and a whole agent in this process whose readings and orders the test supplies."""

import threading
from collections import defaultdict
from concurrent.futures import Future
from functools import cache
from hashlib import sha256

import msgspec
import numpy as np
from msgspec.structs import replace

from sixc_core.data.batch import Channel
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import Candidate, ModelOrder, ModelState, mark_of
from sixc_core.runtime.workers import Workers
from sixc_device.agent import Agent
from sixc_device.drivers import Sensor
from sixc_models import Model
from sixc_models.runtime.container import attach_metadata, read_metadata
from sixc_models.training import train_anomaly

from support.signals import START_NS, machine
from support.waiting import wait_for

PUMP = '[sensors.pump]\ndriver = "handfed.py:Handfed"\nstale_after = "1h"\n'
_feeds = {}


class Handfed(Sensor, frozen=True, kw_only=True):
    columns: tuple[str, ...] = ("current", "flow", "draught")
    period_s: float = 1

    @property
    def keeps_own_times(self):
        return True

    def channels(self):
        return [Channel(name, period_ns=round(self.period_s * SECOND)) for name in self.columns]

    def run(self, feed):
        _feeds[feed.sensor.name] = feed
        feed.tried.set()
        feed.sleep(None)


@cache
def _trained():
    return train_anomaly([machine()]).content


def variant(content, head=None, **changes):
    """The same network with other metadata."""
    metadata = Model(content).metadata
    metadata = replace(metadata, head=replace(metadata.head, **head or {}), **changes)
    return attach_metadata(content, msgspec.json.encode(metadata))


def detector(version=1, **head):
    """Of `support.signals.machine`. Versions differ in their digest alone."""
    return variant(_trained(), head, training=replace(Model(_trained()).metadata.training, seed=version))


def padded(content, size_bytes):
    """It does not compress, so that its bytes can be counted on a link."""
    return attach_metadata(content + np.random.default_rng(0).bytes(size_bytes), read_metadata(content))


def digest_of(content):
    return sha256(content).hexdigest()


def candidate(content, attempt, **fields):
    return Candidate(digest_of(content), len(content), attempt, **fields)


class Device:
    def __init__(self, folder, toml):
        self.folder = folder
        (folder / "handfed.py").write_text("from support.deploying import Handfed\n")
        (folder / "device.toml").write_text(toml)
        self.files, self.orders, self.config = {}, {}, ("", ())
        self.rows = machine(seed=1).values
        self.fed = 0
        self.sent, self.events = defaultdict(list), []
        self.start()

    def start(self):
        _feeds.clear()
        self._workers, self._ended = Workers(), Future()
        self.agent = Agent(self.folder / "device.toml", self.folder, None, self._workers)
        self._listen(self.agent.pipeline.buffer)
        threading.Thread(target=self._run, daemon=True).start()
        wait_for(lambda: _feeds or (self._ended.done() and self._ended.result()), "the sensor")
        self.health()

    def stop(self):
        self._workers.stop()
        self._ended.result(60)

    def restart(self, toml=None):
        self.stop()
        if toml:
            (self.folder / "device.toml").write_text(toml)
        self.start()

    def health(self):
        answer, forwarder = Future(), self.agent.forwarder
        forwarder.post(lambda: answer.set_result(forwarder.health()))
        return answer.result(60)

    def state(self, name="health"):
        return self.health().models.get(name, ModelState())

    def offer(self, content, attempt, **fields):
        self.files[digest_of(content)] = content
        return candidate(content, attempt, **fields)

    def tell(self, active=None, shadow=None, name="health"):
        self.orders.pop(name, None)
        if active or shadow:
            self.orders[name] = ModelOrder(active, shadow)
        self._send_desired()

    def order(self, active=None, shadow=None, name="health"):
        """Gives the state once the device has done all that it can."""
        self.tell(active, shadow, name)
        return self.settle(name)

    def deploy(self, content, attempt, name="health", **fields):
        return self.order(self.offer(content, attempt, **fields), name=name)

    def configure(self, toml):
        self.config = version, _ = digest_of(toml.encode())[:8], (wire.ConfigLayer("device", toml),)
        self._send_desired()
        wait_for(lambda: version in msgspec.structs.astuple(self.health().config), "the config's outcome")
        return self.health().config

    def settle(self, name="health"):
        def settled():
            self.agent.forwarder.post(self._supply)
            health = self.health()
            waiting = any(state.fetched_percent is not None for state in health.models.values())
            return health.model_orders == mark_of(self.orders) and not waiting

        wait_for(settled, "the orders to be followed")
        return self.state(name)

    def feed(self, count, shift=0.0, at_once=1):
        for _ in range(count // at_once):
            rows = self.fed + np.arange(at_once)
            _feeds["pump"].emit(START_NS + rows * SECOND, self.rows[:, rows % self.rows.shape[1]] + shift)
            self.fed += at_once

    def values(self, channel):
        return [value for _, value in self.sent[channel]]

    def seconds(self, channel):
        return [(time - START_NS) // SECOND for time, _ in self.sent[channel]]

    def alerts(self):
        return [(event.rule, event.firing) for event in self.events if isinstance(event, Alert)]

    def stored_files(self):
        return {file.name for file in (self.folder / "models").glob("*")}

    def _supply(self):
        fetcher = self.agent.forwarder.fetcher
        while fetch := fetcher.next_request(0):
            content = self.files[fetch.digest][fetch.offset : fetch.offset + fetch.size_bytes]
            fetcher.take(wire.Piece(fetch.digest, fetch.offset, content), 0)

    def _send_desired(self):
        desired = wire.Desired("d1", *self.config, models=self.orders)
        self.agent.forwarder.link_message("", wire.encode(desired))

    def _run(self):
        try:
            self._ended.set_result(self.agent.run())
        except Exception as error:  # noqa: BLE001
            self._ended.set_exception(error)

    def _listen(self, buffer):
        add, add_event = buffer.add, buffer.add_event

        def keep(batch, *arguments, **options):
            for name, line in zip(batch.layout.names, batch.values.tolist(), strict=True):
                self.sent[name] += zip(batch.times.tolist(), line, strict=True)
            add(batch, *arguments, **options)

        buffer.add = keep
        buffer.add_event = lambda event, **options: (self.events.append(event), add_event(event, **options))
