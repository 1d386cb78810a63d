"""The rules of gateway.toml, which read several devices and set outputs on any. They act on the present."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from math import isnan
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.config import Place
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert
from sixc_core.data.instants import LATEST
from sixc_core.data.names import channel_name, owner_of, suggest
from sixc_core.errors import ConfigError
from sixc_core.protocol.open_alerts import Raised
from sixc_core.protocol.wire import Command
from sixc_core.rules.engine import Engine
from sixc_core.rules.incidents import Incident, Incidents
from sixc_core.rules.rule import Rule, RuleSettings
from sixc_core.rules.site_rule import RULE_FAULT
from sixc_gateway.devices.local_writer import LocalWriter
from sixc_gateway.devices.registry import Devices
from sixc_gateway.faults import PATIENCE_NS, Faults

log = logging.getLogger(__name__)

# An output goes back to its device's own rules this long after the gateway has last spoken.
_LEASE_S = 30
_REPEAT_NS = 5 * SECOND
_NOTE = "across"


class _RulesState(msgspec.Struct):
    active: set[str] = set()
    incidents: dict[str, Incident] = {}
    filed_under: dict[str, str] = {}
    """The device that has each rule's alert."""
    lacking: dict[str, str] = {}
    """The inputs that their devices no longer have. The last state of one must not count after a restart."""


def alias(device: str) -> str:
    """How an expression names a device: `cold-room` is `cold_room`."""
    name = channel_name(device)
    return f"_{name}" if name[:1].isdigit() else name


def compile_rule(
    name: str, settings: RuleSettings, known: Mapping[str, Sequence[str]], file: Path = Path("gateway.toml")
) -> Rule:
    """Until a channel has reported its labels, any will do."""
    place = Place(file, f"rules.{name}")
    if settings.latch or settings.interlock:
        raise place.error("`latch` and `interlock` must not depend on the network: put them in device.toml")
    rule = Rule(name, settings, lambda channel: known.get(channel) or _quoted(settings), place)
    for channel in (*rule.channels, *settings.set):
        if "." not in channel:
            raise place.error(f"say whose {channel!r} this is: write DEVICE.{channel}")
    if not all(0 <= level <= 1 for level in settings.set.values()):
        raise (place / "set").error("a level is true, false, or a number from 0 to 1")
    return rule


class CrossDeviceRules:
    def __init__(
        self,
        settings: Mapping[str, RuleSettings],
        devices: Devices,
        writer: LocalWriter,
        faults: Faults,
        tell: Callable[[str, Command], object],
    ) -> None:
        self._devices = devices
        self._latest = devices.latest
        self._writer = writer
        self._faults = faults
        self._tell = tell
        self._clock = writer.outbox.clock
        self._state = writer.outbox.recall(_NOTE, _RulesState, _RulesState())
        self._incidents = Incidents(writer.run, self._state.incidents, self._clock.utc)
        self._engine = Engine(self)
        self._labels: dict[str, Sequence[str]] = {}
        self._names: Mapping[str, str] | None = None
        self._keys: dict[str, str] = {}
        """By alias."""
        self._layouts: dict[tuple[str, int, int], Layout | None] = {}
        self._complain_from = self._clock.ticks() + PATIENCE_NS
        self._repeat_due = 0
        self._mislabelled: dict[str, str] = {}
        self._gone: dict[str, str] = {}
        """The inputs of which no reading will come again, each with the reason."""
        self._engine.advance(self._clock.ticks())
        # One that has been given an alert while it was firing must fire anew, to raise it.
        self._state.active &= {
            n for n, each in settings.items() if not each.alert or n in self._incidents.firing
        }
        self._install([compile_rule(name, each, {}) for name, each in settings.items()])
        for name in self._incidents.firing.keys() - settings.keys():
            self._report(name, self._incidents.resolve(name, self._clock.ticks()))
        for name, each in settings.items():
            if each.alert and self._incidents.is_milder(name, each.alert):
                now = self._clock.ticks()
                self._report(name, self._incidents.resolve(name, now))
                self._report(name, self._incidents.fire(name, now, each.alert, each.when, advice=each.advice))

    def reads(self, device: str, layout: Layout) -> bool:
        return self._renamed(device, layout) is not None

    def feed(self, device: str, batch: Batch) -> None:
        """Rows count from their arrival. Those that a newer reading has overtaken are left out."""
        if not (layout := self._renamed(device, batch.layout)):
            return
        lasts_ns = layout.channels[0].stale_after_ns or LATEST
        known = (self._latest[device].readings.get(name) for name in batch.layout.names)
        earliest = max([self._clock.utc() - lasts_ns, *(each.time for each in known if each)])
        if batch := batch[batch.times >= earliest]:
            batch.times[:] = self._clock.ticks()
            self._meet(layout.channels)
            self._engine.feed([Batch(layout, batch.times, batch.values)])

    def tick(self, now: int) -> None:
        self._follow_names()
        self._give_up_on_the_gone()
        for name in list(self._engine.values):
            self._refresh(name, now)
        self._engine.advance(now)
        if now >= self._repeat_due:
            self._repeat_due = now + _REPEAT_NS
            for rule in self._engine.rules.values():
                if rule.drives:
                    self._drive(rule)
                self._show_problem(rule, now)

    def rule_changed(self, rule: Rule, time: int, timeline: str) -> None:
        self._drive(rule)
        if rule.active == (rule.name in self._state.active):
            return
        log.info("rule %s %s", rule.name, "fired" if rule.active else "cleared")
        self._state.active ^= {rule.name}
        settings, alert = rule.settings, None
        if not rule.active:
            alert = self._incidents.resolve(rule.name, time)
        elif settings.alert and (device := self._first_device(rule)):
            self._state.filed_under[rule.name] = device
            values = {name: self._engine.values[name] for name in sorted(rule.channels)}
            alert = self._incidents.fire(
                rule.name, time, settings.alert, settings.when, advice=settings.advice, values=values
            )
        self._report(rule.name, alert)

    def input_changed(self, channel: str, overdue: bool, time: int, timeline: str) -> None:
        """It shows as a fault of the rule. Silent devices and sensors have alerts of their own."""

    def open_incidents(self) -> list[Raised]:
        return [(self._state.filed_under[name], name, each) for name, each in self._incidents.firing.items()]

    def _install(self, rules: list[Rule]) -> None:
        for rule in rules:
            rule.active = rule.name in self._state.active
            if old := self._engine.rules.get(rule.name):
                rule.inherit(old)
        self._engine.install(rules, LATEST)

    def _follow_names(self) -> None:
        if (names := self._devices.directory.names) is not self._names:
            self._names, self._layouts = names, {}
            # Where two names differ only in their punctuation, an enrolled device wins.
            ranked = sorted(names, key=self._devices.is_enrolled, reverse=True)
            self._keys = {alias(names[key]): key for key in reversed(ranked)}

    def _renamed(self, device: str, layout: Layout) -> Layout | None:
        self._follow_names()
        late_ns = self._latest.lateness_ns(device)
        if (stream := (device, layout.id, late_ns)) not in self._layouts:
            owner = alias(self._devices.directory.names.get(device, ""))
            channels = tuple(_under(owner, each, late_ns) for each in layout.channels)
            wanted = self._keys.get(owner) == device and any(
                each.name in self._engine.values for each in channels
            )
            self._layouts[stream] = Layout(channels) if wanted else None
        return self._layouts[stream]

    def _meet(self, channels: Sequence[Channel]) -> None:
        """Labels are compared by number, so a rule is compiled again when it learns of them."""
        new = {each.name: each.labels for each in channels if self._labels.get(each.name, ()) != each.labels}
        if not new.keys() & self._engine.values.keys():
            return
        self._labels |= new
        rules = self._engine.rules.values()
        self._install([self._relabelled(rule) if rule.channels & new.keys() else rule for rule in rules])

    def _relabelled(self, rule: Rule) -> Rule:
        self._mislabelled.pop(rule.name, None)
        try:
            return compile_rule(rule.name, rule.settings, self._labels)
        except ConfigError as error:
            self._mislabelled[rule.name] = str(error)
        # The label that does not exist gets a number that no reading has.
        padded = {name: (*labels, *_quoted(rule.settings)) for name, labels in self._labels.items()}
        return compile_rule(rule.name, rule.settings, padded)

    def _no_device(self, owner: str) -> str:
        return f"no device {owner!r} (was it renamed, moved or revoked?); {suggest(owner, self._keys)}"

    def _find_gone(self) -> dict[str, str]:
        gone, lacking = {}, self._state.lacking
        for name in self._engine.values:
            owner, _, channel = name.partition(".")
            if owner not in self._keys:
                gone[name] = self._no_device(owner)
            elif (lack := self._devices.declared.lack(self._keys[owner], [channel])) is None:
                gone |= {name: lacking[name]} if name in lacking else {}
            elif lack.gone:
                gone[name] = lacking[name] = f"{owner} {lack.problem}"
            else:
                lacking.pop(name, None)
        return gone

    def _give_up_on_the_gone(self) -> None:
        """A rule that they leave undecided ends its alert and lets go. With a dead sensor it would wait."""
        before, self._gone = self._gone, self._find_gone()
        if self._gone != before:
            self._writer.outbox.note(_NOTE, self._state)
        self._engine.lose(self._gone)
        for rule in self._engine.rules.values():
            if (
                rule.active
                and rule.channels & self._gone.keys()
                and isnan(rule.may_clear(self._engine.values))
            ):
                self._engine.reset(rule)

    def _refresh(self, name: str, now: int) -> None:
        """An absent device's channels are unknown. One that returns has what it reports only on change."""
        owner, _, channel = name.partition(".")
        device = self._keys.get(owner, "")
        if name in self._gone or not (presence := self._latest.presence(device)):
            self._engine.lose([name])
            return
        reading = self._latest[device].readings.get(channel)
        if not reading:
            return
        # An agent of the first release lists only its faults, and such a channel would never go stale.
        frozen = not reading.channel.period_ns and owner_of(channel) in presence.health.faults
        if frozen or self._latest.is_lost(device, reading):
            self._engine.lose([name])
            return
        if reading.channel.period_ns or self._latest.is_behind(device):
            return
        if not self._latest.is_current(device, reading):
            self._engine.lose([name])
        elif reading.value != self._engine.values[name] and not isnan(reading.value):
            layout = Layout((_under(owner, reading.channel, 0),))
            self._meet(layout.channels)
            self._engine.feed([Batch.row(layout, now, [reading.value])])

    def _drive(self, rule: Rule) -> None:
        for target, level in rule.settings.set.items():
            owner, _, output = target.partition(".")
            if self._devices.is_enrolled(device := self._keys.get(alias(owner), "")):
                lease_s = _LEASE_S if rule.drives else 0
                self._tell(device, Command(device, 0, 0, "set", output, float(level), lease_s, rule.name))

    def _first_device(self, rule: Rule) -> str | None:
        names = sorted(rule.channels, key=f"{rule.settings.when} {rule.settings.clear}".find)
        return next(filter(None, (self._keys.get(name.partition(".")[0]) for name in names)), None)

    def _report(self, name: str, alert: Alert | None) -> None:
        self._writer.outbox.note(_NOTE, self._state)
        # The cloud would refuse one about a device that has left the site, and has ended it by itself.
        if alert and self._state.filed_under[name] in self._devices.directory.names:
            self._writer.write_events(self._state.filed_under[name], [alert])
        self._writer.save()

    def _show_problem(self, rule: Rule, now: int) -> None:
        problem = self._mislabelled.get(rule.name) or (
            self._problem(rule) if now >= self._complain_from else ""
        )
        self._faults.show(RULE_FAULT + rule.name, problem)

    def _problem(self, rule: Rule) -> str:
        if gone := rule.channels & self._gone.keys():
            return self._gone[min(gone)]
        for name in sorted(rule.channels):
            owner, _, channel = name.partition(".")
            if channel not in (readings := self._latest[self._keys[owner]].readings):
                return f"{owner} has not reported {channel!r}; {suggest(channel, readings)}"
            if isnan(self._engine.values[name]):
                return f"{name} has no valid reading, so the rule cannot decide"
        for target, level in rule.settings.set.items():
            owner, _, output = target.partition(".")
            if alias(owner) not in self._keys:
                return self._no_device(alias(owner))
            if not (presence := self._latest.presence(self._keys[alias(owner)])):
                return f"{owner} is not online, so {output} cannot be set"
            dimmable = {each.name: each.dimmable for each in presence.health.controls}
            if output not in dimmable:
                return f"{owner} has no output {output!r}; {suggest(output, dimmable)}"
            if level not in (0, 1) and not dimmable[output]:
                return f"{target} is on or off, and cannot be set to {level}"
        return ""


def _under(owner: str, channel: Channel, late_ns: int) -> Channel:
    lasts_ns = channel.stale_after_ns
    return replace(channel.under(owner), stale_ns=lasts_ns + late_ns if lasts_ns else 0)


def _quoted(settings: RuleSettings) -> list[str]:
    return [each[1:-1] for each in re.findall(r"""'[^']*'|"[^"]*\"""", f"{settings.when} {settings.clear}")]
