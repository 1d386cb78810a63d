"""A cloud with a made-up past, of which every part grows with `scale`. Its clock stands still."""

import socket
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from sixc_cloud.features.config.layers import tag_layer_name
from sixc_cloud.features.recovery.kept import KeptLayer, add_kept, kept_orders
from sixc_cloud.features.recovery.restores import begin_restore
from sixc_cloud.features.registry.versions import register
from sixc_cloud.machines.records import by_id, create, machines
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.readings.compaction import compact
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Notice
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import ModelState, Running
from sixc_core.runtime.http_server import serve_http
from sixc_core.runtime.workers import Workers

from support.cloud_app import PASSWORD
from support.scripted_fleet import DOOR, VITALS, ScriptedFleet

MODEL = (Path(__file__).parents[2] / "tests/formats/model-1.tflite").read_bytes()
LAYER = 'flush = "5s"\n'

_SENSORS = Layout(tuple(Channel(f"pump.{name}", "bar", period_ns=SECOND) for name in "abcdefgh"))
_FAST = Layout((Channel("vib.x", "g", period_ns=SECOND // 800),))
_PER_SITE = 50
_WITH_AN_HOUR = 40
_ROWS_PER_FRAME = 50_000
_MINUTE = 60 * SECOND


class Installation(ScriptedFleet):
    """`pump`, at the site `plant`, has a tenth of all records. The tag `line` is that site's devices."""

    def __init__(self, folder: Path, scale: int) -> None:
        super().__init__(folder, ["pump"])
        self._scale, self._random = scale, np.random.default_rng(0)
        with self.cloud.database.write() as connection:
            self.model_id = register(connection, MODEL, name="health", author="admin", now=self.now)
        self._add_fleet()
        self._add_readings()
        self._workers, listener = Workers(), socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._add_alerts()
        self._add_records()
        self._add_deployments()
        self._server = serve_http(self.app, listener, None, self._workers, lifespan="off")

    def __exit__(self, *details: object) -> None:
        self.cloud.live.close()
        self._workers.stop()
        self._server.join()
        super().__exit__(*details)

    def restore(self, differences: int) -> None:
        """Every site has been heard since, and each device keeps the layer of one of that many tags."""
        with self.cloud.database.write() as connection:
            begin_restore(connection, self.now)
            connection.execute(kept_orders.delete())
            for number, device_id in enumerate(self._device_ids):
                layer = tag_layer_name(f"lost-{number % differences}")
                add_kept(connection, device_id, "config", layer, KeptLayer(LAYER, 0))

    def _add_fleet(self) -> None:
        running = {"health": ModelState(Running(self.model_id, inputs=("pump.a", "pump.b")))}
        health = wire.Health(1, "1", 1, True, controls=(wire.Control("relay"),), models=running)
        self._device_ids: list[int] = []
        for site in range(2 * self._scale):
            gateway = self.join("gateway", f"site-{site}") if site else self.gateway
            names = [f"pi-{site:02}-{number:02}" for number in range(not site, _PER_SITE)]
            with self.cloud.database.write() as connection:
                for name in names:
                    self.keys[name] = by_id(connection, create(connection, "device", name, gateway.id)).key
                here = machines.c.gateway_id == gateway.id
                connection.execute(machines.update().where(here).values(verifier="joined"))
                ids, keys = zip(
                    *connection.execute(sa.select(machines.c.id, machines.c.key).where(here)), strict=True
                )
                tagged = [{"machine_id": each, "tag": f"line-{site}" if site else "line"} for each in ids]
                connection.execute(metadata.tables["tags"].insert(), tagged)
            self._device_ids += ids
            self.hello(gateway.name, wire.Site(None, dict.fromkeys(keys, wire.Presence(True, health))))

    def _add_readings(self) -> None:
        def stock(layout: Layout, rows: int, period_ns: int, ago_ns: int = 0) -> None:
            times = self.now - ago_ns - np.arange(rows)[::-1] * period_ns
            for frame in np.array_split(times, 1 + rows // _ROWS_PER_FRAME):
                values = self._random.normal(size=(len(layout.names), len(frame))).round(2)
                self.store("pump", layout, frame, *values)

        for number in range(3 * self._scale):  # the sensors that it has had before
            stock(Layout((Channel(f"old{number}", period_ns=SECOND),)), 100, SECOND, 1440 * _MINUTE)
        stock(_SENSORS, 125_000 * self._scale, SECOND)
        stock(_FAST, 50_000 * self._scale, SECOND // 800, 120 * _MINUTE)
        stock(VITALS, 2000 * self._scale, _MINUTE)
        changes = np.arange(200 * self._scale)
        self.store("pump", DOOR, self.now - changes[::-1] * 10 * _MINUTE, changes % 2)
        for number, name in enumerate(sorted(set(self.keys) - {"pump"})):
            rows = 3600 if number < _WITH_AN_HOUR else 60  # only the tiles on show are drawn
            readings = {
                "channels": [{"name": name, "period_ns": SECOND} for name in _SENSORS.names],
                "time_ns": (self.now - np.arange(rows)[::-1] * SECOND).tolist(),
                "values": self._random.normal(size=(len(_SENSORS.names), rows)).round(2).tolist(),
            }
            self.call("POST", f"devices/{name}/import", readings)
        list(compact(self.cloud.database, everything=True))
        self._copy("tallies", 2000, lambda n: {"device_id": self._device(n), "run": 2 + n, "ended": 1})

    def _add_alerts(self) -> None:
        self.add_target(self.url.replace("http", "json"), name="office")
        self.fire(device="pump", ago_s=600, message="pump.a > 2", values={"pump.a": 2.5})

        def alert(n: int) -> dict[str, object]:
            fired = self.now - (5000 * self._scale - n) * _MINUTE
            ended = {"resolved_at": None if n % 503 == 1 else fired + _MINUTE}
            return {"device_id": self._device(n), "incident": 2 + n, "fired_at": fired, **ended}

        self._copy("alerts", 5000, alert)
        self._copy("notifications", 5000, lambda n: {"alert_id": 2 + n, "due": None, "state": "sent"})
        self.call("POST", "rules", {"name": "high", "device": "pump", "when": "pump.a > 9"})
        self._copy("site_rules", 9, lambda n: {"name": f"high{n}", "device_id": self._device_ids[7 * n]})
        self.call("POST", "mutes", {"device": "pump", "rule": "high", "for_s": 3600})
        self._copy("mutes", 10, lambda n: {"machine_id": self._device_ids[7 * n]})

    def _add_records(self) -> None:
        self.call("POST", "users", {"name": "owner", "role": "admin", "password": PASSWORD})
        self._copy("users", 10, lambda n: {"name": f"user{n}"})
        self.token("viewer")
        self._copy("credentials", 20, lambda n: {"digest": b"%d" % n})
        self._copy("audit_log", 10_000, lambda n: {"subject": f"device {n}"})
        self.event("pump", Notice(self.now, "the bus is slow"))
        self._copy("notices", 400, lambda n: {"device_id": self._device_ids[n // 4]})
        self.command_id = self.call(
            "POST", "devices/pump/commands", {"action": "release", "target": "relay"}
        )["id"]
        old = {"state": "done", "created": self.now - _MINUTE}
        self._copy("commands", 2000, lambda n: {"id": n, "device_id": self._device(n), **old})
        self.call("PUT", "devices/pump/config", {"toml": LAYER})
        self._copy("config_versions", 200, lambda n: {"device_id": self._device(n), "version": 2 + n})
        self.call("PUT", "tags/line/config", {"toml": LAYER})
        self.call("POST", "devices/pump/labels", {"start": "-2m", "end": "-1m", "label": "worn"})
        starts = [self.now - 10 * (1 + n) * _MINUTE for n in range(100 * self._scale)]
        self._copy("labels", 100, lambda n: {"first_time": starts[n], "last_time": starts[n] + _MINUTE})

    def _add_deployments(self) -> None:
        """Each of the past ones went to one site."""
        self._copy("model_versions", 100, lambda n: {"digest": sha256(b"%d" % n).hexdigest()})
        self.call("POST", "upgrades", {"version": "2.0", "devices": ["pump"]})
        self._copy("upgrades", 20, lambda n: {})
        self._copy_steps("upgrade_steps", "upgrade_id", "machine_id", state="active")
        self.call("POST", "upgrades/1/cancel")
        self.call("POST", "rollouts", {"model": self.model_id, "name": "health", "devices": ["pump"]})
        self._copy("rollouts", 20, lambda n: {})
        self._copy_steps("rollout_steps", "rollout_id", "device_id", state="replaced")
        self.call("POST", "trainings", {"devices": ["pump"], "channels": ["pump.a"], "deploy": False})
        self.call("POST", "trainings/1/cancel")
        self._copy("trainings", 20, lambda n: {})
        self._copy_steps("training_steps", "training_id", "device_id", state="done", digest=self.model_id)
        self.call("POST", "retrainings", {"name": "health", "device": "pump"})
        self._copy("retrainings", 10, lambda n: {"device_id": self._device_ids[1 + n]})

    def _device(self, number: int) -> int:
        return self._device_ids[number % 10 and number % len(self._device_ids)]

    def _copy_steps(self, table: str, parent: str, machine: str, **fields: object) -> None:
        def step(n: int) -> dict[str, object]:
            return {
                parent: 2 + n // _PER_SITE,
                machine: self._device_ids[n % len(self._device_ids)],
                **fields,
            }

        self._copy(table, 20 * _PER_SITE, step)

    def _copy(self, name: str, count: int, changes: Callable[[int], dict[str, object]]) -> None:
        """A row that the cloud has written, `count` times for each step of the scale."""
        table = metadata.tables[name]
        with self.cloud.database.write() as connection:
            first = dict(connection.execute(sa.select(table).limit(1)).mappings().one())
            first.pop("id", None)
            connection.execute(table.insert(), [first | changes(n) for n in range(count * self._scale)])
