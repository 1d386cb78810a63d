"""All that is known of the site's devices. It belongs to the forwarder's thread, and sends nothing."""

from collections.abc import Container

from sixc_core.forwarding.outbox import Outbox
from sixc_gateway.devices.declared import DeclaredChannels
from sixc_gateway.devices.desired_state import DesiredStates
from sixc_gateway.devices.directory import Directory
from sixc_gateway.devices.latest_values import LatestValues
from sixc_gateway.devices.presence import Presences


class Devices:
    def __init__(self, outbox: Outbox, site_models: Container[str]) -> None:
        self.directory = Directory(outbox)
        self.desired = DesiredStates(outbox)
        self.presences = Presences()
        self.declared = DeclaredChannels(outbox.clock.ticks, site_models)
        self.latest = LatestValues(outbox, self.presences, self.desired)

    def is_enrolled(self, key: str) -> bool:
        """As opposed to found by a source, or revoked."""
        return key in self.desired.verifiers
