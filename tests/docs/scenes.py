"""What each page takes for granted: its reader's files, and for most a running fleet. All is simulated."""

import time

import numpy as np

from sixc_cloud.platform.db.database import local_url
from sixc_core.data.durations import SECOND
from sixc_core.trust.tokens import JoinToken
from sixc_device.drivers.simulated import Pump
from sixc_models.training import train_anomaly
from sixc_models.training.export import Dense, Layer

from docs.reader import Reader
from support.mailboxes import webhook
from support.postgres import shared_postgres
from support.signals import machine, recording, tank, write_csv
from support.site import Site
from support.waiting import wait_for

# Just under 10 Hz, a model decides at each row, so the trials of a roll-out are at their shortest.
PERIOD_S = 0.105
PUMPS = ("pump-1", "pump-2")
PUMP = f"""
flush = "100ms"
[sensors.pump]
driver = "simulated_pump"
every = {PERIOD_S}
[outputs.siren]
pin = 17
[outputs.fan]
pin = 18
pwm_hz = 200
[rules.flooded]
when = "pump.flow > 1000"
latch = true
alert = "critical"
[rules.running]
when = "pump.flow > 0"
alert = "info"
"""


def follow(page, home):
    with Reader(home) as reader:
        for prepare in SCENES.get(page, [pump_files, fleet, history]):
            prepare(reader)
        reader.follow(page)


def pump_recording(seed, rows=1200, faulty_from=None):
    pump, names = Pump(seed), [name for name, _ in Pump.CHANNELS]
    faulty = np.arange(rows) >= (faulty_from or rows)
    columns = dict(zip(names, np.array([pump.step(PERIOD_S, each) for each in faulty]).T, strict=True))
    return recording(PERIOD_S, **columns, **({"fault": faulty} if faulty_from else {}))


def pump_files(reader):
    healthy = pump_recording(1)
    for name in ("healthy.csv", "pump.csv", "logger.csv"):
        write_csv(reader.folder / name, healthy)
    write_csv(reader.folder / "today.csv", pump_recording(2, faulty_from=800))
    train_anomaly([healthy]).save(reader.folder / "pump.tflite")
    (reader.folder / "device.toml").write_text(PUMP)


def recorded_minute(reader):
    healthy = pump_recording(0, rows=600)
    headed = {f"pump.{name}": values for name, values in zip(healthy.names, healthy.values, strict=True)}
    write_csv(reader.folder / "healthy.csv", recording(0.1, **headed))


def training_files(reader):
    states, room = machine(600, labelled=True), tank(600)
    office = recording(60, {"occupancy": states.texts["state"]}, light=states.values[0])
    write_csv(reader.folder / "office.csv", office)
    write_csv(reader.folder / "room.csv", recording(60, air=room.values[1]))


def foreign_network(reader):
    network = Dense([Layer(np.eye(3), np.zeros(3))])
    (reader.folder / "net.tflite").write_bytes(network.quantise([(-2, 2)] * 2))
    activity = np.arange(900) // 300
    labels = {"activity": np.array(["still", "walking", "running"], object)[activity]}
    axes = dict(zip("xyz", np.eye(3)[activity].T, strict=True))
    write_csv(reader.folder / "labelled.csv", recording(0.02, labels, **axes))


def cloud(reader):
    """The reader has logged in."""
    (folder := reader.folder.with_name("site")).mkdir()
    site = reader.site = reader.enter_context(Site(folder))
    site.start_cloud("--database", local_url(folder / "cloud"))
    reader.store = site.cloud.folder / "cloud.sqlite"
    reader.environment |= {"SIXC_URL": site.url, "SIXC_TOKEN": site.token}
    reader.values |= {"url": site.url, "token": site.token}
    reader.values["webhook"] = lambda: reader.enter_context(webhook()).url


def fleet(reader):
    """The gateway `north`, with `pump-1` and `pump-2`. Both have the tag `pumps` and an open alert."""
    cloud(reader)
    site = reader.site
    site.start_gateway("north", settings='flush = "0s"')
    for name in PUMPS:
        site.start_device(name, PUMP, gateway="north")
        site.api.patch(f"/api/devices/{name}", json={"add_tags": ["pumps"]}).raise_for_status()
    wait_for(lambda: all(site.value(name, "pump.flow") and site.device(name)["online"] for name in PUMPS))
    reader.values["alert"] = wait_for(lambda: site.get("/api/alerts"))[0]["id"]
    (reader.folder / "pumps.toml").write_text('flush = "200ms"\n')


def pump_history(reader):
    """Five minutes before each pump was started."""
    healthy = pump_recording(1, rows=3000)
    times = healthy.times - healthy.times[-1] + time.time_ns() - 60 * 10**9
    channels = [{"name": f"pump.{name}", "unit": unit, "period_ns": 10**8} for name, unit in Pump.CHANNELS]
    body = {"channels": channels, "time_ns": times.tolist(), "values": healthy.values.tolist()}
    for name in ("pump-1", "pump-2"):
        reader.site.post(f"/api/devices/{name}/import", body)


def history(reader):
    """Two minutes from before the pumps were started."""
    past = pump_recording(3)
    times = past.times - past.times[-1] + time.time_ns() - 60 * SECOND
    channels = [
        {"name": f"pump.{name}", "unit": unit, "period_ns": past.period_ns} for name, unit in Pump.CHANNELS
    ]
    for name in PUMPS:
        readings = {"channels": channels, "time_ns": times.tolist(), "values": past.values.tolist()}
        reader.site.post(f"/api/devices/{name}/import", readings)


def offline_site(reader):
    """Only an installed service upgrades itself, as in tests/services. An offline one is waited for."""
    site = reader.site
    site.start_gateway("north").stop()
    site.api.patch("/api/gateways/north", json={"add_tags": ["north"]}).raise_for_status()
    wait_for(lambda: not site.get("/api/gateways/north")["online"])


def join_token(reader):
    reader.values["join_token"] = JoinToken("device", (reader.values["url"],), bytes(32), bytes(18)).text()


def databases(reader):
    """PostgreSQL, and a cloud on SQLite that has stopped."""
    reader.values["new_database"] = shared_postgres().new_database
    with Reader(reader.folder) as earlier:
        earlier.enter(f"sixc cloud run --data {reader.folder / 'other-cloud'}")


SCENES = {
    "README": [pump_files],
    "configuration": [pump_files],
    "deployment": [join_token],
    "gateway": [pump_files, cloud],
    "learning": [fleet, pump_history],
    "models": [pump_files, training_files],
    "own-models": [foreign_network],
    "quick-start": [recorded_minute],
    "recipes": [],
    "renode": [],
    "sensors": [],
    "sizing": [databases],
    "upgrades": [cloud, offline_site],
}
"""A page that is not here gets the pump's files and the fleet, with its history."""
