"""Reports on the inputs of the models in charge, and keeps what that needs across restarts."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sixc_device.tray import Tray

if TYPE_CHECKING:
    from sixc_models.detector import Detector
    from sixc_models.drift import Monitor


class Lookout:
    def __init__(self, tray: Tray, memories: dict[str, bytes], remember: Callable[[], object]) -> None:
        """`remember` puts `memories` on disk."""
        self._tray = tray
        self._memories = memories
        self._remember = remember
        self._in_charge: list[Detector] = []
        self._monitors: dict[str, Monitor] = {}

    def watch(self, in_charge: list["Detector"]) -> None:
        for outgoing in self._in_charge:
            if outgoing not in in_charge:  # it may go on in shadow
                outgoing.unwatch()
        self._in_charge = in_charge
        self._monitors = {each.name: each.watch(self._memories.get(each.name, b"")) for each in in_charge}
        for name in self._memories.keys() - self._monitors.keys():
            del self._memories[name]

    def look(self, *, recorded: bool) -> None:
        """After the rules, so that no pin waits for it."""
        for name, monitor in self._monitors.items():
            for report in monitor.collect():
                self._tray.add_event(report, recorded=recorded)
            if monitor.unsaved:
                self._memories[name] = monitor.memory()
                self._remember()
