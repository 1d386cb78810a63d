"""The loop's latencies, the agent's memory and the command's start-up. The pins are simulated."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.measuring import percentile, report, rss_mb, scratch_site, spread_ms, timed
from bench.slow_model import slow_model
from sixc.demo.scenes import simulated_site
from sixc_core.runtime.workers import Workers
from sixc_core.trust.tokens import JoinToken
from sixc_device.agent import Agent
from sixc_device.drivers.pins import pin_factory

from support.browser import chromium, watched_page
from support.site import Site
from support.waiting import wait_for

_DOOR = """
[sensors.door]
driver = "gpio"
pin = 27
[outputs.lamp]
pin = 5
[rules.door_open]
when = "door"
set = { lamp = true }
alert = "warning"
"""
# A reading a second keeps a model of that length busy all the time.
_SLOW_MODEL = """
[sensors.tape]
driver = "replay"
file = "tape.csv"
rate = 1
timestamps = "now"
[models.slow]
file = "slow.tflite"
sensor = "tape"
"""
_NOTE_ALERTS = """() => {
  window.shownAt = [];
  new MutationObserver((changes) => {
    const added = changes.flatMap((change) => [...change.addedNodes]);
    if (added.some((node) => node.textContent.includes("door_open"))) window.shownAt.push(Date.now());
  }).observe(document.body, { childList: true, subtree: true });
}"""


def main() -> None:
    _start_up()
    with scratch_site() as site:
        site.start_cloud()
        site.start_gateway()
        pump = simulated_site(site.folder)["pump"].read_text()
        _memory(site, pump)
        with agent_in_process(site, pump + _DOOR) as (door, lamp):
            _alert_to_browser(site, door)
            _edge_to_pin(door, lamp, "a quick model")
            with _busy_python():
                _edge_to_pin(door, lamp, "a thread that holds the GIL")
        _beside_slow_model(site)


def _beside_slow_model(site: Site) -> None:
    model, seconds = slow_model(1)
    (site.folder / "slow.tflite").write_bytes(model.content)
    (site.folder / "tape.csv").write_text("x\n" + "0.5\n0.25\n" * 500)
    with agent_in_process(site, _SLOW_MODEL + _DOOR, "cellar") as (door, lamp):
        wait_for(lambda: site.value("cellar", "slow.value") is not None)
        _edge_to_pin(door, lamp, f"a model that takes {seconds:.1f} s")


@contextmanager
def _busy_python() -> Iterator[None]:
    """The interpreter lets go of the GIL while a network runs. Features in pure Python would not."""
    over = threading.Event()

    def spin() -> None:
        while not over.is_set():
            pass

    threading.Thread(target=spin).start()
    try:
        yield
    finally:
        over.set()


def _start_up() -> None:
    def median_s(*command: str | Path) -> float:
        return percentile(timed(lambda: subprocess.run(command, capture_output=True, check=True), 15), 50)

    ours, bare = (
        median_s(Path(sys.executable).with_name("sixc"), "--help"),
        median_s(sys.executable, "-c", ""),
    )
    report("sixc --help", f"{ours:.3f} s, {ours / bare:.1f}x a bare Python", "under 0.2 s")


def _memory(site: Site, config: str) -> None:
    without_pins = """
        [sensors.pump]
        driver = "simulated_pump"
        every = "125ms"
        [models.health]
        file = "pump.tflite"
        sensor = "pump"
    """
    for name, what, toml in (("plain", "", without_pins), ("pins", ", GPIO and a rule", config)):
        device = site.start_device(name, toml)
        wait_for(lambda name=name: len(site.export(name, "health.score")) > 20)
        report(f"Agent with one model{what}, RSS", f"{rss_mb(device.popen.pid):.1f} MB", "under 60 MB")
        device.stop()


@contextmanager
def agent_in_process(site: Site, config: str, name: str = "room") -> Iterator[tuple[Any, Any]]:
    """In this process, where its pins can be reached. A model runs beside the door."""
    os.environ["GPIOZERO_PIN_FACTORY"] = "mock"
    logging.getLogger().addHandler(logging.NullHandler())
    sys.setswitchinterval(0.001)  # as `sixc device run` does
    (file := site.folder / f"{name}.toml").write_text(config)
    (folder := site.folder / name).mkdir()
    workers, token = Workers(), JoinToken.parse(site.enroll("device", name, gateway="plant"), "device")
    thread = threading.Thread(target=Agent(file, folder, token, workers).run)
    thread.start()
    try:
        wait_for(lambda: site.value(name, "door") == 0)
        yield pin_factory().pin(27), pin_factory().pin(5)
    finally:
        workers.stop()
        thread.join()


def _edge_to_pin(door: Any, lamp: Any, beside: str) -> None:
    """From the moment that the edge is due, since its thread has to wake up and get the GIL too."""
    delays = []
    for number in range(2000):
        due = time.monotonic() + 0.005
        time.sleep(0.005)
        lamp.clear_states()  # the pin's history then counts from now
        late = time.monotonic() - due
        (door.drive_high if number % 2 else door.drive_low)()
        delays.append(late + lamp.states[-1].timestamp)
    report(f"Input edge to pin, beside {beside}", spread_ms(delays), "p99 under 5 ms")


def _alert_to_browser(site: Site, door: Any) -> None:
    delays = []
    with chromium() as browser, watched_page(browser, site.url, site.token) as page:
        page.goto("/devices/room")
        page.wait_for_timeout(3000)
        page.evaluate(_NOTE_ALERTS)
        for _ in range(100):
            page.evaluate("window.shownAt = []")
            opened = time.time()
            door.drive_low()
            time.sleep(0.3)
            delays.append(wait_for(lambda: page.evaluate("window.shownAt"))[0] / 1000 - opened)
            door.drive_high()
            time.sleep(1.2)
    report("Input edge to alert in the browser, 100 alerts", spread_ms(delays), "p99 under 250 ms")


if __name__ == "__main__":
    main()
