"""`make soak`: all three tiers at work for half an hour. Memory, threads and open files must stay flat."""

import argparse
import sys
import time
from collections import Counter

import numpy as np
import psutil
from bench.measuring import scratch_site

from sixc.demo.scenes import simulated_site

from support.proxy import Proxy

_ROUND_S = 10
_GROWTH_ALLOWED = {"MB": 3, "threads": 1, "files": 2}
_FAST = '\n[sensors.fast]\ndriver = "simulated_cold_room"\nevery = "25ms"\n'


def _exercise(site, uplink, number):
    """What comes and goes in real use: alerts, commands, pages, exports, new models and broken links."""
    site.post(
        "/api/devices/pump/commands", {"action": "set", "target": "inject_fault", "level": number // 2 % 2}
    )
    with site.api.stream("GET", "/api/live") as events:
        next(events.iter_lines())
    for path in ("/", "/devices/pump", "/metrics", "/api/devices/pump/export?from=-1m"):
        site.api.get(path).raise_for_status()
    if number % 6 == 4:
        site.post("/api/trainings", {"devices": ["pump"], "start": "-5m"})
    uplink.cut() if number % 6 == 3 else uplink.heal()
    if number % 12 == 7:
        psutil.Process(site.gateway.popen.pid).children()[0].kill()  # Mosquitto


def _usage(process):
    process = psutil.Process(process.popen.pid)
    return process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--minutes", type=float, default=30)
    rounds = round(options.parse_args().minutes * 60 / _ROUND_S)
    with scratch_site() as site:
        uplink = Proxy(site.port)
        tiers = {"cloud": site.start_cloud("--public-url", f"http://127.0.0.1:{uplink.port}")}
        tiers["gateway"] = site.gateway = site.start_gateway(broker="mosquitto")
        tiers["device"] = site.start_device("pump", simulated_site(site.folder)["pump"].read_text() + _FAST)
        tiers["device"].wait_for_log("connected to the gateway")
        began, samples = time.monotonic(), []
        for number in range(rounds):
            _exercise(site, uplink, number)
            time.sleep(max(0, began + (number + 1) * _ROUND_S - time.monotonic()))
            samples.append([_usage(process) for process in tiers.values()])
        print("roll-outs:", dict(Counter(each["state"] for each in site.get("/api/rollouts", limit=100))))
    # The first third is left for caches to fill.
    _, early, late = (np.median(third, axis=0) for third in np.array_split(samples, 3))
    for name, before, after in zip(tiers, early, late, strict=True):
        print(
            f"{name:8}",
            *(
                f"{a:.1f} -> {b:.1f} {unit};"
                for a, b, unit in zip(before, after, _GROWTH_ALLOWED, strict=True)
            ),
        )
    sys.exit("Something grows." if (late - early > list(_GROWTH_ALLOWED.values())).any() else 0)


if __name__ == "__main__":
    main()
