"""The store's background work, in short transactions between those of the ingest."""

import threading
from collections.abc import Iterator

from sixc_cloud.background import attempt, rounds_on_duty
from sixc_cloud.cloud import Cloud
from sixc_cloud.store.compaction import compact
from sixc_cloud.store.retention import prune

_ROUND_S = 5
_ROUNDS_PER_SWEEP = 60
_ROUNDS_PER_PRUNING = 720


def keep_house(cloud: Cloud, stopping: threading.Event) -> None:
    for number in rounds_on_duty(cloud, stopping, _ROUND_S):
        with attempt("tidy the store"):
            for _ in _round(cloud, number):
                if stopping.wait(0.001):  # the pause lets a waiting writer take its turn
                    return


def watch_disk(cloud: Cloud, stopping: threading.Event) -> None:
    """On duty or not, since every process takes readings."""
    while not stopping.wait(1):
        with attempt("look at the disk"):
            cloud.disk.check()


def _round(cloud: Cloud, number: int) -> Iterator[None]:
    yield from compact(cloud.database, everything=number % _ROUNDS_PER_SWEEP == 0)
    # First a few minutes after the start, so that a cloud that restarts often still prunes.
    if number % _ROUNDS_PER_PRUNING == _ROUNDS_PER_SWEEP:
        yield from prune(cloud.database, cloud.now())
        yield from cloud.disk.give_back()
