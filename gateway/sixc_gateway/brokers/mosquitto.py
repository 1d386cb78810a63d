"""Mosquitto as a child process, with a generated config: TLS, passwords and access rules.

It confirms no reload, and forgets a SIGHUP that comes during one, since it clears its flag only afterwards.
So each version of the password file has a probe's account with a new password. When that can log in,
the version is in force: the file is replaced in one step, and Mosquitto serves nobody while it reloads.
"""

import logging
import os
import resource
import secrets
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import starmap
from math import ceil
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from sixc_core.errors import ConfigError, StorageError, UnreachableError
from sixc_core.forwarding.mqtt import Login, connect, down_topic, up_topic
from sixc_core.protocol.wire import MAX_MESSAGE_BYTES
from sixc_core.runtime.addresses import Address
from sixc_core.runtime.children import start_child
from sixc_core.runtime.ram_copies import write_or_keep_in_ram
from sixc_core.runtime.workers import Workers
from sixc_core.trust.tls import unverified_context
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers import GATEWAY_USER, MAX_CONNECTIONS
from sixc_gateway.brokers.access import IN_FLIGHT, Grant, own_address
from sixc_gateway.credentials import Credentials

log = logging.getLogger(__name__)

_PROBE_USER = f"{GATEWAY_USER}.probe"
_FIRST_PAUSE_S = 0.05

_ACCESS = f"""\
pattern write {up_topic("%u")}
pattern read {down_topic("%u")}
user {GATEWAY_USER}
topic readwrite sixc/#
"""


class Mosquitto:
    def __init__(
        self,
        address: Address,
        credentials: Credentials,
        folder: Path,
        workers: Workers,
        show_problem: Callable[[str], object],
        grants: Mapping[str, Grant] = {},
        plain: Address | None = None,
        patience_s: float = 8,
    ) -> None:
        """`show_problem` is called from any thread with why a change is not in force, and with "" once it is.

        `grants` are for the users that are not sixc's devices, and count as they are at the first `admit`.
        `plain` is a second port, without TLS. A change has `patience_s` to take effect, and Mosquitto
        then as long to save its queues and end.
        """
        program = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
        if not program:
            raise ConfigError(
                'Mosquitto is not installed: `sudo apt install mosquitto`, or set broker = "embedded"'
            )
        self._program = program
        self._folder = folder
        self._grants = grants
        self._patience_s = patience_s
        self._lock = threading.Lock()
        self._running: subprocess.Popen[str] | None = None
        self._child: subprocess.Popen[str] | None = None
        self._closed = threading.Event()
        self._config = partial(_config, address, credentials, plain)
        self._config_file = self._started_with = ""
        self._workers = workers
        self._thread: threading.Thread | None = None
        self._show_problem = show_problem
        self._verifiers: Mapping[str, str] | None = None
        # Its password opens nothing, so it need not check whom it gives it to.
        self._probe = Login(*own_address(address), unverified_context(), _PROBE_USER, "", "")
        self._unconfirmed = threading.Event()
        self._write_error = ""

    def admit(self, verifiers: Mapping[str, str]) -> None:
        """The first call starts it."""
        with self._lock:
            # Only when it must: after a reload, Mosquitto queues nothing for a source that is away.
            if verifiers == self._verifiers:
                return
            self._verifiers = dict(verifiers)
            self._probe = self._probe._replace(password=secrets.token_hex(32))
            self._write_files()
            self._reload()
            self._unconfirmed.set()
            if not self._thread:
                if self._write_error:
                    raise StorageError(self._write_error)
                self._thread = self._workers.start("broker", self._supervise)
                self._workers.start("broker access", self._confirm_changes)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._unconfirmed.set()
            if self._child:
                self._child.terminate()
        if self._thread:
            self._thread.join(5)

    def _write_files(self) -> None:
        users = {user: grant.verifier for user, grant in self._grants.items()}
        users |= {**(self._verifiers or {}), _PROBE_USER: verifier(self._probe.password)}
        config = self._config(shared=bool(self._grants))
        access = _ACCESS + "".join(starmap(_rules, self._grants.items()))
        try:
            passwords = self._write("passwords", "".join(f"{user}:{each}\n" for user, each in users.items()))
            files = f"password_file {passwords}\nacl_file {self._write('acl', access)}\n"
            self._config_file, self._write_error = self._write("conf", config + files), ""
        except OSError as error:
            self._write_error = f"cannot write its files in {self._folder}: {error.strerror or error}"

    def _write(self, suffix: str, text: str) -> str:
        """Gives the path as Mosquitto sees it, which is in RAM while the disk is full or read-only."""
        file = self._folder / f"mosquitto.{suffix}"
        written = write_or_keep_in_ram(file, text.encode())
        return file.name if written == file else str(written)

    def _reload(self) -> None:
        if self._running and not self._write_error:
            has_moved = self._config_file != self._started_with
            self._running.send_signal(signal.SIGTERM if has_moved else signal.SIGHUP)

    def _confirm_changes(self) -> None:
        while self._unconfirmed.wait() and not self._closed.is_set():
            while not self._insist() and not self._closed.is_set():
                child = None if self._write_error else self._running
                cause = "it is being restarted" if child else "it does not start: see the gateway's log"
                self._show_problem(
                    f"Mosquitto lacks the latest joins and revocations; {self._write_error or cause}"
                )
                if child:
                    _end(
                        child, self._patience_s
                    )  # it reads the file at its start, and all its clients must log in again
            self._show_problem("")

    def _insist(self) -> bool:
        """Ask for reloads until the newest passwords are in force. False if that takes too long."""
        deadline, pause_s = time.monotonic() + self._patience_s, _FIRST_PAUSE_S
        while not self._closed.wait(pause_s) and time.monotonic() < deadline:
            probe, running = self._probe, self._running
            accepted = running and not self._write_error and _is_in_force(probe, self._patience_s)
            with self._lock:
                if probe is not self._probe:  # a newer change has asked for a reload of its own
                    if accepted:
                        deadline = time.monotonic() + self._patience_s
                elif accepted:
                    if not self._closed.is_set():
                        self._unconfirmed.clear()
                    return True
                elif running or self._write_error:
                    if self._write_error:
                        self._write_files()
                    self._reload()
                    pause_s = min(2 * pause_s, 1)
        return False

    def _supervise(self) -> None:
        while True:
            with self._lock:
                if self._closed.is_set():  # under the lock, or `close` could miss the new child
                    return
                self._started_with = self._config_file
                child = self._child = start_child([self._program, "-c", self._config_file], cwd=self._folder)
            _limit_open_files(child)
            with child:
                self._follow_log(child)
            self._running = None
            if not self._closed.wait(0.5):
                log.warning("Mosquitto ended with status %d; starting it again", child.returncode)

    def _follow_log(self, child: "subprocess.Popen[str]") -> None:
        assert child.stderr
        for line in child.stderr:
            if line.startswith("mosquitto version") and line.endswith(" running\n"):
                self._running = child  # only now does SIGHUP mean "reload"
            elif line.startswith("Error: Couldn't open database"):  # it would never start again
                with suppress(OSError):
                    (self._folder / "mosquitto.db").replace(self._folder / "mosquitto.damaged")
                    log.warning("Mosquitto's saved queues are damaged, and set aside as mosquitto.damaged")
            log.log(
                logging.WARNING if line.startswith("Error") else logging.DEBUG, "Mosquitto: %s", line.strip()
            )


def _limit_open_files(child: "subprocess.Popen[str]") -> None:
    """The usual 1,024 are too few. No limit is too many: 2.0.11 forgets `max_connections` at a reload."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            resource.prlimit(child.pid, resource.RLIMIT_NOFILE, (MAX_CONNECTIONS + 32,) * 2)


def _end(child: "subprocess.Popen[str]", patience_s: float) -> None:
    child.terminate()
    try:
        child.wait(patience_s)
    except subprocess.TimeoutExpired:
        child.kill()


def _is_in_force(probe: Login, patience_s: float) -> bool:
    """One that has lost its password file might accept anyone."""
    timeout_s = ceil(patience_s * 0.6)
    return _accepts(probe, timeout_s) and not _accepts(probe._replace(password="wrong"), timeout_s)


def _accepts(login: Login, timeout_s: int) -> bool:
    answers: list[bool] = []
    client = Client(CallbackAPIVersion.VERSION2, login.user, reconnect_on_failure=False)
    client.on_connect = lambda _client, _data, _flags, reason, _more: answers.append(not reason.is_failure)
    # paho gives up on the handshake and on the answer after one keep-alive each.
    with suppress(OSError, UnreachableError), connect(client, login, keepalive=timeout_s):
        while not answers and not client.loop():
            pass
        client.disconnect()
    return any(answers)


def _rules(user: str, grant: Grant) -> str:
    topics = {"deny": ("sixc/#", *grant.deny), "readwrite": grant.use, "read": grant.read}
    return f"user {user}\n" + "".join(
        f"topic {access} {each}\n" for access in topics for each in topics[access]
    )


def _config(address: Address, credentials: Credentials, plain: Address | None, shared: bool) -> str:
    """sixc's devices have outboxes. Others rely on the broker, so a `shared` one keeps its queues on disk."""
    second = f"listener {plain.port} {plain.host}\nuse_username_as_clientid true\n" if plain else ""
    return f"""\
# Written by sixc at each start.
# Started as root, it would switch to a user who cannot read this folder.
user root
listener {address.port} {address.host}
certfile {credentials.certificate_file.name}
keyfile {credentials.key_file.name}
allow_anonymous false
use_username_as_clientid true
max_packet_size {MAX_MESSAGE_BYTES + 1024}
max_inflight_messages {IN_FLIGHT}
max_connections {MAX_CONNECTIONS}
max_queued_messages {100_000 if shared else 10_000}
max_queued_bytes {16 * MAX_MESSAGE_BYTES}
persistence {str(shared).lower()}
autosave_interval 300
persistent_client_expiration 7d
set_tcp_nodelay true
log_dest stderr
log_timestamp false
{second}"""
