"""What each device of the chaos run controls: its inputs, rules and outputs, and the layers pushed to it."""

from pathlib import Path

INPUTS = ("room", "pressure", "flame", "level", "door")
PINS = {"heater": 17, "pump": 18, "burner": 19, "valve": 20}
OUTPUT_OF = {"room": "heater", "pressure": "pump", "flame": "burner", "level": "valve"}
"""Each output must be off while its input is high or unknown."""
ALERT_OF = {"pressure": "overpressure", "flame": "cutout", "level": "overflow", "door": "door_open"}
LIMIT = 80

_RULES = f"""
[rules.thermostat]
when = "room < {LIMIT}"
set = {{ heater = true }}

[rules.running]
when = "count.serial >= 0"
set = {{ pump = true, burner = true, valve = true }}

[rules.overpressure]
when = "pressure > {LIMIT}"
set = {{ pump = false }}
interlock = true
alert = "critical"

[rules.cutout]
when = "flame > {LIMIT}"
set = {{ burner = false }}
interlock = true
latch = true
alert = "critical"

[rules.door_open]
when = "door > {LIMIT}"
alert = "warning"
"""

REFUSED_LAYER = """
[rules.cutout]
enabled = false

[sensors.absent]
driver = "bme280"
"""
"""It takes away the latch and, as it replaces the last layer, the pushed rule. Its sensor cannot start."""


def device_toml(flush_s, rows):
    here = Path(__file__).parent
    tables = [f'flush = "{flush_s}s"\n[sensors.count]\ndriver = "{here}/counter.py:Counter"\nrows = {rows}']
    tables += [
        f'[sensors.{name}]\ndriver = "{here}/inputs.py:Input"\nevery = "100ms"\nslot = {slot}'
        for slot, name in enumerate(INPUTS)
    ]
    tables += [f"[outputs.{name}]\npin = {pin}" for name, pin in PINS.items()]
    return "\n".join(tables) + _RULES


def pushed_limit(version):
    """Each is lower than the last, so a level just above it gets past any older layer."""
    return 10_000 - version


def layer_toml(version):
    return f"""
[rules.overflow]
when = "level > {pushed_limit(version)}"
set = {{ valve = false }}
interlock = true
alert = "critical"
"""


def cloud_rule(device):
    """A rule made in the browser, which the gateway runs."""
    return {"name": f"door_of_{device.replace('-', '_')}", "device": device, "when": f"door > {LIMIT}"}
