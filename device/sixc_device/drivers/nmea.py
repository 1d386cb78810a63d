"""Satellite receivers that speak NMEA 0183."""

import re
from collections.abc import Iterator, Sequence
from math import nan

import pynmea2

from sixc_core.data.batch import Channel
from sixc_core.data.durations import SECOND
from sixc_device.drivers.hardware import Claim
from sixc_device.drivers.lines import Lines
from sixc_device.drivers.ports import Baud, Port, arrivals, using
from sixc_device.drivers.sensor import Feed, Sensor

_UNITS = {
    "latitude": "°", "longitude": "°", "altitude": "m", "speed": "km/h", "course": "°",
    "satellites": "", "hdop": "",
}  # fmt: skip
SENTENCE = re.compile(rb"\$[A-Z]{2}(?:GGA|RMC),[0-9A-Z.,-]*\*[0-9A-Fa-f]{2}")
_KMH_PER_KNOT = 1.852


class Nmea(Sensor, frozen=True, kw_only=True):
    """Position and speed from a GPS or other satellite receiver. Without a fix, they are missing.

    Use USB, or wire its TX to GPIO15 (3.3 V only).
    """

    port: Port
    """Such as `/dev/serial0`, or a name in `/dev/serial/by-id`."""
    baud: Baud = 9600
    """Bits a second."""

    def channels(self) -> Sequence[Channel]:
        return [Channel(name, unit, period_ns=SECOND) for name, unit in _UNITS.items()]

    def claims(self) -> Sequence[Claim]:
        return self.port.claims()

    def run(self, feed: Feed) -> None:
        fixes, heard = Fixes(), feed.now()
        with using(self.port, self.baud) as line:
            for received in arrivals(line, feed):
                heard = feed.now() if received else heard
                for fix in fixes.push(received) if feed.now() - heard < SECOND else fixes.flush():
                    feed.emit_row([fix.get(name, nan) for name in _UNITS])


class Fixes:
    """Joins each moment's GGA and RMC sentences, which receivers send in either order."""

    def __init__(self) -> None:
        self._lines = Lines()
        self._moment = ""
        self._parts: dict[str, dict[str, float]] = {}

    def push(self, received: bytes) -> Iterator[dict[str, float]]:
        for text in [text for line in self._lines.push(received) for text in SENTENCE.findall(line)]:
            try:
                sentence = pynmea2.parse(text.decode(), check=True)
                if not isinstance(sentence, pynmea2.TalkerSentence):  # a vendor's own, with a like name
                    continue
                values = _values(sentence)
            except (ValueError, TypeError):  # damaged on the line
                continue
            if sentence.data[0] != self._moment or sentence.sentence_type in self._parts:
                yield from self.flush()
            self._moment, self._parts[sentence.sentence_type] = sentence.data[0], values
            if len(self._parts) == 2:
                yield from self.flush()

    def flush(self) -> Iterator[dict[str, float]]:
        parts, self._parts = self._parts, {}
        if parts:
            yield parts.get("RMC", {}) | parts.get("GGA", {})


def _values(sentence: pynmea2.NMEASentence) -> dict[str, float]:
    """Without a fix, receivers repeat the last position or send zeros, and say so only in a flag."""
    if sentence.sentence_type == "GGA":
        fixed = sentence.is_valid
        always = {"satellites": _number(sentence.num_sats)}
        measured = {"altitude": _number(sentence.altitude), "hdop": _number(sentence.horizontal_dil)}
    else:
        # `is_valid` also wants the navigational status, which ordinary receivers always give as void.
        fixed, always = sentence.status == "A", {}
        speed = round(_number(sentence.spd_over_grnd) * _KMH_PER_KNOT, 3)
        measured = {"speed": speed, "course": _number(sentence.true_course)}
    if not (fixed and sentence.lat and sentence.lon and sentence.lat_dir and sentence.lon_dir):
        return always
    position = {"latitude": round(sentence.latitude, 8), "longitude": round(sentence.longitude, 8)}
    return always | measured | position


def _number(field: str | float | None) -> float:
    return nan if field is None or field == "" else float(field)
