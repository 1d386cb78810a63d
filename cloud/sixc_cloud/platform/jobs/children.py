"""The processes that train and backtest. They only read the store, and must not hold up the ingest."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import sqlalchemy as sa

from sixc_cloud.platform.db.database import Database, cause_of
from sixc_cloud.platform.errors import ConflictError
from sixc_core.errors import DataError, StorageError
from sixc_core.releases.source import how_to_add
from sixc_core.runtime.child_jobs import Child, CrashError

log = logging.getLogger(__name__)

# A tenth of a busy core. At 19 it would get a seventieth, and miss its time limit.
_NICENESS = 10


def check_train_extra(purpose: str) -> None:
    if not all(map(find_spec, ("pandas", "sklearn"))):
        raise ConflictError(f"{purpose} in the cloud needs scikit-learn, which {how_to_add('train')}")


def url_for_child(connection: sa.Connection) -> str:
    return connection.engine.url.render_as_string(hide_password=False)


def start_in_background(work: str) -> Child:
    try:
        child = Child(work)
    except OSError as error:
        raise ConflictError(f"the cloud cannot start a process now: {error.strerror}") from None
    pid = child.process.pid
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
        Path(f"/proc/{pid}/autogroup").write_text(str(_NICENESS))  # Linux may share the CPU by session first
    return child


def explain_crash(crash: CrashError) -> str:
    if crash.status == -signal.SIGKILL:
        return "its process was killed, perhaps for lack of memory: choose a shorter range"
    log.error("a child process has ended with status %d. %s", crash.status, crash.traceback)
    if crash.status < 0:
        return f"its process crashed ({signal.strsignal(-crash.status)}), as a damaged model can make it"
    return "its process crashed: the cloud's log has the details"


@contextmanager
def open_store(url: str) -> Iterator[Database]:
    """For a child's job. Whatever a user can do something about leaves the block as a `SixcError`."""
    try:
        with closing(Database(url, migrate=False)) as database:
            yield database
    except sa.exc.DBAPIError as error:
        raise StorageError(f"cannot read the store: {cause_of(error)}") from None
    except MemoryError:
        raise DataError("there was not enough memory: choose a shorter range or window") from None
