"""The cloud's rules, device by device. A device that no rule watches costs one look-up a frame.

Their state is a note in the outbox. It commits together with the alerts that follow from it, so a
restart neither fires one again nor forgets to resolve it.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec

from sixc_core.data.batch import Batch
from sixc_core.data.events import Alert
from sixc_core.data.instants import clamp
from sixc_core.data.ranges import Ranges
from sixc_core.errors import DamagedError, NewerFormatError
from sixc_core.forwarding.outbox import Outbox
from sixc_core.forwarding.packer import Packer
from sixc_core.protocol import wire
from sixc_core.protocol.open_alerts import Raised
from sixc_core.protocol.parcel import Lane, Parcel
from sixc_core.rules.incidents import Incident, Incidents
from sixc_core.rules.site_rule import Reading, SiteRule
from sixc_core.runtime.clock import ESTIMATED, UTC, Anchor, is_step
from sixc_gateway.devices.declared import DeclaredChannels
from sixc_gateway.devices.presence import lateness_ns
from sixc_gateway.rules.watch import Inputs, Watch, WatchState

_RULES_NOTE = "rules"
_STREAMS_REMEMBERED = 64
# A device with a backlog says hello every two seconds, so live readings wait for it for about a minute.
_PATIENCE_HELLOS = 30


class _DeviceRulesState(msgspec.Struct, array_like=True):
    incidents: dict[str, Incident] = {}
    watches: dict[str, WatchState] = {}
    seen: dict[tuple[int, int], list[int]] = {}
    """The rows that have been judged, as ranges by run and layout."""
    exact: bool = True
    """Whether the device's live times are UTC, not an estimate."""


class CloudRules:
    """Each method says whether the outbox must now be saved, before anything is sent."""

    def __init__(self, outbox: Outbox, declared: DeclaredChannels) -> None:
        self._outbox = outbox
        self._declared = declared
        self._watched: dict[str, _Device] = {}
        # Kept for the whole run, in which a device's events and incidents are numbered.
        self._ever_watched: dict[str, _Device] = {}
        self._assign(self.order, ())

    @property
    def order(self) -> wire.SiteRules:
        return self._outbox.recall(_RULES_NOTE, wire.SiteRules, wire.SiteRules())

    def install(self, order: wire.SiteRules, roster: Container[str]) -> bool:
        if order == self.order:
            return False
        self._outbox.note(_RULES_NOTE, order)
        self._assign(order, roster)
        return True

    def hears(self, key: str, ticks: int, anchor: Anchor, health: wire.Health) -> bool:
        """The device's time and health, which end holds and show what it lacks."""
        return key in self._watched and self._watched[key].hears(ticks, anchor, health)

    def watches(self, key: str) -> bool:
        return key in self._watched

    def stopped_rules(self, key: str) -> dict[str, str]:
        """Those that cannot run on the device, each with the reason."""
        return self._watched[key].stopped_rules() if key in self._watched else {}

    def takes(self, key: str, parcels: Iterable[Parcel], lane: Lane) -> bool:
        return key in self._watched and self._watched[key].takes(parcels, lane)

    def open_incidents(self) -> Iterator[Raised]:
        for key, device in self._watched.items():
            yield from ((key, *each) for each in device.incidents.firing.items())

    def _assign(self, order: wire.SiteRules, roster: Container[str]) -> None:
        for key in self._watched.keys() - order.devices.keys():
            # The cloud would refuse an alert about a device that has left the site.
            self._watched.pop(key).assign([], (), announce=key in roster)
        for key, assignment in order.devices.items():
            if key not in self._ever_watched:
                self._ever_watched[key] = _Device(key, self._outbox, self._declared)
            self._watched[key] = self._ever_watched[key]
            self._watched[key].assign([order.rules[at] for at in assignment.rules], assignment.states)


class _Device:
    def __init__(self, key: str, outbox: Outbox, declared: DeclaredChannels) -> None:
        self._key = key
        self._declared = declared
        self._outbox = outbox
        self._clock = outbox.clock
        self._state = outbox.recall(f"{_RULES_NOTE}/{key}", _DeviceRulesState, _DeviceRulesState())
        self.incidents = Incidents(outbox.run, self._state.incidents, self._clock.utc)
        self._packer = Packer(outbox, key)
        self._watches: dict[str, Watch] = {}
        self._alerts: list[Alert | None] = []
        self._hellos_behind = 0
        self._last_anchor: Anchor | None = None

    def assign(self, specs: Sequence[SiteRule], states: Sequence[Reading], *, announce: bool = True) -> None:
        """A rule that is changed keeps its incident, until it clears by its new terms or gets graver."""
        self._watches = {spec.name: self._watch(spec) for spec in specs}
        self._state.watches = {name: watch.state for name, watch in self._watches.items()}
        for watch in self._watches.values():
            watch.learn(states)
        ends = [
            self.incidents.resolve(name, self._clock.utc())
            for name in self.incidents.firing.keys() - self._watches.keys()
        ]
        self._alerts += ends if announce else []
        for spec in specs:
            if announce and self.incidents.is_milder(spec.name, spec.severity):
                self._changed(spec, self._clock.utc(), None)
                self._changed(spec, self._clock.utc(), {})
        self._conclude(self._clock.exact)

    def hears(self, ticks: int, anchor: Anchor, health: wire.Health) -> bool:
        anchor = anchor if anchor.basis == UTC else self._anchor(anchor.boot)
        self._follow_clock(anchor.basis == UTC)
        recordings = {name for name, state in health.sensors.items() if state != "live"}
        before, self._last_anchor = self._last_anchor, anchor
        stepped = before is not None and before.boot == anchor.boot and is_step(before.offset, anchor.offset)
        for watch in self._watches.values():
            watch.check_clock(clamp(ticks + anchor.offset), recordings, stepped=stepped)
        self._hellos_behind = self._hellos_behind + 1 if health.queue.age_s else 0
        for watch in self._watches.values():
            watch.holding = 0 < self._hellos_behind <= _PATIENCE_HELLOS
            if not self._hellos_behind:
                watch.caught_up(clamp(ticks + anchor.offset - lateness_ns(health)), recordings)
            elif not watch.holding:
                watch.release()
            if (lack := self._declared.lack(self._key, watch.spec.channels)) is not None:
                watch.do_without(lack, clamp(ticks + anchor.offset))
        return self._conclude(anchor.basis == UTC)

    def stopped_rules(self) -> dict[str, str]:
        problems = {name: each.lack or each.mislabelled for name, each in self._state.watches.items()}
        return {name: problem for name, problem in problems.items() if problem}

    def takes(self, parcels: Iterable[Parcel], lane: Lane) -> bool:
        if not (parcels := [each for each in parcels if self._is_wanted(each)]):
            return False
        anchors = [self._anchor(parcel.clock) for parcel in parcels]
        exact = all(anchor.basis == UTC for anchor in anchors)
        if lane is Lane.LIVE:
            # Only a device that doubts its clock marks times as estimates itself, and those do not step.
            self._follow_clock(exact or parcels[0].clock == ESTIMATED)
        batches = [batch for pair in zip(parcels, anchors, strict=True) for batch in self._unseen(*pair)]
        for watch in self._watches.values():
            watch.take(batches, lane)
        # A door that has shut will not say so again, so a crash must not take the rule back to before.
        return self._conclude(exact) or any(not batch.layout.channels[0].period_ns for batch in batches)

    def _watch(self, spec: SiteRule) -> Watch:
        if (known := self._watches.get(spec.name)) and known.spec == spec:
            return known
        state = self._state.watches.get(spec.name, WatchState())
        if known:
            known.release()
            state = WatchState(
                latest={name: each for name, each in state.latest.items() if name in spec.channels}
            )
        return Watch(spec, state, spec.name in self.incidents.firing, self._changed)

    def _is_wanted(self, parcel: Parcel) -> bool:
        layout = self._outbox.layouts.get(parcel.layout)
        return bool(layout and parcel.body and any(watch.reads(layout) for watch in self._watches.values()))

    def _anchor(self, clock: int) -> Anchor:
        known = None if clock in (UTC, ESTIMATED) else self._clock.resolve(clock, self._key)
        return known or Anchor(clock, 0, clock)

    def _unseen(self, parcel: Parcel, anchor: Anchor) -> Iterator[Batch]:
        """A parcel whose acknowledgement was lost comes again, perhaps merged with others."""
        streams, stream = self._state.seen, (parcel.run, parcel.layout)
        seen = Ranges(streams.pop(stream, ()))
        spans = seen.missing(parcel.first, parcel.end)
        seen.add(parcel.first, parcel.end)
        streams[stream] = seen.edges
        if len(streams) > _STREAMS_REMEMBERED:
            del streams[next(iter(streams))]
        with suppress(DamagedError, NewerFormatError):  # the cloud judges it
            for start, end in spans:
                batch = parcel.unpack(self._outbox.layouts[parcel.layout])
                batch.times = batch.times + clamp(anchor.offset)
                yield batch[start - parcel.first : end - parcel.first]

    def _follow_clock(self, exact: bool) -> None:
        if exact and not self._state.exact:
            for watch in self._watches.values():
                watch.release()
                watch.clock_stepped(self._clock.utc())
        self._state.exact = exact

    def _changed(self, spec: SiteRule, time: int, inputs: Inputs | None, name: str = "") -> None:
        name = name or spec.name
        if inputs is None:
            alert = self.incidents.resolve(name, time)
        else:
            alert = self.incidents.fire(
                name, time, spec.severity, spec.when, advice=spec.advice, values=inputs
            )
        self._alerts.append(alert and msgspec.structs.replace(alert, rule=spec.name))

    def _conclude(self, exact: bool) -> bool:
        for watch in self._watches.values():
            for start, inputs, end in watch.past_incidents:
                # Under a name of its own, since the rule may be firing in the present too.
                self._changed(watch.spec, start, inputs, "past:")
                self._changed(watch.spec, end, None, "past:")
            watch.past_incidents.clear()
        self._outbox.note(f"{_RULES_NOTE}/{self._key}", self._state)
        alerts, self._alerts = list(filter(None, self._alerts)), []
        if alerts and not exact and not self._clock.exact:
            # As ticks of our own boot, filed under the device: they are placed once we know the time.
            own = self._clock.anchor
            self._clock.meet(self._key, own, self._clock.ticks())
            self._packer.pack_events(
                [msgspec.structs.replace(a, time=clamp(a.time - own.offset)) for a in alerts]
            )
        else:
            self._packer.pack_events(alerts, recorded=True)
        return bool(alerts)
