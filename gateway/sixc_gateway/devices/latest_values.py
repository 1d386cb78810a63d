"""The site as it is now: each channel's latest reading and each device's alerts.

It decodes only the newest parcel of each stream, now and then, so its cost does not grow with the rate.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from sixc_core.data.batch import Batch
from sixc_core.data.encoding import decode_events
from sixc_core.data.events import Alert, RunStart
from sixc_core.data.instants import CLOCK_SLACK_NS, LATEST, clamp, is_future
from sixc_core.errors import DamagedError, NewerFormatError
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol.open_alerts import MAX_OPEN_ALERTS, Raised, open_alert, start_of
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel
from sixc_core.protocol.wire import OpenAlert, Presence
from sixc_core.rules.site_rule import Reading
from sixc_core.runtime.clock import ESTIMATED, UTC
from sixc_gateway.devices.desired_state import DesiredStates
from sixc_gateway.devices.presence import Presences, lateness_ns


class DeviceState(msgspec.Struct, array_like=True):
    """One device. It outlives a restart, since a door that stays shut will not say so again."""

    readings: dict[str, Reading] = {}
    firing: dict[int, Alert] = {}
    """By incident."""
    rules: list[str] = []
    """Those that have ever fired."""
    run: int = 0
    verifier: str = ""


class LatestValues:
    def __init__(self, outbox: Outbox, presences: Presences, desired: DesiredStates) -> None:
        self._outbox = outbox
        self._clock = outbox.clock
        self._presences = presences
        self._desired = desired
        self._states: dict[str, DeviceState] = {}
        self._unread: dict[str, dict[tuple[int, Lane], Parcel]] = defaultdict(dict)
        self._alerted: set[str] = set()
        self._clock_steps, self._own_offset = self._clock.steps, self._clock.anchor.offset

    def __getitem__(self, device: str) -> DeviceState:
        if device not in self._states:
            self._states[device] = self._outbox.recall(f"board/{device}", DeviceState, DeviceState())
        return self._states[device]

    def presence(self, device: str) -> Presence | None:
        """None unless it is online."""
        presence = self._presences.devices.get(device)
        return presence if presence and presence.online else None

    def is_behind(self, device: str) -> bool:
        presence = self.presence(device)
        return bool(presence and presence.health.queue.size_bytes)

    def lateness_ns(self, device: str) -> int:
        presence = self.presence(device)
        return lateness_ns(presence.health) if presence else 0

    def is_current(self, device: str, reading: Reading) -> bool:
        lasts_ns, age_ns = reading.channel.stale_after_ns, self._clock.utc() - reading.time
        is_fresh = lasts_ns is None or age_ns <= lasts_ns + self.lateness_ns(device)
        return is_fresh and not self.is_lost(device, reading)

    def is_lost(self, device: str, reading: Reading) -> bool:
        """Its sensor has failed. A reading within its period may have overtaken the news of a recovery."""
        presence, period_ns = self.presence(device), reading.channel.period_ns
        if not presence or reading.channel.name not in presence.health.lost:
            return False
        return not period_ns or self._clock.utc() >= reading.time + period_ns

    def take(self, parcel: Parcel, lane: Lane) -> None:
        if parcel.layout != EVENTS:
            self._unread[parcel.device][parcel.layout, lane] = parcel
            return
        with suppress(DamagedError, NewerFormatError):
            for event in decode_events(parcel.body, parcel.rows):
                if isinstance(event, Alert):
                    self._take_alert(parcel, event)
                elif isinstance(event, RunStart):
                    self._keep_only(parcel.device, event.firing, by_agent=True)

    def unpack(self, parcel: Parcel) -> Batch | None:
        """With its times on our own clock."""
        try:
            batch = parcel.unpack(self._outbox.layouts[parcel.layout])
        except (DamagedError, NewerFormatError):
            return None
        batch.times = batch.times + np.int64(self._offset(parcel))
        return batch

    def settle(self, raised_here: Iterable[Raised]) -> set[str]:
        """Gives the devices with news. A backlog counts once it is over, so nobody sees it replayed."""
        self._reconcile(raised_here)
        self._follow_clock()
        now = self._clock.utc() if self._clock.exact else LATEST
        news, self._alerted = self._alerted, set()
        for device in list(self._unread):
            state, unread, behind = self._renewed(device), self._unread[device], self.is_behind(device)
            for stream in [each for each in unread if not (behind and each[1] is Lane.BULK)]:
                if batch := self.unpack(unread.pop(stream)):
                    news.add(device)
                    if _observe(state, batch, now, stream[1]):
                        self._note(device)
            if not unread:
                del self._unread[device]
        return news

    def _renewed(self, device: str) -> DeviceState:
        """An agent that starts again reports all that it still has, and a new card knows no earlier alert."""
        state, presence = self[device], self.presence(device)
        if presence and not presence.health.source and presence.health.run != state.run:
            state.run, state.readings = presence.health.run, {}
        if (verifier := self._desired.verifiers.get(device, state.verifier)) != state.verifier:
            state.verifier, state.firing = verifier, {}
        return state

    def _reconcile(self, raised_here: Iterable[Raised]) -> None:
        """Whoever raised an alert says whether it is open. Its start or its end may have been lost."""
        now, own = self._clock.utc(), defaultdict(list)
        for device, rule, incident in raised_here:
            own[device].append(open_alert(rule, incident))
        for device in own.keys() | {key for key, each in self._states.items() if each.firing}:
            self._agree(device, own[device], now, by_agent=False)
        for device, presence in self._presences.devices.items():
            if presence.online and presence.health.firing is not None:
                self._agree(device, presence.health.firing.get("", ()), now, by_agent=True)

    def _agree(self, device: str, alerts: Sequence[OpenAlert], now: int, *, by_agent: bool) -> None:
        self._keep_only(device, {each.incident for each in alerts}, by_agent=by_agent)
        for alert in alerts:
            if alert.incident not in self[device].firing:
                self._open(device, start_of(alert, now, by_agent=by_agent))

    def _keep_only(self, device: str, incidents: Container[int], *, by_agent: bool) -> None:
        for incident, alert in list(self[device].firing.items()):
            if alert.by_agent == by_agent and incident not in incidents:
                self._close(device, incident)

    def _take_alert(self, parcel: Parcel, alert: Alert) -> None:
        if alert.firing:
            time = clamp(alert.time + parcel.offset + self._offset(parcel))
            self._open(parcel.device, msgspec.structs.replace(alert, time=time))
        else:
            self._close(parcel.device, alert.incident)

    def _open(self, device: str, alert: Alert) -> None:
        state = self._renewed(device)
        if len(state.firing) < MAX_OPEN_ALERTS:
            state.firing[alert.incident] = alert
            if alert.rule not in state.rules:
                state.rules = [*state.rules, alert.rule][-MAX_OPEN_ALERTS:]
            self._alerted.add(device)
            self._note(device)

    def _close(self, device: str, incident: int) -> None:
        self._renewed(device).firing.pop(incident, None)
        self._alerted.add(device)
        self._note(device)

    def _offset(self, parcel: Parcel) -> int:
        if parcel.clock in (UTC, ESTIMATED):
            return -self._skew_ns(parcel)
        anchor = self._clock.resolve(parcel.clock, parcel.device)
        return clamp(anchor.offset) if anchor else 0

    def _skew_ns(self, parcel: Parcel) -> int:
        """How far its device is ahead of us, if one of the two clocks is wrong."""
        ours, theirs = self._clock, self._presences.clocks.get(parcel.device)
        presence = self.presence(parcel.device)
        if not (
            ours.exact
            and theirs
            and theirs.anchor.basis == UTC
            and presence
            and presence.health.run == parcel.run
        ):
            return 0
        skew_ns = clamp(theirs.lead + theirs.anchor.offset - ours.anchor.offset)
        return skew_ns if abs(skew_ns) > CLOCK_SLACK_NS else 0

    def _follow_clock(self) -> None:
        """A step of our clock makes no reading older or newer."""
        clock = self._clock
        step_ns, self._own_offset = clock.anchor.offset - self._own_offset, clock.anchor.offset
        if clock.steps != self._clock_steps:
            self._clock_steps = clock.steps
            for device, state in self._states.items():
                for name, each in state.readings.items():
                    state.readings[name] = Reading(each.channel, clamp(each.time + step_ns), each.value)
                self._note(device)

    def _note(self, device: str) -> None:
        self._outbox.note(f"board/{device}", self[device])


def _observe(state: DeviceState, batch: Batch, now: int, lane: Lane) -> bool:
    """Say whether a channel has changed that may not report again for a long time."""
    row, lasting = int(len(batch) - 1 - batch.times[::-1].argmax()), False
    if is_future(time := int(batch.times[row]), now):  # from a wrong clock
        if lane is Lane.BULK:
            return False
        time = now
    for channel, value in zip(batch.layout.channels, batch.values[:, row].tolist(), strict=True):
        known = state.readings.get(channel.name)
        if not channel.is_waveform and (not known or known.time <= time or is_future(known.time, now)):
            state.readings[channel.name] = Reading(channel, time, value)
            lasting |= not known or (not channel.period_ns and known.value != value)
    return lasting
