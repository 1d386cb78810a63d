"""Describes the drivers and their settings from their own source, for the terminal and docs/drivers.md."""

import ast
import inspect
import json
import textwrap
import tomllib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args, get_origin

import msgspec

from sixc_core.data import config
from sixc_core.data.config import Place, Settings
from sixc_core.data.durations import Duration
from sixc_device.drivers import DRIVERS, Sensor, find_driver
from sixc_device.outputs.output import OutputSettings

_EXAMPLES = {
    "pin": "27",
    "trigger": "23",
    "echo": "24",
    "port": '"/dev/serial0"',
    "device": '"cpu_thermal"',
    "file": '"pump.csv"',
    "link": '{ host = "192.168.1.20", id = 1 }',
    "channels": '{ voltage = { address = 0, table = "input", type = "float32", unit = "V" } }',
}
"""A value for each setting that some driver requires."""
_CHANNELS_VARY = ("replay", "system")


class DriverSetting(NamedTuple):
    name: str
    default: str
    meaning: str


class Entry(NamedTuple):
    name: str
    text: str
    example: str = ""
    channels: str = ""
    settings: tuple[DriverSetting, ...] = ()

    @property
    def summary(self) -> str:
        return " ".join(self.text.split("\n\n")[0].split()).split(". ")[0].rstrip(".")


def describe(name: str) -> Entry:
    driver = find_driver(name)
    required = [field.encode_name for field in msgspec.structs.fields(driver) if field.required]
    lines = [f'driver = "{name}"', *(f"{key} = {_EXAMPLES[key]}" for key in required if key in _EXAMPLES)]
    channels = ""
    if name in DRIVERS and name not in _CHANNELS_VARY:
        sensor = config.convert(tomllib.loads("\n".join(lines)), driver, Place(Path()))
        channels = ", ".join(
            f"`{channel.under('NAME').name}`" + (f" ({channel.unit})" if channel.unit else "")
            for channel in sensor.channels()
        )
    text = "\n\n".join(
        filter(None, [inspect.cleandoc(driver.__doc__ or ""), getattr(driver, "wiring", str)()])
    )
    return Entry(
        name, text, "\n".join(["[sensors.NAME]", *lines]), channels, tuple(_settings(driver, Sensor))
    )


def common_settings() -> Entry:
    return Entry("Every sensor", "", settings=tuple(_settings(Sensor)))


def manual() -> str:
    entries = [describe(name) for name in DRIVERS]
    index = [f"| [`{entry.name}`](#{entry.name}) | {entry.summary} |" for entry in entries]
    outputs = Entry(
        "Outputs", "Each `[outputs.NAME]` takes these.", settings=tuple(_settings(OutputSettings))
    )
    head = (
        "# Drivers\n\nThis page is the output of `sixc device drivers --markdown`. "
        "[Sensors and outputs](sensors.md) explains how the parts work together.\n\n"
        "| Driver | Reads |\n|---|---|\n" + "\n".join(index)
    )
    return "\n\n".join([head, *map(_section, [common_settings(), *entries, outputs])]) + "\n"


def _section(entry: Entry) -> str:
    rows = [
        f"| `{name}` | {default and f'`{default}`'} | {meaning} |"
        for name, default, meaning in entry.settings
    ]
    parts = [
        f"## {entry.name}",
        entry.text,
        entry.example and f"```toml\n{entry.example}\n```",
        entry.channels and f"Channels: {entry.channels}.",
        "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows]) if rows else "",
    ]
    return "\n\n".join(filter(None, parts))


def _settings(
    kind: type[Settings], without: type[Settings] = Settings, prefix: str = ""
) -> Iterator[DriverSetting]:
    """Those of nested tables follow their table."""
    meanings = {name: text for owner in reversed(kind.__mro__) for name, text in _field_docs(owner)}
    inherited = {field.name: field.type for field in msgspec.structs.fields(without)}
    for field in msgspec.structs.fields(kind):
        if inherited.get(field.name) == field.type:
            continue
        name, choices = prefix + field.encode_name, ", ".join(map(json.dumps, _choices(field.type)))
        meaning = " ".join(filter(None, [meanings.get(field.name), choices and f"From: `{choices}`."]))
        yield DriverSetting(name, "required" if field.required else _written(name, field.default), meaning)
        if without is Sensor:
            table = get_args(field.type)[1] if get_origin(field.type) is dict else field.type
            if isinstance(table, type) and issubclass(table, Settings):
                below = f"{name}." if table is field.type else f"{name}.NAME."
                yield from _settings(table, table.__mro__[1], below)


def _field_docs(owner: type) -> Iterator[tuple[str, str]]:
    """The string under each field, which Python itself does not keep."""
    if not issubclass(owner, Settings):
        return
    try:
        source = textwrap.dedent(inspect.getsource(owner))
    except (OSError, TypeError):
        return
    for field, after in pairwise(ast.parse(source).body[0].body):  # type: ignore[attr-defined]
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
            yield ast.unparse(field.target), ast.literal_eval(after.value)


def _choices(kind: object) -> list[object]:
    if get_origin(kind) is Literal:
        return list(get_args(kind)) if len(get_args(kind)) > 1 else []
    inner = get_args(kind)[:1] if get_origin(kind) is Annotated else get_args(kind)
    return [choice for each in inner for choice in _choices(each)]


def _written(name: str, default: object) -> str:
    if default is None or default is msgspec.NODEFAULT:
        return ""
    if isinstance(default, Duration):
        return f'"{default:g}s"'
    return f"{default:#04x}" if name == "address" else json.dumps(default, default=str)
