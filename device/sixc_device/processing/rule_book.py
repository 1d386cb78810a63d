"""Which rules run on a device and what they ask of its outputs, across restarts and changes of config."""

from collections.abc import Iterable, Iterator, Mapping

from sixc_core.data.batch import Channel, digest63
from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError
from sixc_core.rules.engine import Engine
from sixc_core.rules.rule import Rule, RuleSettings
from sixc_device.config.plan import Plan
from sixc_device.outputs.output import Demand, Lockout, staying_safe
from sixc_device.processing.state import Latches, PipelineState, Trip

# No rule can have these names.
LATCHES_UNKNOWN = "agent:latches"
CONFIG_MISSING = "agent:config"


class RuleBook:
    """The caller holds the pipeline's lock."""

    def __init__(self, engine: Engine, state: PipelineState) -> None:
        self._engine = engine
        self._state = state
        self.on_trial = False
        self.trial_lasts = False
        """Whether the config on trial has sensors to start, and so is not judged at once."""
        self._guards: dict[str, Rule] = {}
        """The latches and interlocks of the last config that was not on trial."""
        self._blinded: list[Rule] = []
        """The interlocks among them whose inputs the config on trial has taken away."""
        self.lockouts: dict[str, Lockout] = {}
        self.carried = dict(state.latches.trips)
        """The trips whose rules are not running."""
        self._doubt = state.latches.doubt

    @property
    def provisional(self) -> bool:
        """While a config is on trial, or stands in for one that does not load, it can end no trip."""
        return self.on_trial or CONFIG_MISSING in self.lockouts

    def confirm(self) -> None:
        self.on_trial = False
        self.lockouts.pop(CONFIG_MISSING, None)

    def install(self, plan: Plan, first_readings_due: int) -> None:
        rules = plan.rules
        trips = self._trips().items()
        if self.provisional:
            self.carried = {name: each for name, each in trips if not _has(rules, name, each.settings_digest)}
        else:  # nobody has checked the machine just because a rule was renamed, removed or rolled back
            self.carried = {name: each for name, each in trips if each.latch and name not in rules}
            self._state.active &= rules.keys() | self.carried.keys()
            self._state.unconfirmed &= rules.keys()
        self._lock_out_if_in_doubt(rules.values())
        rules = rules | self._guards_to_keep(plan)
        running = [self._continued(rule) for name, rule in rules.items() if name not in self.carried]
        if not self.on_trial:
            self._guards = {rule.name: rule for rule in running if rule.settings.lasting}
        self._engine.install(running, first_readings_due)

    def relabel(self, before: Mapping[str, Channel], channels: Mapping[str, Channel]) -> None:
        """The label that stands must stay the same one where a new model numbers them differently."""
        self._engine.states = {
            name: value
            for name, value in self._engine.states.items()
            if name in channels and before.get(name) == channels[name]
        }
        for name, value in self._engine.values.items():
            old = before[name].labels
            new = channels[name].labels if name in channels else ()
            if old != new and 0 <= value < len(old):
                label = old[int(value)]
                self._engine.values[name] = new.index(label) if label in new else -1

    def demands(self, output: str) -> list[Demand]:
        demands = list(self._of_rules(output))
        demands += [
            Demand(name, trip.levels[output], trip.interlock)
            for name, trip in self.carried.items()
            if output in trip.levels
        ]
        demands += [Demand(r.name, None, interlock=True) for r in self._blinded if output in r.settings.set]
        locked = [name for name, lockout in self.lockouts.items() if output in lockout.outputs]
        if locked:  # what is known to have tripped, such as a siren, must still take effect
            trips = self._trips()
            demands = [each for each in demands if each.interlock or each.rule in trips]
            if not any(each.interlock for each in demands):
                demands = [each._replace(interlock=True) for each in demands]
            demands += [Demand(name, None, interlock=True) for name in locked]
        return demands

    def latched(self) -> tuple[str, ...]:
        """What waits for a reset."""
        names = [name for name, trip in self._trips().items() if trip.latch]
        return (*names, LATCHES_UNKNOWN) if LATCHES_UNKNOWN in self.lockouts else tuple(names)

    def reset(self, name: str) -> None:
        rules = self._engine.rules
        if name == LATCHES_UNKNOWN:
            self._doubt = ""
            self.lockouts.pop(name, None)
        elif name == CONFIG_MISSING and name in self.lockouts:
            raise ConfigError(f"{name} cannot be reset. {self.lockouts[name].advice}")
        elif name in self.carried and self.provisional:
            raise ConfigError(f"{name} cannot clear yet: the config that has this rule is not running")
        elif self.carried.pop(name, None):
            self._state.active.discard(name)
        elif not (rule := rules.get(name)):
            raise ConfigError(f"no rule {name!r}; {suggest(name, [*rules, *self.lockouts])}")
        elif not rule.settings.latch:
            raise ConfigError(f"{name} has no latch: it clears by itself")
        elif rule.active and rule.may_clear(self._engine.values) != 1:
            raise ConfigError(f"{name} cannot clear yet: its condition still holds, or an input is unknown")
        else:
            self._engine.reset(rule)

    def note(self, rule: Rule) -> bool:
        """Says whether it has fired or cleared."""
        state, name = self._state, {rule.name}
        state.unconfirmed = state.unconfirmed | name if rule.unconfirmed else state.unconfirmed - name
        if switched := rule.active != (rule.name in state.active):
            state.active ^= name
        return switched

    def revise_latches(self) -> bool:
        """Bring the state up to date, and say whether that has changed it."""
        before, trips = self._state.latches, self._trips()
        if changed := (trips, self._doubt) != (before.trips, before.doubt):
            self._state.latches = Latches(before.revision + 1, trips, self._doubt)
        return changed

    def worth_remembering(self) -> set[str]:
        """A plain thermostat switches all day, and must not wear the SD card each time."""
        rules = self._engine.rules.values()
        return self._state.active - {r.name for r in rules if not (r.settings.lasting or r.settings.alert)}

    def _of_rules(self, output: str) -> Iterator[Demand]:
        for rule in self._engine.rules.values():
            if (level := rule.settings.set.get(output)) is None:
                continue
            if rule.keeps_safe:
                yield Demand(rule.name, None, interlock=True)
            elif rule.active:
                yield Demand(rule.name, float(level), rule.settings.interlock, suspended=not rule.drives)

    def _trips(self) -> dict[str, Trip]:
        rules = self._engine.rules.values()
        return self.carried | {rule.name: _trip(rule.settings) for rule in rules if rule.tripped}

    def _guards_to_keep(self, plan: Plan) -> dict[str, Rule]:
        """A config that may yet be refused must not leave an output unguarded meanwhile."""
        displaced = [
            rule
            for name, rule in (self._guards if self.on_trial else {}).items()
            if name not in self.carried and not _has(plan.rules, name, _digest(rule.settings))
        ]
        kept = {rule.name: rule for rule in displaced if rule.channels <= plan.channels.keys()}
        self._blinded = [
            rule
            for rule in displaced
            if rule.name not in kept and rule.settings.interlock and (self.trial_lasts or rule.keeps_safe)
        ]
        return kept

    def _continued(self, new: Rule) -> Rule:
        old = self._engine.rules.get(new.name)
        if old and old.settings == new.settings:
            old.reword(new)
            return old
        if old:
            new.inherit(old)
        else:
            new.active = new.name in self._state.active
            new.unconfirmed = new.active and new.settings.interlock and new.name in self._state.unconfirmed
        return new

    def _lock_out_if_in_doubt(self, rules: Iterable[Rule]) -> None:
        """An interlock without a `clear` needs no memory: its next reading decides."""
        concerned = [r for r in rules if r.settings.latch or (r.settings.interlock and r.settings.clear)]
        if not self._doubt or (self.provisional and LATCHES_UNKNOWN in self.lockouts):
            return
        if not concerned:
            self.lockouts.pop(LATCHES_UNKNOWN, None)
            self._doubt = self._doubt if self.provisional else ""
            return
        outputs = frozenset(output for rule in concerned for output in rule.settings.set)
        names = ", ".join(rule.name for rule in concerned)
        self.lockouts[LATCHES_UNKNOWN] = Lockout(
            outputs,
            "critical",
            f"The agent cannot tell which of its latches had tripped, as {self._doubt}. "
            f"This concerns {names}. {staying_safe(outputs)}".strip(),
            "A latch may have tripped unrecorded. Check the machine, then press Reset on the device's page "
            f"or run `sixc reset DEVICE {LATCHES_UNKNOWN}`.",
        )


def _has(rules: Mapping[str, Rule], name: str, settings_digest: int) -> bool:
    return name in rules and _digest(rules[name].settings) == settings_digest


def _trip(settings: RuleSettings) -> Trip:
    levels = {output: float(level) for output, level in settings.set.items()}
    return Trip(levels, settings.interlock, settings.latch, _digest(settings), settings.alert)


def _digest(settings: RuleSettings) -> int:
    """Of all but its alert."""
    terms = (settings.when, settings.hold.ns, settings.clear, settings.clear_for.ns, settings.on_unknown)
    return digest63(repr((*terms, settings.latch, settings.interlock, sorted(settings.set.items()))).encode())
