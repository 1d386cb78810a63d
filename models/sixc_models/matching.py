"""Finds the channels of a device that a deployed model is to read."""

from collections.abc import Collection, Mapping

from sixc_core.errors import ConfigError
from sixc_core.names import channel_name, suggest
from sixc_models.metadata import Input
from sixc_models.model import Model


def match_inputs(
    model: Model,
    channels: Collection[str],
    given: Mapping[str, str],
    hints: Mapping[str, str],
    sensor: str | None,
) -> dict[str, str]:
    """`given` is binding. `hints` and `sensor` come from the model before it, and count where they fit."""
    for name in given:
        if name not in model.inputs:
            raise ConfigError(f"the model has no input {name!r}; {suggest(name, model.inputs)}")
    matched = {}
    for each in model.metadata.inputs:
        if each.name in given:
            found = [given[each.name]] if given[each.name] in channels else []
        else:
            alone = sensor if len(model.inputs) == 1 else None
            found = _find(each, channels, [hints.get(each.name), f"{sensor}.{each.name}"], alone)
        if not found:
            wanted = given.get(each.name) or each.heading or each.name
            raise ConfigError(
                f"it reads {wanted!r}, and the device has no such channel; {suggest(wanted, channels)}"
            )
        if len(found) > 1:
            raise ConfigError(
                f"its input {each.name!r} could be {' or '.join(found[:10])}: say which when you deploy it"
            )
        matched[each.name] = found[0]
    return matched


def _find(
    wanted: Input, channels: Collection[str], inherited: list[str | None], alone: str | None
) -> list[str]:
    """All the channels that fit in the best way that any does."""
    ways = [
        *([name] for name in (*inherited, wanted.heading, wanted.name) if name and name in channels),
        [name for name in channels if channel_name(name) == wanted.name],
        [name for name in channels if channel_name(name.partition(".")[2]) == wanted.name],
        [name for name in channels if name == alone],
    ]
    return next(filter(None, ways), [])
