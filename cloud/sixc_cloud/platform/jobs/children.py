"""The processes that train and backtest. A bad model can crash one, and none may hold up the ingest.

A child reads jobs from stdin, a line of JSON each, since they hold the database's password. It answers on
stdout, and only reads the store.
"""

import logging
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import msgspec
import sqlalchemy as sa

from sixc_cloud.platform.db.database import Database, cause_of
from sixc_cloud.platform.errors import ConflictError
from sixc_core.errors import DataError, StorageError
from sixc_core.releases.source import how_to_add
from sixc_core.runtime.children import ONE_THREAD

log = logging.getLogger(__name__)

# A tenth of a busy core. At 19 it would get a seventieth, and miss its time limit.
_NICENESS = 10
_LOGGED_BYTES = 4000


def check_train_extra(purpose: str) -> None:
    if not all(map(find_spec, ("pandas", "sklearn"))):
        raise ConflictError(f"{purpose} in the cloud needs scikit-learn, which {how_to_add('train')}")


def url_for_child(connection: sa.Connection) -> str:
    return connection.engine.url.render_as_string(hide_password=False)


class Child:
    """The cloud's end."""

    def __init__(self, module: str) -> None:
        try:
            self._stderr = TemporaryFile()  # noqa: SIM115 (until `close`; a full pipe would block the child)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                env=os.environ | ONE_THREAD,
                start_new_session=True,
            )
        except OSError as error:
            raise ConflictError(f"the cloud cannot start a process now: {error.strerror}") from None
        assert self.process.stdin
        assert self.process.stdout
        self._jobs, self.answers = self.process.stdin, self.process.stdout
        _give_way(self.process.pid)

    def send(self, job: msgspec.Struct) -> None:
        with suppress(BrokenPipeError):  # the end of its answers tells that it has died
            self._jobs.write(msgspec.json.encode(job) + b"\n")
            self._jobs.flush()

    def last_words(self) -> str:
        size = self._stderr.seek(0, os.SEEK_END)
        self._stderr.seek(max(0, size - _LOGGED_BYTES))
        return self._stderr.read().decode(errors="replace").strip()

    def cause_of_death(self) -> str:
        """For the user, once its answers have ended."""
        if (status := self.process.wait()) == -signal.SIGKILL:
            return "its process was killed, perhaps for lack of memory: choose a shorter range"
        log.error("%s ended with %d: %s", self.process.args, status, self.last_words())
        if status < 0:
            return f"its process crashed ({signal.strsignal(-status)}), as a damaged model can make it"
        return "its process crashed: the cloud's log has the details"

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self._jobs.close()
        self.answers.close()
        self._stderr.close()


def _give_way(pid: int) -> None:
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    # Linux may share the processor by session first, and must pick this process if memory runs out.
    for name, value in (("autogroup", _NICENESS), ("oom_score_adj", 1000)):
        with suppress(OSError):
            Path(f"/proc/{pid}/{name}").write_text(str(value))


def open_answers() -> BinaryIO:
    """The child's end. From now on the process ends as soon as the cloud is gone, even if that is killed."""
    answers = os.fdopen(os.dup(1), "wb", closefd=False)  # so that only the exit ends them
    os.dup2(2, 1)  # what a library prints is no answer
    threading.Thread(target=_exit_once_unread, args=(answers.fileno(),), daemon=True).start()
    return answers


def _exit_once_unread(pipe: int) -> None:
    poll = select.poll()
    poll.register(pipe, select.POLLERR)
    poll.poll()
    os._exit(1)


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
