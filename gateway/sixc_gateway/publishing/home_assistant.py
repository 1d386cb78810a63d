"""One device as Home Assistant's MQTT discovery wants it: a single message with all its entities."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sixc_core.data.batch import HEALTH, Channel
from sixc_core.version import VERSION
from sixc_gateway.publishing.topics import Topics

Entity = dict[str, Any]

# A class whose unit does not fit makes Home Assistant reject the whole entity, so the unit decides.
_CLASSES = {
    "°C": "temperature", "°F": "temperature", "hPa": "pressure", "kPa": "pressure", "Pa": "pressure",
    "bar": "pressure", "psi": "pressure", "V": "voltage", "mV": "voltage", "A": "current", "mA": "current",
    "W": "power", "kW": "power", "Wh": "energy", "kWh": "energy", "VA": "apparent_power", "lx": "illuminance",
    "Hz": "frequency", "dBm": "signal_strength",
}  # fmt: skip
_CLASSES_BY_WORD = {
    "%": {"humidity": "humidity", "battery": "battery", "moisture": "moisture"},
    "ppm": {"co2": "carbon_dioxide", "carbondioxide": "carbon_dioxide"},
    "μg/m³": {"pm2_5": "pm25", "pm25": "pm25", "pm10": "pm10", "pm1": "pm1"},
    "": {
        "anomaly": "problem", "fault": "problem", "door": "door", "window": "window", "motion": "motion",
        "occupancy": "occupancy", "leak": "moisture", "flood": "moisture", "smoke": "smoke",
        "vibration": "vibration", "running": "running",
    },
}  # fmt: skip


class Description:
    def __init__(self, key: str, name: str, topics: Topics, *, commands: bool) -> None:
        self._key = key
        self._name = name
        self._topics = topics
        self._commands = commands

    def config(self, channels: Iterable[Channel], rules: Iterable[str], dimmable: Iterable[str]) -> Entity:
        entities = [
            each for channel in channels for each in self._entities(channel, channel.name in dimmable)
        ]
        entities.append(self._alarm("any", "Alert", "value_json.alerts.values() | select | list | count > 0"))
        entities += [self._alarm(f"rule-{_id(rule)}", _title(rule), _get("alerts", rule)) for rule in rules]
        return {
            "device": {"identifiers": [f"sixc-{self._key}"], "name": self._name},
            "origin": {"name": "sixc", "sw_version": VERSION},
            "state_topic": self._topics.state(self._name),
            "availability": [{"topic": self._topics.gateway}, {"topic": self._topics.status(self._name)}],
            "availability_mode": "all",
            "components": {each["unique_id"]: each for each in entities},
        }

    def _entities(self, channel: Channel, dimmable: bool) -> Iterator[Entity]:
        entity = self._entity(
            f"channel-{_id(channel.name)}", _title(channel.name), _get("readings", channel.name)
        )
        if channel.name.partition(".")[0] == HEALTH:
            entity["entity_category"] = "diagnostic"
        if channel.kind == "output" and self._commands:
            command = {"command_topic": self._topics.command(self._name, channel.name)}
            if dimmable:
                yield entity | command | {"platform": "number", "min": 0, "max": 1, "step": 0.01}
            else:
                yield entity | command | {"platform": "switch", "state_on": "True", "state_off": "False"}
            button = self._entity(f"release-{_id(channel.name)}", f"{_title(channel.name)} automatic")
            yield button | command | {"platform": "button", "payload_press": "AUTO"}
        elif channel.labels:
            yield entity | {"platform": "sensor", "device_class": "enum", "options": list(channel.labels)}
        elif channel.kind in ("state", "output") and not dimmable:
            yield entity | _BINARY | _class_by_word(channel.name, "")
        else:
            yield entity | _measurement(channel)

    def _alarm(self, identity: str, name: str, expression: str) -> Entity:
        return self._entity(identity, name, expression) | _BINARY | {"device_class": "problem"}

    def _entity(self, identity: str, name: str, expression: str = "") -> Entity:
        template = {"value_template": f"{{{{ {expression} }}}}"} if expression else {}
        return {"unique_id": f"sixc-{self._key}-{identity}", "name": name} | template


_BINARY: Entity = {"platform": "binary_sensor", "payload_on": "True", "payload_off": "False"}


def _measurement(channel: Channel) -> Entity:
    entity: Entity = {"platform": "sensor", "state_class": "measurement"}
    if unit := channel.unit.replace("µ", "μ"):  # it wants the Greek letter, not the micro sign
        entity["unit_of_measurement"] = unit
        entity |= {"device_class": _CLASSES[unit]} if unit in _CLASSES else _class_by_word(channel.name, unit)
    if entity.get("device_class") == "energy":
        entity["state_class"] = "total_increasing"
    return entity


def _class_by_word(name: str, unit: str) -> Entity:
    classes = _CLASSES_BY_WORD.get(unit, {})
    word = next((word for word in classes if re.search(rf"(^|[._]){word}($|[._])", name)), None)
    return {"device_class": classes[word]} if word else {}


def _get(part: str, name: str) -> str:
    """As a quoted string, so that no name can add to the template."""
    return f"value_json.{part}.get({json.dumps(name)})"


def _id(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "-", name)


def _title(name: str) -> str:
    return re.sub(r"[._:]+", " ", name).strip().capitalize()
