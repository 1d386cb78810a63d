"""The clock of a machine that we give orders to, as its last hello showed it."""

from typing import NamedTuple

from msgspec.structs import replace

from sixc_core.data.instants import clamp
from sixc_core.protocol.wire import Command, Deadline, Hello
from sixc_core.runtime.clock import UTC, Anchor


class PeerClock(NamedTuple):
    anchor: Anchor
    lead: int
    """Its ticks less ours. The hello's delay makes this too small, which only shortens a deadline."""

    @classmethod
    def of(cls, hello: Hello, heard_at: int) -> "PeerClock":
        return cls(hello.anchor, hello.ticks - heard_at)

    def address(self, command: Command, deadline: int) -> Command:
        """Put a `deadline` in our ticks into its own, where no clock moves it and no delay extends it."""
        theirs = clamp(deadline + self.lead)
        # Older releases go by `expires`, on their own time of day.
        expires = clamp(theirs + self.anchor.offset) if self.anchor.basis == UTC else command.expires
        return replace(command, expires=expires, deadline=Deadline(self.anchor.boot, theirs))
