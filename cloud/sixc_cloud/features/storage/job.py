"""The store's background work, in short transactions between those of the ingest."""

from collections.abc import Iterator

from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.jobs.rounds import attempt, leader_rounds
from sixc_cloud.readings.compaction import compact
from sixc_cloud.readings.retention import load_retention, prune
from sixc_core.runtime.workers import Workers

_ROUND_S = 5
_ROUNDS_PER_SWEEP = 60
_ROUNDS_PER_PRUNING = 720


def maintain_store(cloud: Cloud, workers: Workers) -> None:
    applied = None
    for number in leader_rounds(cloud, workers.stopping, _ROUND_S):
        with attempt("tidy the store"):
            with cloud.database.read() as connection:
                limits = load_retention(connection)
            # A shorter limit is a way out of a full disk, so it does not wait for the hour.
            for _ in _round(cloud, number, new_limits=applied not in (None, limits)):
                if workers.stopping.wait(0.001):  # the pause lets a waiting writer take its turn
                    return
            applied = limits


def _round(cloud: Cloud, number: int, *, new_limits: bool) -> Iterator[None]:
    if not cloud.disk.is_full:  # it could fail there, and keep retention from making room
        yield from compact(cloud.database, everything=number % _ROUNDS_PER_SWEEP == 0)
    # First a few minutes after the start, so that a cloud that restarts often still prunes.
    if new_limits or number % _ROUNDS_PER_PRUNING == _ROUNDS_PER_SWEEP:
        yield from prune(cloud.database, cloud.now())
        yield from cloud.disk.give_back()
