"""A running device's or gateway's part in an upgrade: fetch it, make way for it, and judge it on trial.

The old release installs the new one and exits, and the service starts again. The launcher then gives the
new one a single try, in which it must report that it works; whatever else happens leads back to the old.
"""

import logging
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from sixc_core.data.durations import spell
from sixc_core.data.sizes import spell_bytes
from sixc_core.errors import ConfigError, SixcError, UnreachableError
from sixc_core.forwarding.forwarder import Forwarder
from sixc_core.protocol.wire import Applied
from sixc_core.releases.environment import ask_version, gist, network_failure, pip_install
from sixc_core.releases.launcher import SETTINGS_VARIABLE, Service, State
from sixc_core.releases.source import Source, check_version
from sixc_core.runtime.workers import Workers
from sixc_core.version import VERSION

log = logging.getLogger(__name__)

# Long enough for new libraries over a poor mobile link.
_INSTALL_S = 3600
_ANSWER_S = 120
_SPARE_BYTES = 200_000_000


class Upgrader:
    def __init__(
        self,
        workers: Workers,
        forwarder: Forwarder,
        faults: Callable[[], Mapping[str, str]],
        retry_s: float = 600,
    ) -> None:
        """A release works while the next tier answers its forwarder and it has no new `faults`."""
        self._forwarder = forwarder
        self._faults = faults
        self._workers = workers
        self._retry_s = retry_s
        settings = os.environ.get(SETTINGS_VARIABLE)
        self._service = Service(Path(settings)) if settings else None
        self._wake = threading.Event()
        workers.on_stop(self._wake.set)
        self._wanted = ""
        self._report(self._service.state() if self._service else State())

    @property
    def on_trial(self) -> bool:
        return bool(self._state.trial_boot)

    def want(self, order: str) -> None:
        """Any thread may call it, as often as the order is repeated. An empty one withdraws the last."""
        if order != self._wanted:
            self._wanted = order
            self._wake.set()

    def run(self) -> None:
        if self._service and self.on_trial:
            self._stand_trial(self._service)
        elif self._state.refused:
            log.info("the last upgrade failed: %s", self._state.reason)
        while not self._workers.stopping.is_set():
            order = self._wanted
            if order not in ("", self._state.done, self._state.refused):
                self._follow(order)
            elif self._service:
                self._tidy(self._service)
                self._report(self._state)
            self._pause(order)

    def stand_down(self) -> None:
        """After an orderly stop, which says nothing against a release on trial: it starts over."""
        if self._service and self.on_trial:
            with self._service.change() as state:
                state.trial_boot = ""

    def _stand_trial(self, service: Service) -> None:
        trial_s, settle_s = service.settings["trial_s"], service.settings["settle_s"]
        began = troubled = time.monotonic()
        problem = "it did not stay up"
        while (now := time.monotonic()) - troubled < settle_s:
            if found := self._obstacle():
                problem, troubled = found, now
            if now - began > trial_s:
                with service.change() as state:
                    state.refuse(state.trial, f"it did not come up within {spell(trial_s)}: {problem}")
                self._workers.stop()
            if self._workers.stopping.wait(0.1):
                return
        with service.change() as state:
            state.upgraded, state.done = service.folder_for(state.trial).name, state.trial
            state.refuse("", "")
        signal.alarm(0)
        log.info("the upgrade to %s is complete", VERSION)
        self._report(state)

    def _obstacle(self) -> str:
        if not self._forwarder.welcomed:
            return f"no link to {self._forwarder.link.peer}: {self._forwarder.link.problem or 'no answer'}"
        new = (
            f"{part}: {fault}" for part, fault in self._faults().items() if part not in self._state.excused
        )
        return next(new, "")

    def _follow(self, order: str) -> None:
        if not (service := self._service):
            self._refuse(order, "it was started by hand, and only an installed service upgrades itself")
            return
        try:
            self._report(self._state, "installing")
            self._copy_running(service, order)
            if self._fetch(service, order):
                self._make_way(service, order)
        except (SixcError, OSError) as error:
            if not self._workers.stopping.is_set():
                self._tidy(service)  # first, as a full disk could not take the refusal
                self._refuse(order, str(error))

    def _make_way(self, service: Service, order: str) -> None:
        with service.change() as state:
            state.trial, state.trial_boot, state.trial_boots = order, "", 0
            state.excused = tuple(self._faults())
        log.info("restarting, to try the new release")
        self._workers.stop()

    def _copy_running(self, service: Service, order: str) -> None:
        """A new release starts as a copy of this one, so that only what has changed is downloaded."""
        version, _, number = order.partition("#")
        if check_version(version) != version or not number.isdecimal():
            raise ConfigError(f"{order[:60]!r} is not an order to upgrade")
        log.info("installing %s beside %s", version, VERSION)
        service.upgrades.mkdir(exist_ok=True)
        self._tidy(service)
        needed = sum(file.lstat().st_size for file in service.kept().rglob("*")) + _SPARE_BYTES
        if shutil.disk_usage(service.upgrades).free < needed:
            raise ConfigError(f"it needs {spell_bytes(needed)} of free disk space")
        shutil.copytree(service.kept(), service.folder_for(order), symlinks=True)

    def _fetch(self, service: Service, order: str) -> bool:
        """False if it is no longer wanted. A site's link may be down for days, which is no failure."""
        version, folder = order.partition("#")[0], service.folder_for(order)
        source = Source(service.settings["source"]).at(version)
        while True:
            try:
                _run(
                    pip_install(folder, service.settings["tier"], source),
                    _INSTALL_S,
                    "it cannot be installed",
                )
                break
            except UnreachableError as error:
                self._report(
                    self._state, "installing", f"it tries again every {spell(self._retry_s)}, as {error}"
                )
            if not self._pause(order, self._retry_s):
                return False
        if (found := _run(ask_version(folder), _ANSWER_S, "it does not start")) != version:
            raise ConfigError(f"{source.url} holds version {found[:60]}")
        os.sync()  # the record must not name files that a power cut can still take
        return order == self._wanted

    def _pause(self, order: str, longest_s: float | None = None) -> bool:
        """Until another order or a stop comes. Says whether neither has."""

        def unchanged() -> bool:
            return order == self._wanted and not self._workers.stopping.is_set()

        self._wake.clear()
        if unchanged():
            self._wake.wait(longest_s)
        return unchanged()

    def _refuse(self, order: str, reason: str) -> None:
        log.warning("not upgrading to %s: %s", order.partition("#")[0], reason)
        self._state.refuse(order, reason)
        self._report(self._state)
        try:
            if self._service:
                with self._service.change() as state:
                    state.refuse(order, reason)
        except OSError as error:
            log.warning("cannot record that: %s", error.strerror)

    def _report(self, state: State, activity: str = "", delay: str = "") -> None:
        self._state = state
        activity = "on trial" if self.on_trial else activity
        # The activity stands as the reason too, for a gateway that is not upgraded yet.
        outcome = ("", activity, activity, delay) if activity else (state.refused, state.reason)
        if self._forwarder.release != (applied := Applied(state.done, *outcome)):
            self._forwarder.release = applied
            self._forwarder.report_soon()

    def _tidy(self, service: Service) -> None:
        for folder in service.upgrades.glob("*/"):
            if folder != service.kept():
                shutil.rmtree(folder, ignore_errors=True)


def _run(command: list[str], timeout_s: float, failure: str) -> str:
    """Politely, so that readings come first, and without the service's secrets."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SIXC_")}
    try:
        done = subprocess.run(
            ["nice", *command], env=environment, capture_output=True, errors="replace", timeout=timeout_s
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(f"{failure}: it took longer than {spell(timeout_s)}") from None
    if done.returncode and network_failure(done.stderr):
        raise UnreachableError(gist(done.stderr))
    if done.returncode:
        raise ConfigError(f"{failure}: {gist(done.stderr) or f'exit status {done.returncode}'}")
    return done.stdout.strip()
