"""Typed TOML. Every error names the file, the key and, for a misspelling, the nearest valid name."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from sixc_core.data.durations import Duration
from sixc_core.data.names import suggest
from sixc_core.data.sizes import Size
from sixc_core.errors import ConfigError, DataError

MAX_CONFIG_BYTES = 256 * 1024

Table = dict[str, Any]
T = TypeVar("T")


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """A TOML table. Checks across its fields go in `__post_init__` and raise `ConfigError`."""


@dataclass(frozen=True)
class Place:
    """Where in which file a value stands."""

    file: Path
    key: str = ""
    confined: bool = False
    """Whether paths must stay in the file's folder, as those from the cloud must."""

    def __truediv__(self, key: str) -> "Place":
        return replace(self, key=f"{self.key}.{key}" if self.key else key)

    def error(self, problem: object) -> ConfigError:
        return ConfigError(f"{self.file}: {self.key}: {problem}" if self.key else f"{self.file}: {problem}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this place in front of the errors raised inside."""
        try:
            yield
        except (ConfigError, DataError) as error:
            raise self.error(error) from None

    def path(self, written: str) -> Path:
        path = self.file.parent / os.path.expanduser(written)  # noqa: PTH111 (Path's raises on ~nobody)
        if self.confined and not path.resolve().is_relative_to(self.file.parent.resolve()):
            raise ConfigError(f"a config from the cloud cannot name {written!r}, outside the data folder")
        return path


@dataclass(frozen=True)
class Placed:
    value: object
    place: Place


def load(file: Path, kind: type[T]) -> T:
    return convert(parse_toml(read_text(file), Place(file)), kind, Place(file))


def read_text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return stream.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise Place(file).error(error.strerror) from None
    except UnicodeDecodeError:
        raise Place(file).error("this is not UTF-8 text: save it as UTF-8") from None


def parse_toml(text: str, place: Place) -> Table:
    if len(text) > MAX_CONFIG_BYTES:
        raise place.error(f"a config may have at most {MAX_CONFIG_BYTES // 1024} kB")
    try:
        return tomllib.loads(text)
    except ValueError as error:  # also an integer of thousands of digits
        raise place.error(f"not valid TOML: {error}") from None
    except RecursionError:
        raise place.error("not valid TOML: nested too deeply") from None


def convert(value: object, kind: type[T], place: Place) -> T:
    """Check a parsed TOML value against a type. Tables are walked here, as msgspec's errors omit keys."""
    result: T = _convert(value, kind, place)
    return result


def overlay(base: Table, layer: Table, place: Place) -> Table:
    """Tables merge key by key. Any other value replaces the one below, and remembers its own place."""
    merged = dict(base)
    for key, value in layer.items():
        below = base.get(key)
        if isinstance(value, dict):
            merged[key] = overlay(below if isinstance(below, dict) else {}, value, place / key)
        else:
            merged[key] = Placed(value, place / key)
    return merged


def located(value: object, place: Place) -> tuple[object, Place]:
    """A value, and where it was written: at `place`, unless a layer put it there."""
    return (value.value, value.place) if isinstance(value, Placed) else (value, place)


def _convert(value: object, kind: Any, place: Place) -> Any:
    if kind is Any:
        return value
    value, place = located(value, place)
    bare = _bare(kind)
    is_struct = isinstance(bare, type) and issubclass(bare, msgspec.Struct)
    if is_struct or get_origin(bare) is dict:
        if not isinstance(value, dict):
            raise place.error(f"expected a table, got {value!r}")
        if is_struct:
            return _convert_struct(value, bare, place)
        return {key: _convert(item, get_args(bare)[1], place / key) for key, item in value.items()}
    if get_origin(bare) is Literal and value not in get_args(bare):
        raise place.error(f"{value!r} is not valid; {suggest(str(value), map(str, get_args(bare)))}")
    try:
        return msgspec.convert(value, kind, dec_hook=lambda custom, item: _read_custom(custom, item, place))
    except msgspec.ValidationError as error:
        raise place.error(error) from None


def _convert_struct(table: Table, kind: type[msgspec.Struct], place: Place) -> msgspec.Struct:
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    for key in table:
        if key not in fields:
            raise located(table[key], place / key)[1].error(f"unknown setting; {suggest(key, fields)}")
    for key, field in fields.items():
        if field.required and key not in table:
            raise (place / key).error("this setting is required")
    values = {fields[key].name: _convert(item, fields[key].type, place / key) for key, item in table.items()}
    with place.blamed():
        return kind(**values)


def _bare(kind: Any) -> Any:
    """The type without its annotation and without `| None`, which TOML cannot express."""
    if get_origin(kind) is Annotated:
        return _bare(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        options = [option for option in get_args(kind) if option is not NoneType]
        return _bare(options[0]) if len(options) == 1 else kind
    return kind


def _read_custom(kind: type, value: object, place: Place) -> object:
    if issubclass(kind, Duration | Size):
        return kind.parse(value)
    if hasattr(kind, "read"):  # a type whose valid values depend on where they were written
        return kind.read(value, place)
    if kind is Path and isinstance(value, str):
        return place.path(value)
    raise ConfigError(f"{value!r} is not a {kind.__name__.lower()}")
