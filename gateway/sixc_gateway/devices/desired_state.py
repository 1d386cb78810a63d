"""What the cloud wants of the site, kept so that a device gets it whenever it returns."""

from collections.abc import Iterator

from msgspec.structs import replace

from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol.deployment import files_of
from sixc_core.protocol.peer_clock import PeerClock
from sixc_core.protocol.recall import Checkpoint
from sixc_core.protocol.wire import Applied, Command, Desired, Health, Roster

_ROSTER_NOTE = "roster"
_DESIRED_NOTE = "desired"
_FOLLOWED_NOTE = "followed"
_CAUGHT_UP_NOTE = "caught up"


class DesiredStates:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self.verifiers = outbox.recall(_ROSTER_NOTE, dict[str, str], {})
        self._desired = outbox.recall(_DESIRED_NOTE, dict[str, Desired], {})
        self._followed = outbox.recall(_FOLLOWED_NOTE, set[str], set())
        """The devices that have been seen to follow what is kept for them."""
        # This folder may be an old copy. They hear these orders again only once the cloud has repeated them.
        self._maybe_stale = set(self._followed)
        self._caught_up = outbox.recall(_CAUGHT_UP_NOTE, int, 0)
        """The last checkpoint that the cloud had when this folder proved older. Up to there it knows best."""
        self._repeated: set[str] = set()
        self._reported: dict[str, Checkpoint] = {}
        self._configs: dict[str, Applied] = {}
        self._overruled: dict[str, Checkpoint] = {}
        """What a device had reported when the cloud changed its orders in spite of that proof."""
        # Only in memory: their deadlines are our ticks, and the cloud repeats what is pending.
        self._commands: dict[str, dict[tuple[bool, str], tuple[Command, int]]] = {}

    def take_command(self, command: Command, deadline: int) -> None:
        """A newer command replaces an older, so that a returning device never runs them out of order."""
        waiting = self._commands.setdefault(command.device, {})
        waiting[command.action == "reset", command.target] = command, deadline

    @property
    def checkpoint(self) -> Checkpoint:
        own = self._desired.get("")
        return (own and own.checkpoint) or Checkpoint()

    @property
    def provenance(self) -> Checkpoint | None:
        """None for orders that came without a checkpoint, whose age a restored cloud cannot judge."""
        return self.checkpoint if self.checkpoint.number or not self.verifiers else None

    def lasting(self) -> list[Roster | Desired]:
        return [
            Roster(self.verifiers),
            *(self._desired[key] for key in self.verifiers if key in self._desired),
        ]

    def take(self, order: Roster | Desired) -> bool:
        """Say whether there is now something new to save."""
        if isinstance(order, Roster):
            # A new card does not know which commands the old one has run.
            for device, _ in self.verifiers.items() - order.verifiers.items():
                self._commands.pop(device, None)
            changed, self.verifiers = order.verifiers != self.verifiers, order.verifiers
            self._outbox.note(_ROSTER_NOTE, self.verifiers)
            return changed
        return self._take_desired(order)

    def _take_desired(self, order: Desired) -> bool:
        """It is kept with the checkpoint at which it changed, and its device remembers that one."""
        self._maybe_stale.discard(order.device)
        proof = self.proof_of_restore(order.device)
        self._repeated.add(order.device)
        before, last = self._desired.get(order.device), self.checkpoint
        if before and before == replace(order, checkpoint=order.checkpoint or before.checkpoint):
            return False
        checkpoint = order.checkpoint or last
        # A cloud that has proved to be restored counts through old numbers again, and a link can lose some.
        has_skipped = checkpoint.number > last.number + 1 and not any(
            map(self.proof_of_restore, self._reported)
        )
        if checkpoint.site != last.site or has_skipped:
            self._caught_up = checkpoint.number - 1
            self._outbox.note(_CAUGHT_UP_NOTE, self._caught_up)
        if proof:
            self._overruled[order.device] = proof
        self._desired[order.device] = replace(order, checkpoint=checkpoint if checkpoint.number else None)
        self._outbox.note(_DESIRED_NOTE, self._desired)
        self._followed.discard(order.device)
        self._outbox.note(_FOLLOWED_NOTE, self._followed)
        return True

    def proof_of_restore(self, device: str) -> Checkpoint | None:
        """The device's checkpoint, if the cloud too has repeated orders that are older."""
        return self._reported[device] if device in self._repeated and self._is_ahead(device) else None

    def _is_ahead(self, device: str) -> bool:
        """Whether it has had orders that this folder has never held."""
        desired, its = self._desired.get(device), self._reported.get(device)
        if not (desired and its and its.site == self.checkpoint.site) or its == self._overruled.get(device):
            return False
        ours = desired.checkpoint or Checkpoint()
        if its == ours or its.number < ours.number:
            return False
        # Lost checkpoints look like catching up. But a config's version is random, so only a cloud that
        # has gone back returns to one that the device has left.
        return (
            its.number > self._caught_up
            or self._configs[device].state_of(desired.config_version) == "pending"
        )

    def hears(self, device: str, health: Health, checkpoint: Checkpoint | None) -> bool:
        """Say whether there is now something new to save."""
        self._reported[device], self._configs[device] = checkpoint or Checkpoint(), health.config
        desired = self._desired.get(device)
        if device in self._followed or not desired or not desired.is_settled(health):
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
        in_doubt = device in self._maybe_stale or self._is_ahead(device)
        if desired and not in_doubt and not desired.is_settled(health):
            yield desired
        if commands := self._commands.get(device):
            now = self._outbox.clock.ticks()
            self._commands[device] = {target: each for target, each in commands.items() if each[1] >= now}
            yield from (clock.address(*each) for each in self._commands[device].values())
