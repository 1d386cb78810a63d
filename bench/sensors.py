"""CPU per reading beside mqtt-io, and 3,200 Hz on three axes. The sensors are simulated."""

import logging
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import paho.mqtt.client as mqtt
import pytest

from bench.measuring import cpu_seconds, report, rss_mb, scratch_site
from bench.peers import installs
from sixc_core.runtime.workers import Workers
from sixc_core.trust.tokens import JoinToken
from sixc_device.agent import Agent

from support.buses import Adxl345, Buses
from support.site import Site, free_port
from support.waiting import wait_for

_SENSORS = 60
_SETTLE_S, _WINDOW_S, _VIBRATION_S = 15, 60, 120
_RATE_HZ = 3200

_DRIVER = """
import random, time
from contextlib import contextmanager
from sixc_device.drivers import Channel, PolledSensor

class Noise(PolledSensor, frozen=True, kw_only=True):
    wait_s: float = 0

    def channels(self):
        return [Channel("", "°C")]

    @contextmanager
    def open(self):
        def read():
            if self.wait_s:
                time.sleep(self.wait_s)
            return [round(20 + random.random(), 2)]
        yield read
"""
_VARIANTS = {
    "quick": "",
    "calibrated": ", scale = 1.01, offset = -0.3, valid = [0, 50]",
    "slow": ", wait_s = 0.01",
}
_VIBRATION = f"""
sensors.vib = {{ driver = "adxl345", spi = "0.0", rate = {_RATE_HZ}, raw = "always" }}
models.health = {{ file = "vib.tflite", sensor = "vib" }}
rules.worn = {{ when = "health.anomaly or vib.x_rms > 2", for = "5s", alert = "warning" }}
"""
# What the machine itself costs: a process that only wakes as often as the driver does, at the same priority.
_CONTROL = f"""
import contextlib, os, time
with contextlib.suppress(OSError):
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
began = last = time.monotonic()
lost = 0
while last < began + {_VIBRATION_S}:
    time.sleep(8 / {_RATE_HZ})
    gap, last = time.monotonic() - last, time.monotonic()
    lost += max(0, int(gap * {_RATE_HZ}) - 32)
print(lost)
"""


class Cost(NamedTuple):
    cpu_us: float
    """Per reading."""
    rss_mb: float


def main() -> None:
    if "vibration" not in sys.argv:
        costs = beside_mqtt_io(tuple(_VARIANTS))
        for name, (cpu_us, megabytes) in costs.items():
            ratio = cpu_us / costs["mqtt-io"].cpu_us
            report(
                f"{_SENSORS} sensors at 1 Hz, {name}",
                f"{cpu_us:.0f} µs of CPU a reading, {ratio:.2f} of mqtt-io's, {megabytes:.0f} MB",
            )
    if "many" not in sys.argv:
        with _running_site() as site:
            _vibration(site)


def beside_mqtt_io(variants: Sequence[str] = ("quick",)) -> dict[str, Cost]:
    """Whole processes over the same minute: the agent with TLS and acknowledgements, mqtt-io without."""
    with _running_site() as site:
        (site.folder / "noise.py").write_text(_DRIVER)
        with _mqtt_io(site.folder) as (peer, published):
            pids = {"mqtt-io": peer} | {
                name: site.start_device(name, _noise_config(_VARIANTS[name])).popen.pid for name in variants
            }
            wait_for(lambda: all(site.value(name, f"s{_SENSORS - 1}") for name in variants))
            time.sleep(_SETTLE_S)
            before, began, count = np.array([*map(cpu_seconds, pids.values())]), time.time(), len(published)
            time.sleep(_WINDOW_S)
            spent_s, ended = [*map(cpu_seconds, pids.values())] - before, time.time()
            counts, megabytes = [len(published) - count], [*map(rss_mb, pids.values())]
        for name in variants:
            wait_for(lambda name=name: _stored(site, name, ended + 1, ended + 60))
            counts.append(_stored(site, name, began, ended))
    return dict(zip(pids, map(Cost, 1e6 * spent_s / counts, megabytes), strict=True))


@contextmanager
def _running_site() -> Iterator[Site]:
    with scratch_site() as site:
        site.start_cloud()
        site.start_gateway()
        yield site


def _stored(site: Site, device: str, start_s: float, end_s: float) -> int:
    span = {"from": f"{start_s:.3f}", "to": f"{end_s:.3f}"}
    _, *lines = site.api.get(f"/api/devices/{device}/export", params=span).text.splitlines()
    return sum(bool(cell) for line in lines for cell in line.split(",")[1:])


def _noise_config(extra: str) -> str:
    return "\n".join(
        f'sensors.s{n} = {{ driver = "noise.py:Noise", every = "1s"{extra} }}' for n in range(_SENSORS)
    )


@contextmanager
def _mqtt_io(folder: Path) -> Iterator[tuple[int, list[str]]]:
    """Its process id, and the topics of the readings that it has published."""
    broker, python = installs.mosquitto(), installs.mqtt_io() / "bin/python"
    port, published = free_port(), list[str]()
    (folder / "io.yml").write_text(
        f"mqtt: {{host: 127.0.0.1, port: {port}, topic_prefix: io}}\nreporting: {{enabled: false}}\n"
        "sensor_modules: [{name: mock, module: mock}]\nsensor_inputs:\n"
        + "".join(f"  - {{name: s{n}, module: mock, interval: 1}}\n" for n in range(_SENSORS))
    )
    listener = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    listener.on_connect = lambda *_: listener.subscribe("io/sensor/#")
    listener.on_message = lambda _client, _data, message: published.append(message.topic)
    with _running([broker, "-p", str(port)]):
        listener.connect_async("127.0.0.1", port)
        listener.loop_start()
        wait_for(listener.is_connected)
        with _running([python, "-m", "mqtt_io", folder / "io.yml"]) as pid:
            wait_for(lambda: published)
            yield pid, published
        listener.loop_stop()


@contextmanager
def _running(command: list[str | Path]) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def _vibration(site: Site) -> None:
    """The chip has its true FIFO of 32 samples, and fills it in real time. It shares the agent's process."""
    seconds = np.arange(10 * _RATE_HZ) / _RATE_HZ
    tones = np.sin(2 * math.pi * np.outer(seconds, (50, 150, 730)))
    counts = np.rint(80 * tones + np.random.default_rng(1).normal(0, 8, tones.shape)).astype(int)
    np.savetxt(site.folder / "vib.csv", counts / 256, "%.8f", ",", header="x,y,z", comments="")
    site.sixc("model", "train", "anomaly", "vib.csv", "--rate", _RATE_HZ, "-o", "vib.tflite", cwd=site.folder)
    samples = counts.tolist()
    chip = Adxl345(lambda n: samples[n % len(samples)])
    with pytest.MonkeyPatch.context() as patch:
        Buses(site.folder, patch).chips["0.0"] = chip
        control = subprocess.Popen([sys.executable, "-c", _CONTROL], stdout=subprocess.PIPE)
        with _agent(site, _VIBRATION):
            time.sleep(_VIBRATION_S / 4)
            megabytes, cpu_s = rss_mb(os.getpid()), time.process_time()
            time.sleep(_VIBRATION_S * 3 / 4)
            growth, share = (
                rss_mb(os.getpid()) - megabytes,
                (time.process_time() - cpu_s) / (0.75 * _VIBRATION_S),
            )
    stored = sum(bool(row["vib.x"]) for row in site.export("shaker", "vib.x"))
    delivered = chip.taken - len(chip.fifo)
    report(
        f"{_RATE_HZ} Hz on three axes, with a model and all raw samples", f"{delivered - stored} lost", "0"
    )
    report("  overwritten in the FIFO", f"{chip.lost}")
    report("  lost to the machine's own stalls by an idle process", f"{int(control.communicate()[0])}")
    report("  samples stored in the cloud", f"{stored} of {delivered}")
    report("  memory growth after the first quarter", f"{growth:.1f} MB", "flat")
    report("  CPU, with the simulated chip", f"{100 * share:.1f} % of a core")


@contextmanager
def _agent(site: Site, toml: str) -> Iterator[None]:
    logging.disable()
    sys.setswitchinterval(0.001)  # as `sixc device run` does
    file, folder, workers = site.folder / "shaker.toml", site.folder / "shaker", Workers()
    file.write_text(toml)
    folder.mkdir()
    token = JoinToken.parse(site.enroll("device", "shaker", gateway="plant"), "device")
    thread = threading.Thread(target=Agent(file, folder, token, workers).run)
    thread.start()
    try:
        yield
    finally:
        workers.stop()
        thread.join()
        time.sleep(2)  # for the gateway to pass on the rest


if __name__ == "__main__":
    main()
