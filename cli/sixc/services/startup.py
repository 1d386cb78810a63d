"""Starting what has been installed, seeing whether it came up, and going back if it did not."""

import hashlib
import os
import re
import time
from contextlib import suppress

from sixc.services import raspberry
from sixc.services.host import Host
from sixc.services.paths import UNITS, Paths
from sixc_core.errors import SixcError
from sixc_core.trust.identity import IdentityFile
from sixc_core.trust.tokens import JoinToken

_JOIN_WAIT_S = 30
_STAYS_UP_S = 3


def start(host: Host, paths: Paths, token: JoinToken | None) -> list[str]:
    """Gives what the user should know. A service that runs with these very files is left alone."""
    if host.has_os:
        host.run("systemd-sysusers", paths.user)
    if not host.is_live:
        return []
    digest = _digest(host, paths)
    if not host.before and host.text(paths.applied) == digest and _is_up(host, paths):
        return []
    host.run("systemd-tmpfiles", "--create", paths.ownership)  # an image does this when it boots
    os.sync()
    # Only a new start of systemd itself makes it take the hardware watchdog.
    host.run("systemctl", "daemon-reexec" if paths.watchdog in host.before else "daemon-reload")
    began = time.time()
    with suppress(SixcError):  # the service's own log says why
        host.run("systemctl", "restart", paths.unit)
    notes = [] if host.dry_run else _watch(host, paths, token, began)
    if paths.tier == "device" and raspberry.is_pi(host):
        host.run("systemctl", "start", *raspberry.BOOT_UNITS)
    host.write(paths.applied, digest, 0o600)
    return notes


def go_back(host: Host, paths: Paths) -> None:
    """A mistyped config or a spent token must not take down what was running."""
    if host.is_live:
        with suppress(SixcError):  # there may be no such unit yet
            host.run("systemctl", "stop", paths.unit)
    host.undo()
    if host.is_live:
        host.run("systemctl", "daemon-reload")
        if host.entry(paths.settings):
            host.run("systemctl", "start", "--no-block", paths.unit)


def _digest(host: Host, paths: Paths) -> str:
    """Of what the service reads at its start. It also tells of an edit by hand or an install cut short."""
    files = (UNITS / paths.unit, paths.settings, paths.config, paths.environment)
    return hashlib.sha256(repr([host.entry(file) for file in files]).encode()).hexdigest()


def _watch(host: Host, paths: Paths, token: JoinToken | None, began: float) -> list[str]:
    """Until it has joined and stayed up for a moment."""
    started = time.monotonic()
    while _is_up(host, paths):
        waited = time.monotonic() - started
        if waited > _STAYS_UP_S and (not token or IdentityFile(paths.data).joined_with(token)):
            return []
        if waited > _JOIN_WAIT_S:
            return [f"It has not joined yet, and keeps trying: {_last_words(host, paths, began)}"]
        time.sleep(0.25)
    raise SixcError(
        f"{paths.name} did not start, so the install is undone: {_last_words(host, paths, began)}"
    )


def _last_words(host: Host, paths: Paths, since: float) -> str:
    said = host.ask("journalctl", "-u", paths.unit, f"--since=@{since:.6f}", "-o", "cat", "-q").splitlines()
    telling = [line for line in said if re.match(r"error: |WARNING |\w+Error: |.*Failed at step", line)]
    return re.sub("^(error:|WARNING) ", "", telling[-1]) if telling else f"see `journalctl -u {paths.name}`"


def _is_up(host: Host, paths: Paths) -> bool:
    return host.ask("systemctl", "show", "--property=SubState", "--value", paths.unit) == "running"
