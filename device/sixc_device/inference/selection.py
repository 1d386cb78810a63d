"""Chooses for each model name the best version that works with the config. Nothing here touches the disk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sixc_core.errors import SixcError
from sixc_core.protocol.deployment import Running
from sixc_device.config.plan import Choice, Deployed, Plan, Role, Unavailable, with_models
from sixc_device.inference.slots import Installed, Slot
from sixc_device.inference.trials import TrialCounter

if TYPE_CHECKING:
    from sixc_models import Model

Load = Callable[[str], "Model | None"]
"""From a digest. None if the file is not here."""


@dataclass
class Selection:
    base: Plan
    """What the config gives, before any model is chosen."""
    plan: Plan
    deployed: dict[Role, Installed] = field(default_factory=dict)
    """The deployed versions that are in the plan."""
    trials: dict[Role, TrialCounter] = field(default_factory=dict)
    unfit: dict[tuple[str, int], str] = field(default_factory=dict)
    """Why a version cannot run now, by name and attempt. Another config or release may cure that."""
    missing: set[str] = field(default_factory=set)
    """The digests of installed files that are damaged or gone."""

    def running(self, role: Role) -> Running | None:
        if not (detector := self.plan.detectors_by_role.get(role)):
            return None
        installed, trial = self.deployed.get(role), self.trials.get(role)
        return Running(
            detector.digest,
            installed.candidate.attempt if installed else 0,
            trial.report if trial else None,
            tuple(channel.name for channel in detector.inputs.channels),
        )


def select(base: Plan, slots: Mapping[str, Slot], load: Load) -> Selection:
    """The order of preference: the deployed version, the one before, the config's own, and none."""
    return _Search(base, slots, load).run()


class _Search:
    """Tries the best version of every name at once. Failing that, it starts with none and adds what fits."""

    def __init__(self, base: Plan, slots: Mapping[str, Slot], load: Load) -> None:
        self._base = base
        self._slots = slots
        self._load = load
        self._selection = Selection(base, base)
        self._choices: dict[str, Choice] = {}
        self._still_needed: dict[str, str] = {}

    def run(self) -> Selection:
        best = {name: next(self._options(name)) for name in self._slots}
        try:
            self._choose({name: choice for name, (_, choice) in best.items()})
            self._selection.deployed = {
                Role(name): installed for name, (installed, _) in best.items() if installed
            }
        except SixcError as error:
            self._choose_safest(error)
            for name in self._slots:
                self._improve(name)
        for name, slot in self._slots.items():
            if slot.shadow:
                self._add_shadow(name, slot.shadow)
            if isinstance(self._choices[name], Unavailable):
                self._selection.plan.outages[name] = self._outage(name)
        return self._selection

    def _options(self, name: str) -> Iterator[tuple[Installed | None, Choice]]:
        slot = self._slots[name]
        for installed in (slot.active, slot.previous):
            if installed and (deployed := self._deployed(name, installed)):
                yield installed, deployed
        if name in self._base.configured or not slot.active:
            yield None, None
        yield None, self._unavailable(name)

    def _unavailable(self, name: str) -> Choice:
        return Unavailable(outputs) if (outputs := self._slots[name].outputs) else None

    def _deployed(self, name: str, installed: Installed) -> Deployed | None:
        candidate = installed.candidate
        if candidate.attempt in self._slots[name].refused:
            return None
        try:
            if model := self._load(candidate.digest):
                return Deployed(model, installed.inputs)
            self._selection.missing.add(candidate.digest)
        except SixcError as error:
            self._selection.unfit[name, candidate.attempt] = self._plain(error)
        return None

    def _choose(self, choices: dict[str, Choice]) -> None:
        self._selection.plan, self._choices = with_models(self._base, choices), choices

    def _choose_safest(self, error: SixcError) -> None:
        """If the config is wrong whatever runs, the first error is the one to show."""
        for choices in ({name: self._unavailable(name) for name in self._slots}, dict.fromkeys(self._slots)):
            with suppress(SixcError):
                self._choose(choices)
                return
        raise error

    def _improve(self, name: str) -> None:
        for installed, choice in self._options(name):
            try:
                self._choose(self._choices | {name: choice})
            except SixcError as error:
                if installed:
                    self._selection.unfit[name, installed.candidate.attempt] = self._plain(error)
                else:
                    self._still_needed[name] = self._plain(error)
            else:
                if installed:
                    self._selection.deployed[Role(name)] = installed
                return

    def _add_shadow(self, name: str, shadow: Installed) -> None:
        """Only one that could take over is worth watching."""
        if not (deployed := self._deployed(name, shadow)):
            return
        try:
            plan = with_models(self._base, self._choices | {name: deployed})
        except SixcError as error:
            self._selection.unfit[name, shadow.candidate.attempt] = self._plain(error)
        else:
            self._selection.plan.shadows[name] = plan.detectors[name]
            self._selection.deployed[Role(name, in_shadow=True)] = shadow

    def _outage(self, name: str) -> str:
        slot = self._slots[name]
        if not slot.active:
            return f"it has been withdrawn, and the config still needs it ({self._still_needed.get(name)})"
        attempt = slot.active.candidate.attempt
        problem = slot.refused.get(attempt) or self._selection.unfit.get((name, attempt))
        return problem or "its file was damaged, and is being fetched again"

    def _plain(self, error: SixcError) -> str:
        return str(error).removeprefix(f"{self._base.file}: ")
