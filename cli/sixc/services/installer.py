"""Install and uninstall, step by step. A second run changes only what differs."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sixc.services import configs, raspberry, software, startup, systemd
from sixc.services.buses import Bus
from sixc.services.host import File, Host
from sixc.services.paths import COMMAND, TIERS, TOP, WHEELS, Paths
from sixc_core.errors import ConfigError, SixcError, StorageError
from sixc_core.releases import launcher
from sixc_core.releases.source import Source, wheel_name
from sixc_core.trust.tokens import JoinToken
from sixc_core.version import VERSION

_JOIN_VARIABLE = "SIXC_JOIN"
_NEW_SETTINGS = {"version": 1, "options": {}, "upgrades_from": "", "trial_s": 600, "settle_s": 30}
_COMMAND = f"""\
#!/bin/sh
# Written by sixc's installer. It runs the release that was installed for the tier in question.
for tier in "$1" {" ".join(TIERS)}; do
    python="{TOP}/$tier/installed/bin/python"
    [ -x "$python" ] && exec "$python" -I -m sixc "$@"
done
echo "error: sixc is no longer installed" >&2
exit 1
"""


@dataclass(frozen=True)
class Order:
    """What is left out stays as the last install had it."""

    tier: str
    source: str | None = None
    upgrades_from: str | None = None
    config: Path | None = None
    join: str | None = None
    options: Mapping[str, str | None] = field(default_factory=dict)
    """For the tier's `run` command. An empty one goes back to its default."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    buses: Sequence[Bus] = ()
    backup: Path | None = None
    """For a cloud to start from."""


def install(host: Host, order: Order) -> None:
    paths = Paths(order.tier)
    token = JoinToken.parse(order.join, order.tier) if order.join else None
    contents = configs.read_config(order.tier, order.config) if order.config else {}
    source = Source.parse(order.source) if order.source else Source.of_this_program()
    if not source:
        raise ConfigError("pip has not noted where this sixc came from: name it with --source")
    if order.backup and host.has_os and not host.is_live:
        raise ConfigError("an image cannot see the backup: use --restore on the running system")
    host.check_access()
    os.umask(0o022)  # the service must be able to read its program
    buses = order.buses or [Bus.I2C] * (not host.entry(paths.settings))
    settings = _settings(host, paths, order, source)
    unit = systemd.service_unit(paths, settings["options"])
    secrets = configs.environment(
        host, paths, {**order.secrets, **({_JOIN_VARIABLE: token.text()} if token else {})}
    )
    if order.tier == "gateway" and _JOIN_VARIABLE not in secrets and not host.dry_run:
        raise ConfigError("a gateway must join a cloud: add --join with a token from `sixc enroll gateway`")
    notes = software.install_packages(host, order.tier, git=source.is_git or "git+" in settings["source"])
    settings["release"] = software.install_release(host, paths, source)
    try:
        if order.backup:
            _restore(host, paths, settings["release"], order.backup)
        configs.write_config(host, paths, contents, secrets)
        _write_program(host, paths, settings)
        systemd.write_service(host, paths, unit)
        if order.tier == "device" and raspberry.is_pi(host):
            notes += raspberry.set_up(host, paths, buses)
        notes += startup.start(host, paths, token)
    except SixcError:
        startup.go_back(host, paths)
        raise
    for release in host.outside(paths.program).glob("release-*"):
        if release.name != settings["release"]:
            host.remove_folder(paths.program / release.name)
    print("", *notes, *_farewell(host, paths, settings), sep="\n")


def uninstall(host: Host, tier: str, *, purge: bool) -> None:
    host.check_access()
    paths = Paths(tier)
    systemd.remove_unit(host, paths.unit)
    if tier == "device":
        raspberry.remove_boot_levels(host)
    for path in (paths.user, paths.ownership, paths.watchdog):
        host.put(path, None)
    for folder in (paths.data, paths.configs) if purge else (paths.upgrades,):
        host.remove_folder(folder)
    if not any(host.outside(paths.configs.parent).glob("*")):
        host.remove_folder(paths.configs.parent)
    if purge and host.has_os and host.ask("getent", "passwd", paths.name):
        host.run("userdel", paths.name)
    if host.is_live:
        host.run("systemctl", "daemon-reexec")
    host.remove_folder(paths.program)
    if not any(host.outside(Paths(other).program).exists() for other in TIERS if other != tier):
        if host.text(COMMAND) == _COMMAND:
            host.put(COMMAND, None)
        host.remove_folder(TOP)
    if not purge and not host.dry_run:
        print(f"\nIts data and identity stay in {paths.data}, and its config in {paths.configs}.")


def _settings(host: Host, paths: Paths, order: Order, source: Source) -> dict[str, Any]:
    """The launcher's and the upgrader's."""
    try:
        settings: dict[str, Any] = _NEW_SETTINGS | json.loads(host.text(paths.settings) or "{}")
    except (ValueError, TypeError) as error:
        raise StorageError(f"{paths.settings} is damaged ({error}): delete it and install again") from None
    given = {name: value for name, value in order.options.items() if value is not None}
    settings["options"] = {name: value for name, value in (settings["options"] | given).items() if value}
    if order.upgrades_from is not None:
        settings["upgrades_from"] = order.upgrades_from and _upgrade_source(order.upgrades_from).url
    # The service cannot see into home folders, which is where a wheel or a checkout usually is.
    own = host.for_programs(WHEELS / wheel_name(VERSION)).as_uri() if source.path else source.url
    upgrades = os.path.relpath(paths.upgrades, paths.program)
    return settings | {"tier": paths.tier, "source": settings["upgrades_from"] or own, "upgrades": upgrades}


def _upgrade_source(written: str) -> Source:
    """It may also be the folder, or the URL of the folder, that holds the wheels."""
    is_whole = written.startswith("git+") or written.endswith(".whl")
    return Source.parse(written if is_whole else f"{written.rstrip('/')}/{wheel_name(VERSION)}")


def _restore(host: Host, paths: Paths, release: str, backup: Path) -> None:
    """With the new release, since the installer itself runs without the cloud's libraries."""
    python = launcher.python_of(host.for_programs(paths.program / release))
    arguments = ("cloud", "restore", backup.absolute(), "--data", host.for_programs(paths.data))
    host.run(python, "-P", "-m", "sixc", *arguments, shown="sixc cloud restore")


def _write_program(host: Host, paths: Paths, settings: dict[str, Any]) -> None:
    host.put(paths.launcher, File(Path(launcher.__file__).read_bytes()))
    host.write(paths.settings, json.dumps(settings, indent=2, sort_keys=True) + "\n")
    host.put(paths.installed, Path(settings["release"]))
    if not host.entry(COMMAND):
        host.write(COMMAND, _COMMAND, 0o755)


def _farewell(host: Host, paths: Paths, settings: dict[str, Any]) -> list[str]:
    if host.dry_run:
        return ["That was a dry run: nothing has changed."]
    if not host.has_os:
        return [f"{host.root} holds no system with Python, so nothing there can boot. Is the card mounted?"]
    lines = [
        f"{paths.name} is running. Its log: journalctl -u {paths.name} -f"
        if host.is_live
        else f"{paths.name} is installed under {host.root}, and starts when that system boots."
    ]
    if paths.tier == "cloud":
        return [*lines, f"Its admin token: sudo cat {paths.data}/admin-token"]
    upgrades = Source(settings["source"]).at("VERSION").url
    return [*lines, f"Its config: {paths.config}", f"`sixc upgrade VERSION` will install {upgrades}"]
