"""What labels and alerts say about each stretch of a device's history. A label outranks any alert."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass

import sqlalchemy as sa

from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.training.labels import NORMAL, list_labels
from sixc_cloud.features.training.spans import joined, within, without
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import LATEST
from sixc_core.data.ranges import Span

# A fault begins before its alert, by a model's patience and a rule's hold time.
_ONSET_ROWS, _SHORTEST_ONSET_NS = 60, 10 * SECOND


@dataclass(frozen=True)
class Annotations:
    labelled: dict[str, list[Span]]
    false_alarms: list[Span]
    healthy: list[Span]
    """Labelled so, or under a false alarm."""
    faults: list[Span]
    """Labelled so, or under a confirmed alert."""
    suspect: list[Span]
    """Under an alert without a verdict, whether or not it has ended."""
    unjudged: dict[int, Span]
    """Those alerts, by their ids."""

    @classmethod
    def load(cls, connection: sa.Connection, device_id: int, period_ns: int) -> "Annotations":
        labelled, by_fault = defaultdict(list), defaultdict(list)
        for label in list_labels(connection, device_id):
            labelled[label.label].append((label.start, label.end))
            by_fault[label.fault].append((label.start, label.end))
        found = _alerts(connection, device_id, max(_ONSET_ROWS * period_ns, _SHORTEST_ONSET_NS))
        by_verdict = {verdict: list(spans.values()) for verdict, spans in found.items()}
        every_label = by_fault[True] + by_fault[False]
        false_alarms = without(by_verdict[False], every_label + by_verdict[True] + by_verdict[None])
        return cls(
            dict(labelled),
            false_alarms,
            healthy=joined(by_fault[False] + false_alarms),
            faults=joined(by_fault[True] + without(by_verdict[True], every_label)),
            suspect=without(by_verdict[None], every_label),
            unjudged=found[None],
        )

    def unjudged_in(self, span: Span) -> list[int]:
        """The alerts that make a part of this span suspect."""
        suspect = within(self.suspect, span)
        starts, ends = [start for start, _ in suspect], [end for _, end in suspect]
        return [
            alert_id
            for alert_id, (start, end) in self.unjudged.items()
            if bisect_right(ends, start) < bisect_left(starts, end)
        ]

    def classes(self, span: Span) -> dict[str, list[Span]]:
        """False alarms add to `normal`, unless the labels tell other classes apart without it."""
        found = {name: inside for name, spans in self.labelled.items() if (inside := within(spans, span))}
        if (NORMAL in found or len(found) == 1) and (more := within(self.false_alarms, span)):
            found[NORMAL] = joined(found.get(NORMAL, []) + more)
        return found


def _alerts(connection: sa.Connection, device_id: int, onset_ns: int) -> dict[bool | None, dict[int, Span]]:
    """Only rules'. Those about silence or a roll-out have a colon, and say nothing of the machine."""
    query = sa.select(alerts.c.id, alerts.c.verdict, alerts.c.fired_at, alerts.c.resolved_at).where(
        alerts.c.device_id == device_id,
        ~alerts.c.by_cloud,
        ~alerts.c.rule.contains(":"),
    )
    found: dict[bool | None, dict[int, Span]] = {True: {}, False: {}, None: {}}
    for alert_id, verdict, fired_at, resolved_at in connection.execute(query.order_by(alerts.c.id)):
        found[verdict][alert_id] = (fired_at - onset_ns, LATEST if resolved_at is None else resolved_at)
    return found
