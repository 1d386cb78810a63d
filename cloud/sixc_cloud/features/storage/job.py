"""The store's background work, in short transactions between those of the ingest."""

import logging
import threading
from collections.abc import Iterator

from sixc_cloud.features.deletion.records import carry_out, close_deletion, pending_deletions
from sixc_cloud.machines.lookup import by_id
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.database import cause_of
from sixc_cloud.platform.jobs.rounds import attempt, leader_rounds
from sixc_cloud.readings.compaction import compact
from sixc_cloud.readings.retention import load_retention, prune

log = logging.getLogger(__name__)

_ROUND_S = 5
_DELETION_ROUND_S = 0.5
_ROUNDS_PER_SWEEP = 60
_ROUNDS_PER_PRUNING = 720


def maintain_store(cloud: Cloud, stopping: threading.Event) -> None:
    applied = None
    for number in leader_rounds(cloud, stopping, _ROUND_S):
        with attempt("tidy the store"):
            with cloud.database.read() as connection:
                limits = load_retention(connection)
            # A shorter limit is a way out of a full disk, so it does not wait for the hour.
            for _ in _round(cloud, number, new_limits=applied not in (None, limits)):
                if stopping.wait(0.001):  # the pause lets a waiting writer take its turn
                    return
            applied = limits


def run_deletions(cloud: Cloud, stopping: threading.Event) -> None:
    for _ in leader_rounds(cloud, stopping, _DELETION_ROUND_S):
        try:
            for _step in finish_deletions(cloud):
                if stopping.wait(0.001):
                    return
        except Exception as error:  # noqa: BLE001 (it stays listed, and must not end the cloud at each start)
            log.error("cannot go on deleting readings now: %s", cause_of(error))
            stopping.wait(_ROUND_S)


def finish_deletions(cloud: Cloud) -> Iterator[None]:
    with cloud.database.read() as connection:
        pending = pending_deletions(connection)
    for deletion in pending:
        yield from carry_out(cloud.database, deletion, cloud.now())
        yield from cloud.disk.give_back()
        with cloud.database.write() as connection:
            close_deletion(connection, deletion)
            name = by_id(connection, deletion.device_id).name
        for kind in ("backlog", "status"):
            cloud.live.publish(kind, name, {"device": name})


def watch_disk(cloud: Cloud, stopping: threading.Event) -> None:
    """Leader or not, since every process takes readings."""
    while not stopping.wait(1):
        with attempt("look at the disk"):
            cloud.disk.check()


def watch_clock(cloud: Cloud, stopping: threading.Event) -> None:
    """Leader or not, since each process has a clock. Only the leader moves the deadlines."""
    while not stopping.wait(0.5):
        check_clock(cloud)


def check_clock(cloud: Cloud) -> None:
    with attempt("record the time"):
        cloud.clock.check(is_leader=cloud.is_leader.is_set())


def _round(cloud: Cloud, number: int, *, new_limits: bool) -> Iterator[None]:
    if not cloud.disk.is_full:  # it could fail there, and keep retention from making room
        yield from compact(cloud.database, everything=number % _ROUNDS_PER_SWEEP == 0)
    # First a few minutes after the start, so that a cloud that restarts often still prunes.
    if new_limits or number % _ROUNDS_PER_PRUNING == _ROUNDS_PER_SWEEP:
        yield from prune(cloud.database, cloud.now())
        yield from cloud.disk.give_back()
