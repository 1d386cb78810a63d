"""Mosquitto as a child process, with a generated config: TLS, passwords and access rules."""

import logging
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping
from itertools import starmap
from pathlib import Path

from sixc_core.addresses import Address
from sixc_core.children import start_child
from sixc_core.delivery.mqtt import down_topic, up_topic
from sixc_core.delivery.wire import MAX_MESSAGE_BYTES
from sixc_core.errors import ConfigError
from sixc_core.folders import write_private
from sixc_core.workers import Workers
from sixc_gateway.brokers import GATEWAY_USER, MAX_CONNECTIONS
from sixc_gateway.brokers.access import IN_FLIGHT, Grant
from sixc_gateway.credentials import Credentials

log = logging.getLogger(__name__)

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
        grants: Mapping[str, Grant] = {},
        plain: Address | None = None,
    ) -> None:
        """`grants` are for the users that are not sixc's devices. `plain` is a second port, without TLS."""
        program = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
        if not program:
            raise ConfigError(
                'Mosquitto is not installed: `sudo apt install mosquitto`, or set broker = "embedded"'
            )
        self._command = [program, "-c", "mosquitto.conf"]
        self._folder = folder
        self._others = {user: grant.verifier for user, grant in grants.items()}
        self._lock = threading.Lock()
        self._running: subprocess.Popen[str] | None = None
        self._child: subprocess.Popen[str] | None = None
        self._closed = threading.Event()
        write_private(folder / "mosquitto.conf", _config(address, credentials, plain, bool(grants)).encode())
        write_private(folder / "mosquitto.acl", (_ACCESS + "".join(starmap(_rules, grants.items()))).encode())
        self._workers = workers
        self._thread: threading.Thread | None = None
        self._passwords = self._loaded = ""

    def admit(self, verifiers: Mapping[str, str]) -> None:
        """The first call starts it."""
        lines = "".join(f"{user}:{verifier}\n" for user, verifier in {**self._others, **verifiers}.items())
        with self._lock:
            write_private(self._folder / "mosquitto.passwords", lines.encode())
            self._passwords = lines
            self._reload()
            self._thread = self._thread or self._workers.start("broker", self._supervise)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._child:
                self._child.terminate()
        if self._thread:
            self._thread.join(5)

    def _reload(self) -> None:
        """Only when it must: after a reload, Mosquitto queues nothing for a source that is away."""
        if self._running and self._loaded != self._passwords:
            self._loaded = self._passwords
            self._running.send_signal(signal.SIGHUP)

    def _supervise(self) -> None:
        while True:
            with self._lock:
                if self._closed.is_set():  # under the lock, or `close` could miss the new child
                    return
                child = self._child = start_child(self._command, cwd=self._folder)
                self._loaded = self._passwords
            with child:
                self._follow_log(child)
            self._running = None
            if not self._closed.wait(0.5):
                log.warning("Mosquitto ended with status %d; starting it again", child.returncode)

    def _follow_log(self, child: "subprocess.Popen[str]") -> None:
        assert child.stderr
        for line in child.stderr:
            if line.startswith("mosquitto version") and line.endswith(" running\n"):
                # Only now does SIGHUP mean "reload". The passwords may have changed since it read them.
                with self._lock:
                    self._running = child
                    self._reload()
            log.log(
                logging.WARNING if line.startswith("Error") else logging.DEBUG, "Mosquitto: %s", line.strip()
            )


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
password_file mosquitto.passwords
acl_file mosquitto.acl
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
