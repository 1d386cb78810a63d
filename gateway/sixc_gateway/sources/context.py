"""What all the sources of a gateway share."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b

from sixc_core.data.names import FOUND_KEY_PREFIX
from sixc_gateway.devices.local_writer import LocalWriter
from sixc_gateway.devices.registry import Devices
from sixc_gateway.faults import Faults


@dataclass(frozen=True)
class SourceContext:
    gateway_key: str
    """A machine that replaces this one inherits it, and so gives found devices the same keys."""
    devices: Devices
    writer: LocalWriter
    faults: Faults
    is_watched: Callable[[str], bool]
    """Whether a rule of the cloud reads this device."""
    after_commit: Callable[[Callable[[], object]], object]
    own_topics: tuple[str, ...] = ("sixc/",)
    """The beginnings of those that the gateway itself publishes."""

    def key_for(self, source: str, spelling: str) -> str:
        identity = f"{self.gateway_key} {source} {spelling}".encode()
        return FOUND_KEY_PREFIX + blake2b(identity, digest_size=7).hexdigest()
