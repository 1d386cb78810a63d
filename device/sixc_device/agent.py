"""The agent's life: start safe, keep time for the rules, follow the cloud's config, and stop safe."""

import gc
import logging
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from sixc_core.blobs.store import BlobStore
from sixc_core.data.config import Table
from sixc_core.data.durations import SECOND
from sixc_core.data.events import RunStart
from sixc_core.errors import ConfigError, SixcError, StorageError
from sixc_core.forwarding.outbox import MIN_LIMIT_BYTES, Outbox
from sixc_core.protocol.wire import ConfigLayer, Desired
from sixc_core.releases.upgrader import Upgrader
from sixc_core.runtime.clock import SystemTime
from sixc_core.runtime.folders import claimed
from sixc_core.runtime.watchdog import FEED_EVERY_S, Watchdog
from sixc_core.runtime.workers import Workers
from sixc_core.trust.identity import IdentityFile
from sixc_core.trust.tokens import JoinToken
from sixc_device.config.fallback import fallbacks
from sixc_device.config.plan import Plan, load_base
from sixc_device.config.remote import RemoteConfig
from sixc_device.inference.crashes import trace_crashes, trace_stalls
from sixc_device.inference.deployer import Deployer
from sixc_device.inference.runner import Swap
from sixc_device.processing.latch_store import LatchStore
from sixc_device.processing.pipeline import Pipeline
from sixc_device.processing.send_buffer import SendBuffer
from sixc_device.safe_levels import record_boot_levels, record_outputs, recorded_outputs
from sixc_device.sensors.threads import Sensors
from sixc_device.uplink.forwarder import DeviceForwarder
from sixc_device.uplink.gateway_link import GatewayLink
from sixc_device.uplink.runs import note_run
from sixc_device.uplink.vitals import NoticeHandler

log = logging.getLogger(__name__)

_TRIAL_S = 10
_FAREWELL_S = 2
_DISK_RETRY_S = 2


def run_agent(file: Path, folder: Path, join: str | None = None, *, until_done: bool = False) -> None:
    token = JoinToken.parse(join, "device") if join else None
    # The longest that one thread can keep an input's edge waiting for the interpreter.
    sys.setswitchinterval(0.001)
    workers = Workers()
    workers.stop_on_signals()
    with claimed(folder):
        trace_crashes(folder)
        Agent(file, folder, token, workers).run(until_done=until_done)


class Agent:
    def __init__(
        self,
        file: Path,
        folder: Path,
        token: JoinToken | None,
        workers: Workers,
        system: SystemTime | None = None,
    ) -> None:
        self._file = file
        self._folder = folder
        self._workers = workers
        self._remote = RemoteConfig(folder, file)
        identity = IdentityFile(folder)
        self._joined = bool(token or identity.load())
        self._joining = bool(token and not identity.joined_with(token))
        self._link = GatewayLink(identity, token)
        self.outbox = outbox = Outbox(folder / "outbox.sqlite", MIN_LIMIT_BYTES, system or SystemTime())
        self._latches = LatchStore(folder, outbox)
        state, clock = self._latches.recall(), outbox.clock
        buffer = SendBuffer(wake=lambda: self.forwarder.post(lambda: None))
        self.pipeline = Pipeline(buffer, clock.ticks, outbox.run, state, clock.utc, self._latches.put)
        blobs = BlobStore(folder / "models")
        self.forwarder: DeviceForwarder = DeviceForwarder(
            outbox, self._link, self.pipeline, blobs, self.take_desired
        )
        self._sensors = Sensors(self.pipeline, workers.fail)
        workers.handle_elsewhere = self._sensors.restart_owners
        self._upgrader = Upgrader(workers, self.forwarder, lambda: dict(self.pipeline.faults))
        self._desired: Desired | None = None
        self._news = threading.Event()
        self._models = Deployer(
            folder, self.pipeline.models, self.forwarder, self._swap_models, self._news.set
        )
        self._changing = threading.Lock()
        workers.on_stop(self.pipeline.wake.set)
        workers.on_stop(self._news.set)

    def run(self, *, until_done: bool = False) -> None:
        if until_done and not self._joined:
            raise ConfigError("--until-done waits for a gateway, and this device has none: add --join TOKEN")
        with ExitStack() as cleanup:
            cleanup.callback(self.outbox.close)
            cleanup.callback(self._workers.start("latches", self._latches.run).join)
            cleanup.callback(self._latches.close)
            cleanup.callback(self.pipeline.close)
            cleanup.callback(self._sensors.keep_only, {})
            lock, stopping = self.pipeline.buffer.lock, self._workers.stopping
            self._workers.start("stalls", lambda: trace_stalls(lock, self._folder, stopping))
            self._start_first()
            watchdog = Watchdog(self._base.settings.watchdog)
            notices = NoticeHandler(self.pipeline.buffer, self.pipeline.ticks)
            logging.getLogger().addHandler(notices)
            cleanup.callback(logging.getLogger().removeHandler, notices)
            forwarder = self._start_threads()
            gc.freeze()  # a full collection over all that is imported would hold up a pin for tens of ms
            try:
                watchdog.ready()
                self._keep_time(watchdog, until_done)
            finally:
                self._wind_down(forwarder, watchdog, until_done)
        self._workers.raise_failure()
        self._upgrader.stand_down()
        watchdog.stand_down()
        if until_done and not self.forwarder.drained.is_set():
            raise SixcError("stopped before the gateway had confirmed everything; the rest stays queued")

    def take_desired(self, desired: Desired) -> None:
        self._desired = desired
        self._news.set()
        self._upgrader.want(desired.release)

    def _start_first(self) -> None:
        recorded: dict[str, Table] = {}
        with suppress(StorageError):
            recorded = recorded_outputs(self._folder)
        if self._remote.is_lost:
            self._fall_back(None, recorded, "its copy on the device is damaged")
            return
        try:
            self._follow(self._load(self._remote.layers))
        except SixcError as error:
            # A release on trial must go, rather than the config that the one before it could run.
            if not self._remote.layers or self._upgrader.on_trial:
                raise
            self._fall_back(self._remote.layers, recorded, self._remote.abandon(error))

    def _fall_back(
        self, layers: Sequence[ConfigLayer] | None, recorded: Mapping[str, Table], problem: str
    ) -> None:
        for outputs, lockout in fallbacks(self._file, layers, recorded, problem):
            self.pipeline.lock_out(lockout)
            try:
                self._follow(self._load((), outputs))
            except SixcError:
                if not outputs:
                    raise
            else:
                return

    def _load(self, layers: Sequence[ConfigLayer], outputs: Mapping[str, Table] = {}) -> Plan:
        base = load_base(self._file, layers, self._remote.files, outputs)
        if news := self._remote.local_news(self.pipeline.ticks()):
            self.pipeline.buffer.add_event(news)
        return base

    def _follow(self, base: Plan, *, on_trial: bool = False) -> dict[str, threading.Event]:
        selection, swap = self._models.arrange(base, strict=on_trial)
        plan = selection.plan
        with self._changing:
            if self._workers.stopping.is_set():
                return {}
            self._base = base
            self._models.adopt(selection)
            self._sensors.keep_only(plan.sensors)
            record_outputs(self._folder, plan)
            self.pipeline.apply(plan, swap, on_trial=on_trial)
            record_boot_levels(self._folder, plan)
            self.forwarder.flush_ns = plan.settings.flush.ns
            self.outbox.limit_bytes = plan.settings.outbox_limit
            return self._sensors.start(plan.sensors)

    def _swap_models(self, swap: Swap) -> None:
        with self._changing:
            self.pipeline.swap_models(swap)

    def _start_threads(self) -> threading.Thread:
        self.forwarder.config = self._remote.applied
        earlier = note_run(self._folder, self.outbox.run, joining=self._joining)
        with self.pipeline.buffer.lock:  # or an alert could come before it, and be missing from it
            firing = [each.id for each in self.pipeline.state.incidents.values()]
            self.pipeline.buffer.add_event(RunStart(self.pipeline.ticks(), earlier, firing))
        self.forwarder.show_models(*self._models.report())
        forwarder = self._workers.start("forwarder", self.forwarder.run)
        self._workers.start("config", self._follow_cloud)
        if self._joined:
            self._workers.start("link", lambda: self._link.run(self.forwarder))
            self._workers.start("upgrade", self._upgrader.run)
        else:
            log.warning(
                "this device has not joined a gateway, so readings wait here: start it with --join TOKEN"
            )
        return forwarder

    def _keep_time(self, watchdog: Watchdog, until_done: bool) -> None:
        """Feeding the watchdog from here proves that the pipeline's lock is free and its timers run."""
        while not self._workers.stopping.is_set() and not (until_done and self._sensors.finite_ones_ended):
            self.pipeline.tick()
            watchdog.feed()
            self.pipeline.wake.wait(min(FEED_EVERY_S, (self.pipeline.due - self.pipeline.ticks()) / SECOND))
            self.pipeline.wake.clear()

    def _follow_cloud(self) -> None:
        """Models and config in one thread, as each has to fit the other."""
        while not self._workers.stopping.is_set():
            self._news.clear()
            if desired := self._desired:
                self._models.take(desired.models)
                if self._remote.is_new(desired):
                    self._follow_config(desired)
            more = self._models.advance()
            self.forwarder.show_models(*self._models.report())
            if not more:
                self._news.wait(_DISK_RETRY_S if self._remote.awaits_disk else None)

    def _follow_config(self, desired: Desired) -> None:
        before = self._base
        if self._remote.try_out(desired, self._trial):
            self._confirm()
        elif self._base is not before:
            self._follow(before)
        self.forwarder.config = self._remote.applied
        self.forwarder.report_soon()

    def _confirm(self) -> None:
        with self._changing:
            if not self._workers.stopping.is_set():  # or the config may never have started
                self.pipeline.confirm()

    def _trial(self, layers: Sequence[ConfigLayer]) -> None:
        """A config has started when its outputs are claimed and no sensor that it touches has failed."""
        started = self._follow(self._load(layers), on_trial=True)
        deadline = time.monotonic() + _TRIAL_S
        for name, tried in started.items():
            tried.wait(deadline - time.monotonic())
            if fault := self.pipeline.faults.get(name):
                raise ConfigError(f"sensors.{name} did not start: {fault}")

    def _wind_down(self, forwarder: threading.Thread, watchdog: Watchdog, until_done: bool) -> None:
        self._changing.acquire()  # for good: no config may start after this
        self._sensors.keep_only({})
        self.pipeline.close()
        self.forwarder.end_run()
        while until_done and not self._workers.stopping.is_set() and not self.forwarder.drained.wait(0.1):
            watchdog.feed()
        if not self._link.problem:
            self.forwarder.parted.wait(_FAREWELL_S)
        self.forwarder.stop()
        forwarder.join()
        self._link.close()
