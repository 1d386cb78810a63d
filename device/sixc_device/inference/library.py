"""The deployed models on disk: files, slots, and the refusals that keep a bad one from returning."""

import logging
import threading
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sixc_core.blobs.store import BlobStore
from sixc_core.errors import DataError, StorageError, describe
from sixc_core.protocol.deployment import ModelOrder
from sixc_core.runtime.workers import in_background
from sixc_device.config.plan import Plan
from sixc_device.inference.crashes import clear_trace, culprits
from sixc_device.inference.slots import Slot, Stored

if TYPE_CHECKING:
    from sixc_models import Model

log = logging.getLogger(__name__)

# The reasons of all models have to fit one hello.
_MAX_REASON = 600
# Once may be a power cut.
_MOST_UNFINISHED_LOADS = 2


class Library:
    def __init__(self, folder: Path, blobs: BlobStore) -> None:
        self._file = folder / "models.json"
        self._blobs = blobs
        self._loaded: dict[str, Model] = {}
        self._hung: dict[str, str] = {}
        """The problem of each file that has hung while loading. Another try would take as long again."""
        self.examined: dict[str, Future[int]] = {}
        self._examining = threading.Lock()
        self.stored = Stored.read(self._file)
        for digest in culprits(folder):
            self.refuse_file(digest, "the agent crashed or hung while it was running this model")
        clear_trace(folder)
        for digest, times in list(self.stored.loading.items()):
            if times >= _MOST_UNFINISHED_LOADS:
                del self.stored.loading[digest]
                self.refuse_file(digest, f"the agent stopped {times} times while it was loading this model")

    def examine(self, name: str, digest: str) -> Future[int] | None:
        """A decision's nanoseconds in a child process, or its `DataError`. None if it has passed before."""
        from sixc_models.runtime.probe import examine  # a device without models does without the interpreter

        def in_turn() -> int:
            with self._examining:  # a small machine has memory for one child
                return examine(self._blobs.path(digest).read_bytes())

        installed = (each.candidate.digest for each in self.stored.slot(name).installed())
        if digest not in self.examined and digest not in installed:
            self.examined[digest] = in_background("examine model", in_turn)
        return self.examined.get(digest)

    def load(self, digest: str) -> "Model | None":
        """None if the file is missing or damaged."""
        if digest in self._hung:
            raise DataError(self._hung[digest])
        if digest not in self._loaded and self._blobs.verify(digest):
            self._loaded[digest] = self._load_guarded(digest)
        return self._loaded.get(digest)

    def install(self, name: str, slot: Slot) -> None:
        """On disk before the swap: whichever version a restart finds has passed its checks."""
        before = self.stored.slots
        self.stored.slots = before | {name: slot}
        slot.refused = self._current_refusals(name)
        try:
            self.stored.write(self._file)
        except OSError as error:
            self.stored.slots = before
            raise StorageError(f"the device cannot store it: {error.strerror}") from None

    def refuse(self, name: str, attempt: int, reason: str) -> None:
        log.warning("model %s is refused: %s", name, reason)
        slot = self.stored.slots.setdefault(name, Slot())
        slot.refused = self._current_refusals(name) | {attempt: reason[:_MAX_REASON]}
        self.save()

    def refuse_file(self, digest: str, reason: str) -> None:
        for name in {*self.stored.orders, *self.stored.slots}:
            for attempt, its_digest in self._attempts(name).items():
                if its_digest == digest:
                    self.refuse(name, attempt, reason)

    def refusal(self, name: str, unfit: Mapping[tuple[str, int], str]) -> tuple[int, str]:
        """The one to report: of an attempt that is ordered, or else the latest."""
        reasons = dict(self.stored.slot(name).refused)
        for (its_name, attempt), reason in unfit.items():
            if its_name == name:
                reasons[attempt] = reason[:_MAX_REASON]
        ordered = [each.attempt for each in self.stored.orders.get(name, ModelOrder()).candidates]
        attempts = [each for each in ordered if each in reasons] or list(reasons)
        return (attempts[-1], reasons[attempts[-1]]) if attempts else (0, "")

    def tidy_slots(self, plan: Plan) -> None:
        """Once a config has settled. Outputs are then those that its rules are known to work with."""
        slots = {}
        for name, slot in self.stored.slots.items():
            if name in plan.outages:
                slots[name] = slot
            elif name in self.stored.orders or (name in plan.configured and slot.refused):
                detector = plan.detectors.get(name)
                slots[name] = replace(
                    slot, outputs=detector.layout.channels if detector and slot.active else ()
                )
        if slots != self.stored.slots:
            self.stored.slots = slots
            self.save()

    def tidy_files(self, wanted: Collection[str], working: Collection[str]) -> None:
        self._loaded = {digest: model for digest, model in self._loaded.items() if digest in working}
        self.examined = {digest: each for digest, each in self.examined.items() if digest in wanted}
        installed = {
            each.candidate.digest for slot in self.stored.slots.values() for each in slot.installed()
        }
        self._blobs.keep_only({*wanted, *installed})

    def save(self) -> None:
        """For changes that have to take effect even if a restart would undo them."""
        try:
            self.stored.write(self._file)
        except OSError as error:
            log.warning("cannot write %s: %s", self._file, error.strerror)

    def _load_guarded(self, digest: str) -> "Model":
        """Counts the try on disk, so that a file which kills the agent here is known at the next start."""
        from sixc_models import Model
        from sixc_models.runtime.host import HangError, within_limit

        self.stored.loading[digest] = self.stored.loading.get(digest, 0) + 1
        self.save()
        try:
            model = within_limit(lambda: Model(self._blobs.path(digest).read_bytes()))
            within_limit(model.self_test)
        except Exception as error:  # noqa: BLE001 (the agent must start without it)
            if isinstance(error, HangError):
                self._hung[digest] = describe(error)
            raise DataError(describe(error)) from None
        finally:
            del self.stored.loading[digest]
            self.save()
        return model

    def _attempts(self, name: str) -> dict[int, str]:
        """The digest of each one that is ordered or installed."""
        slot = self.stored.slot(name)
        installed = [each.candidate for each in (slot.previous, slot.active, slot.shadow) if each]
        ordered = self.stored.orders.get(name, ModelOrder()).candidates
        return {each.attempt: each.digest for each in (*installed, *ordered)}

    def _current_refusals(self, name: str) -> dict[int, str]:
        attempts = self._attempts(name)
        return {
            attempt: why for attempt, why in self.stored.slots[name].refused.items() if attempt in attempts
        }
