"""What the child process is asked, and the chart that it can answer with."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from sixc_cloud.fleet.machines import Machine
from sixc_cloud.registry import Version
from sixc_cloud.registry.summary import ModelInput
from sixc_cloud.rollouts.placements import deployed
from sixc_cloud.store.streams import latest_readings, load_streams
from sixc_core.errors import ConfigError
from sixc_core.names import suggest

REFUSED = 3
"""The child's exit status when the last line of its stderr is a message for the user."""
PATIENCE_S = 100
"""For a chart, and for each block of a CSV file: to be computed, and to be read."""


class Job(msgspec.Struct):
    database_url: str
    digest: str
    device_id: int
    channels: list[str]
    start: int
    end: int
    points: int = 0
    """Of a chart; 0 asks for CSV."""
    detail: bool = False


@dataclass
class OutputSeries:
    name: str
    unit: str
    labels: list[str]
    threshold: float | None
    min: list[float]
    mean: list[float]
    """For an output with labels: the position of the commonest one."""
    max: list[float]


@dataclass
class Episode:
    start: str
    end: str
    """The last decision that alarmed."""
    peak: float


@dataclass
class PredictionChart:
    inputs: dict[str, str]
    """The channel that supplied each."""
    decisions: int
    alarms: int
    """How many of the decisions."""
    time: list[str]
    bucket_s: float
    """Each point covers this long from its time. Stretches without a decision have none."""
    outputs: list[OutputSeries]
    episode_count: int
    episodes: list[Episode]
    """The first 1,000. One lasts from a score over the threshold until one under 80 % of it, or a gap."""


def match_inputs(
    connection: sa.Connection, version: Version, device: Machine, mapped: Mapping[str, str]
) -> list[str]:
    """The channel for each input: as the caller says, as where it runs or was trained, or by name."""
    names = [each.name for each in version.summary.inputs]
    channels = latest_readings(load_streams(connection, [device.id]))
    for name, channel in mapped.items():
        if name not in names:
            raise ConfigError(f"the model has no input {name[:200]!r}; {suggest(name[:200], names)}")
        if channel not in channels:
            raise ConfigError(
                f"{device.name} has no channel {channel[:200]!r}; {suggest(channel[:200], channels)}"
            )
    running = (
        each.channels for each in deployed(connection, device.id).values() if each.digest == version.digest
    )
    usual = dict(zip(names, next(running, []) or version.channels, strict=False))
    matched = [_channel_for(each, usual | dict(mapped), channels) for each in version.summary.inputs]
    if "" in matched:
        name = names[matched.index("")]
        raise ConfigError(
            f"{device.name} has no channel, or several, for the model's input {name!r}; "
            f"{suggest(name, channels)} Name it like {name}=CHANNEL, with `--input` or the parameter `input`"
        )
    return matched


def _channel_for(wanted: ModelInput, mapped: Mapping[str, str], channels: Collection[str]) -> str:
    exact = [name for name in (mapped.get(wanted.name), wanted.name, wanted.heading) if name in channels]
    alike = [name for name in channels if name.partition(".")[2] == wanted.name]
    return str(exact[0]) if exact else alike[0] if len(alike) == 1 else ""
