"""Prediction over stored readings, beside exporting them and running `sixc model predict` on the file."""

import os
import threading
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil

from bench.measuring import peak_mb, report, scratch_site, timed
from sixc_core.data.durations import SECOND
from sixc_models.training import Recording, train_anomaly

from support.site import Site

ROWS = (100_000, 1_000_000)
NAMES = ("a", "b", "c", "d", "e", "f")


def peak_of_children_mb(pid: int, done: threading.Event, peaks: list[float]) -> None:
    while not done.is_set():
        with suppress(OSError, IndexError, psutil.Error):
            peaks += [peak_mb(child.pid) for child in psutil.Process(pid).children()]
        time.sleep(0.05)


def processor_s(site: Site) -> float:
    """Of the cloud, its children and the commands. A backtest gives way, so load skews its wall time."""
    return float(sum(psutil.Process(site.cloud.popen.pid).cpu_times()[:4]) + sum(os.times()[2:4]))


def measure(site: Site, rows: int) -> None:
    device, file, model = f"rows-{rows}", site.folder / "readings.csv", site.folder / "model.tflite"
    times = (1_700_000_000 + np.arange(rows)) * SECOND
    values = np.random.default_rng(0).normal(size=(len(NAMES), rows)).round(2)
    pd.DataFrame(values.T, pd.Index(pd.to_datetime(times), name="time"), NAMES).to_csv(file)
    train_anomaly([Recording(NAMES, times, values)[:10_000]]).save(model)
    site.sixc("import", device, file)
    version = site.sixc("model", "upload", model).stdout.strip()
    done, peaks = threading.Event(), [0.0]
    threading.Thread(target=peak_of_children_mb, args=(site.cloud.popen.pid, done, peaks)).start()
    try:
        before_s = processor_s(site)
        (csv_s,) = timed(lambda: site.sixc("model", "backtest", version, device))
        spent_s = processor_s(site) - before_s
        (chart_s,) = timed(lambda: site.get(f"/api/models/{version}/backtest/series", device=device))
    finally:
        done.set()
    before_s = processor_s(site)
    (by_hand_s,) = timed(
        lambda: (site.sixc("export", device, "-o", file), site.sixc("model", "predict", model, file))
    )
    share = spent_s / (processor_s(site) - before_s)
    report(
        f"{rows:,} rows of six channels",
        f"CSV {csv_s:.1f} s ({csv_s / by_hand_s:.2f} x export and predict; {share:.2f} x in processor time), "
        f"chart {chart_s:.1f} s, child {max(peaks):.0f} MB",
    )


def main() -> None:
    with scratch_site() as site:
        site.start_cloud()
        for rows in ROWS:
            measure(site, rows)


if __name__ == "__main__":
    main()
