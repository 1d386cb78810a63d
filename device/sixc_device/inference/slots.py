"""What a device remembers of deployed models. It is one file, replaced in one step."""

import logging
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sixc_core.data.batch import Channel
from sixc_core.protocol.deployment import Candidate, ModelOrder, Trial
from sixc_core.runtime.stored import read_stored, write_with_spare

log = logging.getLogger(__name__)

VERSION = 1


class Installed(msgspec.Struct):
    """A candidate that has passed its checks."""

    candidate: Candidate
    inputs: dict[str, str]
    """All of them, so that a sensor which is added later cannot change what it reads."""
    trial: Trial | None = None
    """Once it is complete."""

    def is_of(self, candidate: Candidate) -> bool:
        return (self.candidate.digest, self.candidate.attempt) == (candidate.digest, candidate.attempt)


class Slot(msgspec.Struct):
    """The versions of one model name."""

    active: Installed | None = None
    previous: Installed | None = None
    shadow: Installed | None = None
    outputs: tuple[Channel, ...] = ()
    """Of the last one in charge. Rules may go on reading them while no version can run."""
    refused: dict[int, str] = {}
    """The reason by attempt, the latest last."""

    def installed(self) -> Iterator[Installed]:
        """Without those that have failed since."""
        versions = (self.active, self.previous, self.shadow)
        return (each for each in versions if each and each.candidate.attempt not in self.refused)

    def find(self, candidate: Candidate) -> Installed | None:
        return next((each for each in self.installed() if each.is_of(candidate)), None)

    def withdraw_all_but(self, order: ModelOrder) -> None:
        """The one in charge stays until its successor is ready, and so does a shadow that is to be that."""
        if not order.active:
            self.active = self.previous = None
        if self.shadow and not any(map(self.shadow.is_of, order.candidates)):
            self.shadow = None

    def with_active(self, new: Installed, outgoing: Installed | None) -> "Slot":
        """`outgoing` is the version that runs now, which is not `active` if that has failed."""
        shadow = None if self.shadow and self.shadow.is_of(new.candidate) else self.shadow
        if self.active and new.candidate.attempt < self.active.candidate.attempt:
            # A version that has been rolled back is nothing to fall back on.
            return replace(self, active=self.find(new.candidate) or new, previous=None, shadow=shadow)
        differs = outgoing and outgoing.candidate.digest != new.candidate.digest
        return replace(self, active=new, previous=outgoing if differs else self.previous, shadow=shadow)


class Stored(msgspec.Struct):
    version: int = VERSION
    orders: dict[str, ModelOrder] = {}
    slots: dict[str, Slot] = {}
    loading: dict[str, int] = {}
    """By digest: how often in a row the agent has begun to load it, and not finished."""

    def slot(self, name: str) -> Slot:
        return self.slots.get(name) or Slot()

    @classmethod
    def read(cls, file: Path) -> "Stored":
        try:
            return read_stored(file, cls, VERSION) or cls()
        except (OSError, ValueError) as error:
            log.warning("%s is damaged (%s); the cloud will send its models again", file, error)
            return cls()

    def write(self, file: Path) -> None:
        write_with_spare(file, self)
