"""Finds the channels that a model is to read."""

from collections.abc import Collection, Mapping

from sixc_core.data.inputs import ModelSettings
from sixc_core.data.names import channel_name, suggest
from sixc_core.errors import ConfigError
from sixc_models.runtime.metadata import Input
from sixc_models.runtime.model import Model


def configured_sources(model: Model, settings: ModelSettings, channels: Collection[str]) -> list[str]:
    """The channel for each input, as a `[models]` table gives it. No other sensor is searched."""
    _check_given(model, settings.inputs)
    # A model trained on an export calls pump.current `pump_current`.
    by_heading = {channel_name(name): name for name in channels}
    alone = settings.sensor if len(model.inputs) == 1 else None
    sources = []
    for name in model.inputs:
        under_sensor, given = f"{settings.sensor}.{name}", settings.inputs.get(name)
        guesses = [under_sensor, by_heading.get(name), alone] if given is None else [given]
        if not (source := next((guess for guess in guesses if guess in channels), None)):
            wanted = given or (under_sensor if settings.sensor else name)
            raise ConfigError(
                f"no channel {wanted!r} for the model's input {name!r}; {suggest(wanted, channels)} "
                f'Set `sensor`, or map it: inputs = {{ {name} = "CHANNEL" }}'
            )
        sources.append(source)
    return sources


def match_inputs(
    model: Model,
    channels: Collection[str],
    given: Mapping[str, str],
    hints: Mapping[str, str],
    sensor: str | None,
) -> dict[str, str]:
    """For a deployed model. `given` is binding; `hints` and `sensor`, from the one before it, are not."""
    _check_given(model, given)
    alone = sensor if len(model.inputs) == 1 else None
    matched = {}
    for each in model.metadata.inputs:
        if each.name in given:
            found = [given[each.name]] if given[each.name] in channels else []
        else:
            found = _find(each, channels, [hints.get(each.name), f"{sensor}.{each.name}"], alone)
        if not found:
            wanted = given.get(each.name) or each.heading or each.name
            raise ConfigError(
                f"it reads {wanted!r}, and the device has no such channel for it: name one with --input, "
                f"or train it without that column; {suggest(wanted, channels)}"
            )
        if len(found) > 1:
            raise ConfigError(
                f"its input {each.name!r} could be {' or '.join(found[:10])}: say which when you deploy it"
            )
        matched[each.name] = found[0]
    return matched


def _check_given(model: Model, given: Collection[str]) -> None:
    for name in given:
        if name not in model.inputs:
            raise ConfigError(f"the model has no input {name!r}; {suggest(name, model.inputs)}")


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
