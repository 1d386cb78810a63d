"""Hosts and ports as users write them, and the addresses at which this machine can be reached."""

import ipaddress
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from sixc_core.errors import ConfigError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, written: str) -> "Address":
        try:
            parts = urlsplit(f"//{written}")
            if parts.port is not None and not parts.path:
                return cls(parts.hostname or "0.0.0.0", parts.port)
        except ValueError:
            pass
        raise ConfigError(f"{written!r} is not an address: write HOST:PORT, such as 0.0.0.0:8443")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def listen(self, option: str) -> socket.socket:
        """Open the port, or say which command-line option chooses another."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server(self, family=family, backlog=512)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise ConfigError(f"cannot listen on {self}: {cause}. Choose another with {option}") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        return listener

    def reachable_as(self) -> list[str]:
        """The hosts that others can call when this address is listened on, the likeliest first."""
        if self.host not in ("0.0.0.0", "::"):
            return [self.host]
        import psutil

        up = {name for name, state in psutil.net_if_stats().items() if state.isup}
        interfaces = [each for name, found in psutil.net_if_addrs().items() if name in up for each in found]
        hosts = [each.address for each in interfaces if each.family == socket.AF_INET]
        return sorted(hosts, key=is_loopback)[:8]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_url(url: str) -> str:
    """A cloud's address without a trailing slash. Plain HTTP may not leave the machine."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(f"{url!r} is not a cloud's address: write it like https://cloud.example.org:8443")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ConfigError(
            f"{url} would send secrets unencrypted: use https, as plain http is for loopback only"
        )
    return url.rstrip("/")
