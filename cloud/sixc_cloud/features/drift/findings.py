"""Reports as the API and the pages show them: what moved, how far, since when, and what to do."""

from dataclasses import dataclass
from math import isfinite
from typing import Literal

import sqlalchemy as sa

from sixc_cloud.features.drift.reports import in_force, load_reports
from sixc_cloud.machines.records import Machine, health_of
from sixc_cloud.platform.times import Instant
from sixc_cloud.readings.streams import latest_readings, load_streams
from sixc_core.data.events import FIGURES, InputReport, InputSummary
from sixc_core.data.instants import clamp


@dataclass
class Levels:
    """Of the medians (or, for a spread, the standard deviations) of short stretches of readings."""

    low: float
    typical: float
    high: float


@dataclass
class InputDrift:
    channel: str
    unit: str
    aspect: Literal["level", "spread"]
    """A waveform is listed twice."""
    trained: Levels | None
    """None if the model's file does not say."""
    recent: Levels | None
    """`typical` is the level at the report, and the others the extremes since the report before."""
    moved_by: float | None
    """In its unit, and negative for down. None unless it is drifting, as is `since`."""
    since: Instant | None
    summary: str
    """Such as `pump.flow is 4.2 l/min higher`; empty unless it is drifting."""


@dataclass
class Relearning:
    """The readings since the last move."""

    start: Instant
    end: Instant
    channels: list[str]


@dataclass
class ModelDrift:
    model: str
    digest: str
    """The start of its file's SHA-256."""
    at_gateway: bool
    is_detector: bool
    """It gives an anomaly score, so learning normal again gives a model of its kind."""
    reported_at: Instant
    drifting: bool
    since: Instant | None
    summary: str
    saturation: float
    """The share of the network's inputs that were clipped to fit int8."""
    saturated: bool
    trained_s: int
    """The length of its training data, against which to weigh `relearn`."""
    relearn: Relearning | None
    inputs: list[InputDrift]


def drift_of(connection: sa.Connection, device: Machine) -> list[ModelDrift]:
    reports = in_force(load_reports(connection, [device.id])[device.id], health_of(device))
    latest = latest_readings(load_streams(connection, [device.id]))
    heard = {name: reading.time for name, reading in latest.items() if reading.time is not None}
    return [_model(report, heard) for report in reports]


def _model(report: InputReport, heard: dict[str, int]) -> ModelDrift:
    inputs = [_input(each, report.time) for each in report.inputs]
    moves = [each.move for each in report.inputs if each.move]
    findings = [each.summary for each in inputs if each.summary]
    if report.saturated:
        findings.append(f"{report.saturation_percent} % of the network's inputs are clipped")
    relearn = None
    if moves:
        channels = list(dict.fromkeys(each.channel for each in inputs))
        start = clamp(report.time - min(move.settled_ago_ns for move in moves))
        relearn = Relearning(
            start, max(report.time, *(heard.get(name, start) for name in channels)), channels
        )
    judged = any(each.trained for each in inputs)
    calm = (
        "its inputs are as in training" if judged else "its file has no training statistics to compare with"
    )
    return ModelDrift(
        model=report.model,
        digest=report.digest.hex(),
        at_gateway=report.at_gateway,
        is_detector=f"{report.model}.score" in heard,
        reported_at=report.time,
        drifting=bool(moves),
        since=min((each.since for each in inputs if each.since is not None), default=None),
        summary="; ".join(findings) or calm,
        saturation=report.saturation_percent / 100,
        saturated=report.saturated,
        trained_s=report.trained_s,
        relearn=relearn,
        inputs=inputs,
    )


def _input(reported: InputSummary, time: int) -> InputDrift:
    figures, move = FIGURES.unpack(reported.figures), reported.move
    moved_by = _rounded(move.by, 3) if move and isfinite(move.by) else None
    return InputDrift(
        channel=reported.channel,
        unit=reported.unit,
        aspect="spread" if reported.of_spread else "level",
        trained=_levels(figures[:3]),
        recent=_levels(figures[3:]),
        moved_by=moved_by,
        since=clamp(time - move.ago_ns) if move else None,
        summary="" if moved_by is None else _sentence(reported, moved_by),
    )


def _sentence(reported: InputSummary, moved_by: float) -> str:
    amount = f"{abs(moved_by):g} {reported.unit}".strip()
    if reported.of_spread:
        return f"{reported.channel} varies by {amount} {'more' if moved_by > 0 else 'less'}"
    return f"{reported.channel} is {amount} {'higher' if moved_by > 0 else 'lower'}"


def _levels(figures: tuple[float, ...]) -> Levels | None:
    return Levels(*(_rounded(each, 6) for each in figures)) if all(map(isfinite, figures)) else None


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
