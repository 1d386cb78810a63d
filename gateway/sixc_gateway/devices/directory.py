"""What the site's devices are called. The cloud decides; until it has, a found device has its own name."""

from collections.abc import Iterable

from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol.wire import Names

_NOTE = "names"


class Directory:
    def __init__(self, outbox: Outbox) -> None:
        self.names: dict[str, str] = {}
        """By key, those from the cloud first. It is replaced, never changed."""
        self.revoked: frozenset[str] = frozenset()
        self._outbox = outbox
        self._proposed: dict[str, str] = {}
        self._withdrawn: set[str] = set()
        self.settled = outbox.recall(_NOTE, Names, Names())
        self._compile()

    def install(self, order: Names) -> bool:
        """Say whether there is something new to save."""
        if order == self.settled:
            return False
        self.settled = order
        self._outbox.note(_NOTE, order)
        self._compile()
        return True

    def propose(self, names: dict[str, str]) -> None:
        self._proposed |= names
        self._withdrawn.difference_update(names)
        self._compile()

    def withdraw(self, keys: Iterable[str]) -> None:
        """Found devices that have lost their places, of which the cloud may not know yet."""
        self._withdrawn.update(keys)
        self._compile()

    def _compile(self) -> None:
        self.revoked = frozenset(self.settled.revoked)
        names = dict(self.settled.devices)
        taken = set(names.values())
        for key, name in self._proposed.items():
            if key not in names and key not in self.revoked:
                names[key] = key if name in taken else name
                taken.add(name)
        self.names = {key: name for key, name in names.items() if key not in self._withdrawn}
