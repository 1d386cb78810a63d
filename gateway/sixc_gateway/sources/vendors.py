"""Tasmota, Zigbee2MQTT, ESPHome and Shelly, on the topics that they use unless told otherwise."""

import re
from functools import partial
from typing import Any

from sixc_core.data.names import MAX_NAME_LENGTH
from sixc_core.errors import DataError
from sixc_gateway.sources.payloads import LimitError, Record, Route, Rows, bare, leaves, load_object, presence

_HOUR_S = 3600
# A sleeping sensor whose value stands still may report only once a day.
_SLEEPER_S = 25 * _HOUR_S
_PARTICLES = "µg/m³"


class Tasmota:
    filters: tuple[str, ...] = ("tele/+/SENSOR", "tele/+/STATE", "tele/+/LWT", "stat/+/+")
    stale_after_s = _HOUR_S + 300  # its longest TelePeriod, and some slack

    _UNITS = {
        "Humidity": "%", "CarbonDioxide": "ppm", "eCO2": "ppm", "TVOC": "ppb", "Illuminance": "lx",
        "Total": "kWh", "Today": "kWh", "Yesterday": "kWh", "Period": "Wh", "Power": "W",
        "ApparentPower": "VA", "ReactivePower": "var", "Voltage": "V", "Current": "A", "Frequency": "Hz",
        "Distance": "cm", "Battery": "%", "PM1": _PARTICLES, "PM2.5": _PARTICLES, "PM10": _PARTICLES,
    }  # fmt: skip
    _RELAY = re.compile(r"POWER[0-9]{0,2}")

    def route(self, topic: str) -> Route | None:
        match topic.split("/"):
            case ["tele", device, "SENSOR"]:
                return Route(device, self._sensors)
            case ["tele", device, "STATE"]:
                return Route(device, self._state)
            case ["tele", device, "LWT"]:
                return presence(device)
            case ["stat", device, relay] if self._RELAY.fullmatch(relay):
                return Route(device, bare(relay))
        return None

    def _sensors(self, payload: bytes) -> Rows:
        """Its `Time` is local and has no zone, so the time of arrival is the better one."""
        content = load_object(payload)
        degrees, pressure = _unit(content.get("TempUnit"), "C"), _unit(content.get("PressureUnit"), "hPa")
        units = self._UNITS | {"Temperature": degrees, "DewPoint": degrees}
        units |= {"Pressure": pressure, "SeaPressure": pressure}
        record: Record = {}
        for path, value in leaves(content):
            quantity = path.partition(".")[2]
            # A meter with several phases has a list of values.
            unit = units.get(quantity) or units.get(quantity.rpartition(".")[0], "")
            record[path.replace("PM2.5", "PM2_5"), unit] = value
        return [(None, record)]

    def _state(self, payload: bytes) -> Rows:
        found = leaves(load_object(payload))
        return [(None, {path: value for path, value in found if self._RELAY.fullmatch(path)})]


class Zigbee2Mqtt:
    stale_after_s = _SLEEPER_S

    _UNITS = {
        "temperature": "°C", "local_temperature": "°C", "device_temperature": "°C", "humidity": "%",
        "pressure": "hPa", "co2": "ppm", "voc": "ppb", "pm25": _PARTICLES, "pm10": _PARTICLES,
        "illuminance": "lx", "illuminance_lux": "lx", "battery": "%", "soil_moisture": "%", "power": "W",
        "current": "A", "voltage": "V", "energy": "kWh", "position": "%", "ac_frequency": "Hz",
        "current_heating_setpoint": "°C", "occupied_heating_setpoint": "°C",
    }  # fmt: skip
    _HOUSEKEEPING = ("last_seen", "elapsed", "update_available", "action")
    _NOT_A_DEVICE = re.compile(r"bridge(/.*)?|.*/(set|get)(/.*)?|.*/(action|click)")

    def __init__(self, base: str) -> None:
        self.filters: tuple[str, ...] = (f"{base}/#",)
        self._base = f"{base}/"

    def route(self, topic: str) -> Route | None:
        device = topic.removeprefix(self._base)  # which may have slashes
        if device == topic or self._NOT_A_DEVICE.fullmatch(device):
            return None
        if device.endswith("/availability"):
            return Route(device.removesuffix("/availability"), self._availability, "presence")
        return Route(device, self._state)

    def _state(self, payload: bytes) -> Rows:
        content = load_object(payload)
        plain = {key: value for key, value in content.items() if not isinstance(value, dict | list)}
        record: Record = {}
        for name, value in leaves(plain):
            millivolts = name == "voltage" and ("battery" in content or value > 1000)
            if not name.startswith(self._HOUSEKEEPING):
                record[name, "mV" if millivolts else self._UNITS.get(name, "")] = value
        return [(None, record)]

    def _availability(self, payload: bytes) -> Rows:
        """Before version 2 it was a bare word."""
        word = str(load_object(payload).get("state")).encode() if payload.startswith(b"{") else payload
        return bare("online")(word)


class EspHome:
    """A state is a bare value. Its unit is in the description that the node publishes for Home Assistant."""

    filters: tuple[str, ...] = (
        "homeassistant/sensor/+/+/config",
        "+/sensor/+/state",
        "+/binary_sensor/+/state",
        "+/switch/+/state",
        "+/status",
    )
    stale_after_s = _HOUR_S + 300

    _MAX_DESCRIPTIONS = 10_000

    def __init__(self) -> None:
        self._units: dict[str, str] = {}
        """By state topic."""

    def route(self, topic: str) -> Route | None:
        match topic.split("/"):
            case ["homeassistant", "sensor", _, _, "config"]:
                return Route("", self._describe, "description")
            case [node, "sensor", name, "state"]:
                return Route(node, partial(self._sensor, topic, name))
            case [node, "binary_sensor" | "switch", name, "state"]:
                return Route(node, bare(name))
            case [node, "status"]:
                return presence(node)
        return None

    def _describe(self, payload: bytes) -> Rows:
        content = load_object(payload)
        topic = content.get("stat_t") or content.get("state_topic")
        unit = _unit(content.get("unit_of_meas") or content.get("unit_of_measurement"), "")
        if isinstance(topic, str) and len(topic) < 256:
            if topic not in self._units and len(self._units) >= self._MAX_DESCRIPTIONS:
                raise LimitError(
                    "units",
                    f"it gives a unit beyond the source's {self._MAX_DESCRIPTIONS:,}: "
                    "clear old retained messages under homeassistant/, and restart the gateway",
                )
            self._units[topic] = unit
        return []

    def _sensor(self, topic: str, name: str, payload: bytes) -> Rows:
        try:
            return bare((name, self._units.get(topic, "")))(payload)
        except DataError:
            if self._units.get(topic) == "":
                return []  # text sensors have the same topics, and no unit
            raise


class Shelly:
    """Its will is allowed but ignored, since a sensor on a battery goes offline whenever it sleeps."""

    filters: tuple[str, ...] = ("shellies/#", "+/events/rpc", "+/status/+", "+/online")
    stale_after_s = _SLEEPER_S

    _FIRST_UNITS = {
        "temperature": "°C", "humidity": "%", "battery": "%", "lux": "lx", "concentration": "ppm",
        "power": "W", "reactive_power": "var", "voltage": "V", "current": "A", "pf": "", "total": "Wh",
        "total_returned": "Wh", "energy": "Wmin", "state": "", "flood": "", "motion": "", "smoke": "",
        "vibration": "", "tilt": "°",
    }  # fmt: skip
    _LATER_FIELDS = {
        "tC": ("temperature", "°C"), "temperature.tC": ("temperature", "°C"), "rh": ("humidity", "%"),
        "lux": ("illuminance", "lx"), "output": ("output", ""), "state": ("state", ""),
        "alarm": ("alarm", ""), "apower": ("power", "W"), "act_power": ("power", "W"),
        "aprt_power": ("apparent_power", "VA"), "voltage": ("voltage", "V"), "current": ("current", "A"),
        "freq": ("frequency", "Hz"), "pf": ("power_factor", ""), "aenergy.total": ("energy", "Wh"),
        "act_energy": ("energy", "Wh"), "act": ("energy", "Wh"), "percent": ("percent", "%"),
        "ret_aenergy.total": ("returned_energy", "Wh"), "current_pos": ("position", "%"),
        "battery.percent": ("battery", "%"), "battery.V": ("battery_voltage", "V"),
        "brightness": ("brightness", "%"),
    }  # fmt: skip
    _COMPONENT = re.compile(r"([a-z0-9]+):([0-9]+)")
    _PHASE = re.compile(r"([abcn]_)?(?:total_)?(.*)", re.DOTALL)

    def route(self, topic: str) -> Route | None:
        match topic.split("/"):
            case ["shellies", device, "sensor", name] if name in self._FIRST_UNITS:
                return Route(device, bare((name, self._FIRST_UNITS[name])))
            case ["shellies", device, "relay" | "input" as part, number]:
                return Route(device, bare(f"{part}_{number}"))
            case ["shellies", device, "ext_temperature", number]:
                return Route(device, bare((f"temperature_{number}", "°C")))
            case ["shellies", device, "relay" | "emeter" as part, number, name] if name in self._FIRST_UNITS:
                return Route(device, bare((f"{part}_{number}.{name}", self._FIRST_UNITS[name])))
            case [device, "events", "rpc"]:
                return Route(device, self._notification)
            case [device, "status", component] if self._COMPONENT.fullmatch(component):
                return Route(device, lambda payload: self._components({component: load_object(payload)}))
        return None

    def _notification(self, payload: bytes) -> Rows:
        """It has only what has changed. The rest stays valid, as every channel is held until it is stale."""
        content = load_object(payload)
        if content.get("method") not in ("NotifyStatus", "NotifyFullStatus"):
            return []
        if not isinstance(components := content.get("params"), dict):
            raise DataError("it has no `params`")
        return self._components(components)

    def _components(self, components: dict[str, Any]) -> Rows:
        record: Record = {}
        for key, status in components.items():
            if not (component := self._COMPONENT.fullmatch(key)) or not isinstance(status, dict):
                continue
            kind, number = component.groups()
            for path, value in leaves(status):
                phase, quantity = self._PHASE.findall(path)[0]
                name, unit = self._LATER_FIELDS.get(quantity, ("", ""))
                if name == kind or (name and kind == "devicepower"):
                    record[name if number == "0" else f"{name}_{number}", unit] = value
                elif name:
                    record[f"{kind}_{number}.{phase}{name}", unit] = value
        return [(None, record)]


def _unit(written: object, usual: str) -> str:
    return written[:MAX_NAME_LENGTH] if isinstance(written, str) and written.isprintable() else usual
