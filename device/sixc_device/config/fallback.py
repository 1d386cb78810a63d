"""What to run when the config from the cloud is damaged or no longer loads: the local file, made safe."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from sixc_core.data import config
from sixc_core.data.config import Place, Table
from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import ConfigLayer
from sixc_device.outputs.output import Lockout, staying_safe


def fallbacks(
    file: Path, layers: Sequence[ConfigLayer] | None, recorded: Mapping[str, Table], problem: str
) -> Iterator[tuple[dict[str, Table], Lockout]]:
    """The outputs to lay over the local file and the lockout to go with them, best choice first.

    `layers` is None if they are lost. `recorded` has the outputs as they last ran: a layer may have added
    one, or have said that its relay is active-low, and the local file would then drive it the wrong way.
    """
    local = config.parse_toml(config.read_text(file), Place(file))
    if (tables := _parsed(layers)) is None:
        rewired = guarded = {*recorded, *_section(local, "outputs")}
    else:
        rewired = {name for table in tables for name in _section(table, "outputs")}
        guarded = _guarded(local, tables)
    if wiring := {name: recorded[name] for name in rewired if name in recorded}:
        yield wiring, _lockout(guarded | (rewired - wiring.keys()), problem, lost=tables is None)
    yield {}, _lockout(guarded | rewired, problem, lost=tables is None)


def _parsed(layers: Sequence[ConfigLayer] | None) -> list[Table] | None:
    try:
        return None if layers is None else [config.parse_toml(each.toml, Place(Path())) for each in layers]
    except ConfigError:
        return None


def _guarded(local: Table, layers: Sequence[Table]) -> set[str]:
    """The outputs of each latch and interlock that the layers add, change, or change an input of."""
    inputs = {
        name for each in layers for part in ("sensors", "derived", "models") for name in _section(each, part)
    }
    changed = {name for each in layers for name in _section(each, "rules")}
    outputs: set[str] = set()
    for name in changed | _section(local, "rules").keys():
        versions = [_section(_section(each, "rules"), name) for each in (local, *layers)]
        conditions = " ".join(f"{each.get('when', '')} {each.get('clear', '')}" for each in versions)
        touched = name in changed or not inputs.isdisjoint(re.findall(r"\w+", conditions))
        if touched and any(each.get("latch") or each.get("interlock") for each in versions):
            outputs.update(output for each in versions for output in _section(each, "set"))
    return outputs


def _section(table: Table, key: str) -> Table:
    return value if isinstance(value := table.get(key), dict) else {}


def _lockout(outputs: Collection[str], problem: str, *, lost: bool) -> Lockout:
    advice = (
        "Its config is damaged. The cloud sends it again once the device is connected and can store it."
        if lost
        else "Its config no longer loads. Push a config that loads, or mend the cause and restart the agent."
    )
    message = (
        f"The config from the cloud is not running, and so neither are its rules. {staying_safe(outputs)}"
    )
    return Lockout(
        frozenset(outputs),
        "critical" if outputs else "warning",
        f"{message.strip()} The cause: {problem}",
        advice,
    )
