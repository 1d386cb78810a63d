"""What the cloud wants of the site, kept so that a device gets it whenever it returns."""

from collections.abc import Iterator

from sixc_core.delivery.deployment import files_of, mark_of
from sixc_core.delivery.outbox import Outbox
from sixc_core.delivery.peer_clock import PeerClock
from sixc_core.delivery.wire import Command, Desired, Health, Roster

_ROSTER_NOTE = "roster"
_DESIRED_NOTE = "desired"
_FOLLOWED_NOTE = "followed"


class Orders:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self.verifiers = outbox.recall(_ROSTER_NOTE, dict[str, str], {})
        self._desired = outbox.recall(_DESIRED_NOTE, dict[str, Desired], {})
        self._followed = outbox.recall(_FOLLOWED_NOTE, set[str], set())
        """The devices that have been seen to follow what is kept for them."""
        # This folder may be an old copy. They hear these orders again only once the cloud has repeated them.
        self._maybe_stale = set(self._followed)
        # Only in memory: their deadlines are our ticks, and the cloud repeats what is pending.
        self._commands: dict[str, dict[tuple[bool, str], tuple[Command, int]]] = {}

    def take_command(self, command: Command, deadline: int) -> None:
        """A newer command replaces an older, so that a returning device never runs them out of order."""
        waiting = self._commands.setdefault(command.device, {})
        waiting[command.action == "reset", command.target] = command, deadline

    def take(self, order: Roster | Desired) -> bool:
        """Say whether there is now something new to save."""
        if isinstance(order, Roster):
            # A new card does not know which commands the old one has run.
            for device, _ in self.verifiers.items() - order.verifiers.items():
                self._commands.pop(device, None)
            changed, self.verifiers = order.verifiers != self.verifiers, order.verifiers
            self._outbox.note(_ROSTER_NOTE, self.verifiers)
        else:
            changed, self._desired[order.device] = order != self._desired.get(order.device), order
            self._outbox.note(_DESIRED_NOTE, self._desired)
            self._maybe_stale.discard(order.device)
            if changed:
                self._followed.discard(order.device)
                self._outbox.note(_FOLLOWED_NOTE, self._followed)
        return changed

    def hears(self, device: str, health: Health) -> bool:
        """Say whether there is now something new to save."""
        desired = self._desired.get(device)
        if device in self._followed or not desired or not _is_settled(desired, health):
            return False
        self._followed.add(device)
        self._outbox.note(_FOLLOWED_NOTE, self._followed)
        return True

    def files_for(self, device: str) -> dict[str, int]:
        """The size of each model file that it is ordered to have."""
        return files_of(desired.models) if (desired := self._desired.get(device)) else {}

    def outstanding(self, device: str, health: Health, clock: PeerClock) -> Iterator[Desired | Command]:
        """Repeated at each hello. The device ignores what it has seen."""
        desired = self._desired.get(device)
        if desired and device not in self._maybe_stale and not _is_settled(desired, health):
            yield desired
        if commands := self._commands.get(device):
            now = self._outbox.clock.ticks()
            self._commands[device] = {target: each for target, each in commands.items() if each[1] >= now}
            yield from (clock.address(*each) for each in self._commands[device].values())


def _is_settled(desired: Desired, health: Health) -> bool:
    config = desired.config_version
    config_settled = config == health.config.running or (config != "" and config == health.config.refused)
    release_settled = desired.release in ("", health.release.running, health.release.refused)
    return config_settled and release_settled and mark_of(desired.models) == health.model_orders
