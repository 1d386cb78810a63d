"""What can be told of a config layer without its device.

Only the device knows its drivers, its hardware and the file below the layer, and it checks the whole again
before it changes anything.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

import msgspec

from sixc_core.data import config
from sixc_core.data.config import Place, Table
from sixc_core.data.names import check_part_name, suggest
from sixc_core.rules.expression import parse
from sixc_core.rules.rule import RuleSettings

# With the most tags that a device can have, all its layers then fit into one message.
MAX_LAYER_BYTES = 50_000

_MAX_LINES = 2000
_MAX_DEPTH = 8
_SECTIONS = ("sensors", "derived", "outputs", "models", "rules")
_RULE_TYPES = {field.encode_name: field.type for field in msgspec.structs.fields(RuleSettings)}
_QUOTED = re.compile(r"""'[^'\n]*+'|"[^"\n]*+\"""")
# tomllib takes quadratic time and memory over the parts of a key.
_ENDLESS_KEY = re.compile(r"(?:\.[ \t\w-]++){100}")
_ENDLESS_NUMBER = re.compile(r"\b[0-9]\w{1000}")


def check_layer(name: str, written: str) -> str:
    """The text to store."""
    text, place = written.removeprefix("\ufeff").replace("\r\n", "\n"), Place(Path(name))
    if len(text.encode()) > MAX_LAYER_BYTES or text.count("\n") > _MAX_LINES:
        raise place.error(f"a layer may have at most {MAX_LAYER_BYTES // 1000} kB and {_MAX_LINES} lines")
    table = read_layer(text, place)
    for key, value in table.items():
        if key in _SECTIONS:
            _check_section(key, config.convert(value, dict[str, Table], place / key), place / key)
        elif get_close_matches(key.lower(), _SECTIONS, cutoff=0.8):
            raise (place / key).error(f"unknown setting; {suggest(key, _SECTIONS)}")
    return text if table or text.strip() else ""


def read_layer(text: str, place: Place) -> Table:
    bare = _QUOTED.sub("0", text)
    if _ENDLESS_KEY.search(bare):
        raise place.error("nested too deeply")
    if _ENDLESS_NUMBER.search(bare):
        raise place.error("not valid TOML: a number is too long")
    table = config.parse_toml(text, place)
    for _ in settings_in(table, place):
        pass
    return table


def settings_in(table: Table, place: Place, depth: int = 0) -> Iterator[tuple[str, object]]:
    """Each value that is no table, with its dotted key."""
    if depth > _MAX_DEPTH:
        raise place.error("nested too deeply")
    for key, value in table.items():
        if isinstance(value, dict):
            yield from settings_in(value, place / key, depth + 1)
        else:
            yield (place / key).key, value


def _check_section(section: str, parts: dict[str, Table], place: Place) -> None:
    for name, part in parts.items():
        with (place / name).blamed():
            check_part_name(name)
        for key, value in part.items():
            if key == "enabled":
                config.convert(value, bool, place / name / key)
            elif section == "rules":
                _check_rule_setting(key, value, place / name / key)
            elif isinstance(value, str):
                _check_confined(key, value, place / name / key)


def _check_rule_setting(key: str, value: object, place: Place) -> None:
    if key not in _RULE_TYPES:
        raise place.error(f"unknown setting; {suggest(key, _RULE_TYPES)}")
    config.convert(value, _RULE_TYPES[key], place)
    if key in ("when", "clear"):
        with place.blamed():
            parse(_QUOTED.sub("0", str(value)))  # the labels are the device's to check


def _check_confined(key: str, value: str, place: Place) -> None:
    if key == "driver" and ":" in value:
        raise place.error(
            "a config from the cloud cannot name code to load: do that in the device's own file"
        )
    if key == "file" and (value.startswith(("/", "~")) or ".." in PurePosixPath(value).parts):
        raise place.error(f"a config from the cloud cannot name {value!r}, outside the data folder")
