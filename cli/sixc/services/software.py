"""The operating system's packages, and the installer's release of sixc on top of them."""

import hashlib
import re
import secrets
from pathlib import Path

from sixc.services.host import File, Host
from sixc.services.paths import WHEELS, Paths
from sixc_core.errors import ConfigError, SixcError
from sixc_core.releases.environment import EXTRAS, ask_version, pip_install
from sixc_core.releases.source import Source

_FINISHED = "installed-by-sixc"


def install_packages(host: Host, tier: str, *, git: bool) -> list[str]:
    """Gives what the user should know."""
    packages, notes = ["python3-pip", *["git"] * git, *["mosquitto"] * (tier == "gateway")], []
    # The word size of the operating system: a 32-bit one often runs on a 64-bit kernel.
    if tier == "device" and host.has("dpkg") and host.ask("dpkg", "--print-architecture") == "armhf":
        packages += ["python3-numpy", "python3-psutil"]  # PyPI has no wheels of them
        notes.append("This OS is 32-bit, where models run only on Bookworm. The 64-bit OS runs them all.")
    # lgpio's wheels stop at Python 3.12, and pip would then pick an empty module of the same name.
    optional = ["python3-lgpio"] * (tier == "device")
    if not host.has("apt-get"):
        return [f"There is no apt here: see to {', '.join(packages + optional)} yourself."]
    if missing := [name for name in packages + optional if not _is_installed(host, name)]:
        host.run("apt-get", "update")
    for name in optional:
        if name in missing and not host.dry_run and not host.ask("apt-cache", "show", name):
            missing.remove(name)
            notes.append(f"This OS has no {name}, so GPIO pins will not work.")
    if missing:
        host.run("apt-get", "install", "-y", "--no-install-recommends", *missing)
    if "mosquitto" in missing:
        # The gateway runs its own. The package's would hold port 1883, which `plain_mqtt` wants.
        host.run("systemctl", "disable", *["--now"] * host.is_live, "mosquitto.service")
    return notes


def install_release(host: Host, paths: Paths, source: Source) -> str:
    """Beside the one in use, which stays as it is. Gives its folder's name."""
    source, identity = _pinned(host, source)
    folder = paths.program / f"release-{hashlib.sha256(identity).hexdigest()[:12]}"
    if host.entry(folder / _FINISHED):
        return folder.name
    host.remove_folder(folder)
    release = host.for_programs(folder)
    try:
        # It sees the system's packages, for lgpio and pip.
        host.run(host.python, "-m", "venv", "--system-site-packages", "--without-pip", release)
        shown = f"pip install 'sixc[{EXTRAS[paths.tier]}] @ {source.url}'"
        host.run(*pip_install(release, paths.tier, source), shown=shown)
        host.run(*ask_version(release), shown="sixc --version")
    except SixcError:
        host.remove_folder(folder)
        host.undo()
        raise
    if not host.dry_run:
        host.outside(folder / _FINISHED).touch()
    return folder.name


def _pinned(host: Host, source: Source) -> tuple[Source, bytes]:
    """The source as the host's pip can reach it, and bytes that are the same only for the same code."""
    if source.path and source.is_wheel:
        try:
            content = source.path.read_bytes()
        except OSError as error:
            raise ConfigError(f"cannot read {source.path}: {error.strerror}") from None
        host.put(WHEELS / source.path.name, File(content))
        return Source(host.for_programs(WHEELS / source.path.name).as_uri()), content
    if source.path and host.for_programs(Path("/")) != host.root:
        raise ConfigError("an image cannot see this checkout: give --source a wheel or a git URL")
    fixed = source.is_wheel or re.search(r"@[0-9a-f]{40}$", source.url)
    return source, source.url.encode() if fixed else secrets.token_bytes()


def _is_installed(host: Host, package: str) -> bool:
    return host.ask("dpkg-query", "--show", "--showformat=${db:Status-Status}", package) == "installed"
