"""What the child process is asked, and the chart that it can answer with."""

from dataclasses import dataclass

import msgspec

PATIENCE_S = 100
"""For a chart, and for each block of a CSV file: to be computed, and to be read."""


class BacktestRequest(msgspec.Struct):
    database_url: str
    digest: str
    device_id: int
    inputs: dict[str, str]
    """The caller's choice of channel for some of the model's inputs."""
    usual_inputs: list[str]
    """The channels that it reads where it runs, or was trained on. They count where they fit."""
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
class BacktestChart:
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
