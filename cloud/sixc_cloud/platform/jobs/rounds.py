"""What the cloud's background jobs share: only the leader runs them, and outlast a database that is away."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import sqlalchemy as sa

from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.database import cause_of
from sixc_core.runtime.workers import Workers

log = logging.getLogger(__name__)


def leader_rounds(
    cloud: Cloud, stopping: threading.Event, every_s: float, otherwise: Callable[[], object] = lambda: None
) -> Iterator[int]:
    """Each round's number, from 1. In a round that is another process's, `otherwise` is called instead."""
    for number in count(1):
        if stopping.wait(every_s):
            return
        if cloud.is_leader.is_set():
            yield number
        else:
            otherwise()


@contextmanager
def attempt(purpose: str) -> Iterator[None]:
    """A database error ends the block and is logged. The next round tries again."""
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:  # the second: no connection was free
        log.error("cannot %s now: %s", purpose, cause_of(error))


def watch_disk(cloud: Cloud, workers: Workers) -> None:
    """Leader or not, since every process takes readings."""
    while not workers.stopping.wait(1):
        with attempt("look at the disk"):
            cloud.disk.check()


def watch_clock(cloud: Cloud, workers: Workers) -> None:
    """Leader or not, since each process has a clock. Only the leader moves the deadlines."""
    while not workers.stopping.wait(0.5):
        check_clock(cloud)


def check_clock(cloud: Cloud) -> None:
    with attempt("record the time"):
        cloud.clock.check(is_leader=cloud.is_leader.is_set())
