"""A `CloudApp` with a site, whose hellos, readings and alerts the test writes itself."""

from collections import Counter

import numpy as np

from sixc_cloud.features.alerts.conditions import ConditionWatch
from sixc_cloud.features.alerts.notifier import claim_targets, serve_target
from sixc_cloud.features.alerts.reconciliation import Reconciliation
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.encoding import encode_events, encode_rows
from sixc_core.data.events import Alert
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel, max_rows
from sixc_core.runtime.clock import UTC

from support.cloud_app import CloudApp

AIR = Layout((Channel("air.temperature", "°C", period_ns=SECOND),))
DOOR = Layout((Channel("door", kind="state"),))
VITALS = Layout((Channel("agent.queue", period_ns=60 * SECOND),))


class ScriptedFleet(CloudApp):
    def __init__(self, folder, devices=("fridge", "pump")):
        super().__init__(folder)
        self.folder = folder
        self.gateway = self.join("gateway", "plant")
        self.keys = {name: self.join("device", name).key for name in devices}
        self.rows = Counter()
        self._start_watching()

    def _start_watching(self):
        self.conditions = ConditionWatch(self.cloud)
        self.reconciliation = Reconciliation(self.cloud)

    def restart(self, down_s=0):
        self.cloud.database.close()
        now = self.now
        CloudApp.__init__(self, self.folder)
        self.now = now + down_s * SECOND
        self._start_watching()

    def report(self, *, queue_bytes=0, offline=(), own=None, clash=False, **health):
        """The gateway's hello, with its `own` health and the same health for each device."""
        state = wire.Health(1, "1", 1, True, **health)
        devices = {key: wire.Presence(name not in offline, state, clash) for name, key in self.keys.items()}
        self.hello("plant", wire.Site(None, devices), queue_bytes, **own or {})

    def store(self, device, layout, times, *lines):
        batch, step = Batch(layout, np.array(times, np.int64), np.array(lines, float)), max_rows(layout)
        parts = [batch[start : start + step] for start in range(0, len(batch), step)]
        self._commit(device, layout.id, [(len(p), encode_rows(p.times, p.values)) for p in parts], [layout])

    def fire(self, incident=1, *, ago_s=0, device="fridge", rule="too_warm", severity="warning", **fields):
        fields.setdefault("message", "air.temperature > 8")
        self.event(device, Alert(self.now - ago_s * SECOND, incident, rule, severity, True, **fields))

    def resolve(self, incident=1, *, ago_s=0, device="fridge", rule="too_warm", severity="warning"):
        self.event(device, Alert(self.now - ago_s * SECOND, incident, rule, severity, False))

    def event(self, device, event):
        self._commit(device, EVENTS, [(1, encode_events([event]))], [])

    def run(self, seconds, step_s=5, each=lambda: None):
        """Time passes, and the alerts' thread makes its rounds."""
        for _ in range(max(1, round(seconds / step_s))):
            self.wait(min(step_s, seconds))
            each()
            self.conditions.check()
            self.reconciliation.check()
            self.notify()

    def notify(self):
        for target_id in claim_targets(self.cloud):
            serve_target(self.cloud, target_id)

    def later(self, seconds):
        """Only the notifications are attended to."""
        self.wait(seconds)
        self.notify()

    def alerts(self, **query):
        return [(each["device"], each["rule"], each["state"]) for each in self.call("GET", "alerts", **query)]

    def add_target(self, url, **fields):
        return self.call("POST", "notification-targets", {"url": url, **fields})

    def refusal(self, method, path, body=None, **query):
        reply = self.admin.request(method, f"/api/{path}", json=body, params=query)
        assert 400 <= reply.status_code < 500, reply.text
        return reply.json()["detail"]

    def _commit(self, device, layout_id, bodies, layouts):
        parcels = []
        for rows, body in bodies:
            parcels.append(
                Parcel(self.keys[device], 1, layout_id, self.rows[device, layout_id], rows, UTC, 0, body)
            )
            self.rows[device, layout_id] += rows
        writer = self.app.state.writer
        done = writer.submit(
            self.gateway.id, wire.Frame(1, Lane.LIVE, parcels), {each.id: each for each in layouts}
        )
        writer.stop()
        writer.run()
        assert not done.result().held, done.result().reasons
