"""Cloud, gateway and agent on one machine. They stay three processes, so that none can hold up another."""

import shlex
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from sixc.client import Client
from sixc.tiers import Tier, stop_together
from sixc_core.errors import SixcError, UnreachableError
from sixc_core.runtime.addresses import Address, is_loopback
from sixc_core.runtime.folders import claimed
from sixc_core.runtime.ram_copies import write_or_keep_in_ram
from sixc_core.runtime.watchdog import WatchdogTimer
from sixc_core.runtime.workers import Workers
from sixc_core.trust.identity import IdentityFile
from sixc_core.trust.tokens import JoinToken

T = TypeVar("T")

_RESTART_AFTER_S = 2
_MAKE_SAFE_S = 60
_GATEWAY_SETTINGS = b'flush = "0s"  # loopback is not metered\n'


@dataclass(frozen=True)
class SoloOptions:
    name: str
    device_file: Path
    gateway_file: Path | None
    folder: Path
    listen: Address
    mqtt: Address
    http: Address


class _InterruptedError(Exception):
    pass


def run_solo(options: SoloOptions) -> None:
    workers = Workers()
    workers.stop_on_signals()
    with claimed(options.folder), ExitStack() as cleanup, suppress(_InterruptedError):
        _Solo(options, workers, cleanup).run()
    workers.raise_failure()


class _Solo:
    def __init__(self, options: SoloOptions, workers: Workers, cleanup: ExitStack) -> None:
        self._options = options
        self._workers = workers
        self._cleanup = cleanup
        self._tiers: list[Tier] = []
        self._watchdog = cleanup.enter_context(closing(WatchdogTimer()))
        listen = options.listen
        scheme = "http" if is_loopback(listen.host) else "https"
        self._url = f"{scheme}://{Address(listen.reachable_as()[0], listen.port)}"
        # The tiers keep this one, so they find each other whatever becomes of the machine's address.
        self._own_url = f"{scheme}://{Address(listen.reachable_as()[-1], listen.port)}"

    def run(self) -> None:
        options = self._options
        self._start("cloud", ["--listen", str(options.listen)])
        if not (file := options.gateway_file):
            file = write_or_keep_in_ram(options.folder / "gateway.toml", _GATEWAY_SETTINGS)
        # Once they have joined, none waits for another: the agent's rules run even if the cloud does not.
        arguments = [str(file), "--mqtt", str(options.mqtt), "--http", str(options.http)]
        self._start("gateway", arguments, "" if self._has_joined("gateway") else self._enroll_gateway())
        is_new = not self._has_joined("device")
        self._start_agent(self._enroll_device() if is_new else "")
        token_file = shlex.quote(str(options.folder / "cloud/admin-token"))
        print(f"The dashboard is at {self._url}")
        print(f"For the command line:  sixc login {self._own_url} < {token_file}", flush=True)
        if is_new:
            self._wait_for(lambda: self._has_joined("device"))
            link = self._client().call("POST", "sign-in-links", body={})["url"]
            print(
                f"This link signs you in for a day, so that you can add a user:\n\n    {link}\n", flush=True
            )
        self._supervise()

    def _has_joined(self, tier: str) -> bool:
        return IdentityFile(self._options.folder / tier).load() is not None

    def _enroll_gateway(self) -> str:
        client = self._client()
        token = client.call("POST", "gateways", body={"name": self._options.name})["token"]
        return replace(JoinToken.parse(token, "gateway"), urls=(self._own_url,)).text()

    def _enroll_device(self) -> str:
        client, name = self._client(), self._options.name
        gateway = self._wait_for(lambda: IdentityFile(self._options.folder / "gateway").load())
        site = gateway.admission.name
        self._wait_for(lambda: client.call("GET", "gateways", site)["online"])
        token = client.call("POST", "devices", body={"name": name, "gateway": site})["token"]
        own = Address(self._options.http.reachable_as()[-1], self._options.http.port)
        return replace(JoinToken.parse(token, "device"), urls=(f"https://{own}",)).text()

    def _client(self) -> Client:
        def connect() -> Client | None:
            with suppress(FileNotFoundError, UnreachableError):
                client = Client(self._own_url, (self._options.folder / "cloud/admin-token").read_text())
                client.call("GET", "gateways")
                return client
            return None

        return self._wait_for(connect)

    def _start(self, name: str, arguments: list[str], join: str = "", **environment: str) -> Tier:
        tier = self._launch(name, ["run", *arguments], {"SIXC_JOIN": join, **environment})
        self._tiers.append(tier)
        self._cleanup.callback(stop_together, [tier])
        return tier

    def _start_agent(self, join: str) -> None:
        def leave_safe() -> None:
            if self._agent.has_failed:
                self._make_safe()

        after_stop = self._cleanup.enter_context(ExitStack())
        self._agent = self._start(
            "device", [str(self._options.device_file)], join, NOTIFY_SOCKET=self._watchdog.address
        )
        after_stop.callback(leave_safe)

    def _make_safe(self) -> None:
        """An agent that was killed has left its outputs as they were, and the next one may not start."""
        self._watchdog.disarm()
        self._launch("device", ["safe"], {}).wait(_MAKE_SAFE_S)

    def _launch(self, name: str, arguments: list[str], environment: dict[str, str]) -> Tier:
        command = [name, *arguments, "--data", str(self._options.folder / name)]
        return Tier(name, command, environment, lambda line: _log(f"{name:8}{line}"))

    def _wait_for(self, condition: Callable[[], T | None]) -> T:
        while not (result := condition()):
            if self._workers.stopping.wait(0.1):
                raise _InterruptedError
            for tier in self._tiers:
                if (cause := tier.cause_of_end()) is not None:
                    raise SixcError(f"the {tier.name} has stopped: {cause}")
        return result

    def _supervise(self) -> None:
        """As a service manager would. A fault in one tier must not end the others."""
        due: dict[Tier, float] = {}
        while not self._workers.stopping.wait(0.25):
            if self._watchdog.has_run_out():
                _log("the device has hung; ending it\n")
                self._agent.kill()
            for tier in self._tiers:
                if tier not in due and (cause := tier.cause_of_end()) is not None:
                    _log(f"the {tier.name} has stopped ({cause}); starting it again\n")
                    due[tier] = time.monotonic() + _RESTART_AFTER_S
                    if tier is self._agent:
                        self._make_safe()
                elif tier in due and time.monotonic() >= due[tier]:
                    del due[tier]
                    tier.start()


def _log(text: str) -> None:
    with suppress(OSError):  # the log may be on the disk that is full
        sys.stderr.write(text)
