"""Where an installed tier keeps what."""

from pathlib import Path

TOP = Path("/opt/sixc")
WHEELS = TOP / "wheels"
COMMAND = Path("/usr/local/bin/sixc")
UNITS = Path("/etc/systemd/system")
BOOT = Path("/boot/firmware")
TIERS = ("cloud", "gateway", "device")


class Paths:
    def __init__(self, tier: str) -> None:
        self.tier = tier
        self.name = f"sixc-{tier}"
        """Of the service and of its user."""
        self.unit = f"{self.name}.service"
        self.program = TOP / tier
        self.launcher = self.program / "launcher.py"
        self.settings = self.program / "service.json"
        self.installed = self.program / "installed"
        """A link to the installer's release, which belongs to root."""
        self.applied = self.program / "applied"
        self.configs = Path("/etc/sixc", tier)
        self.config = self.configs / f"{tier}.toml"
        self.environment = self.configs / "environment"
        self.data = Path("/var/lib", self.name)
        self.upgrades = self.data / "releases"
        self.user = Path("/etc/sysusers.d", f"{self.name}.conf")
        self.ownership = Path("/etc/tmpfiles.d", f"{self.name}.conf")
        self.watchdog = Path("/etc/systemd/system.conf.d", f"{self.name}.conf")
