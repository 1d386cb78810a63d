"""The training process. It only reads the store, so the ingest never waits for a process of low priority."""

import sys
from contextlib import closing, suppress
from multiprocessing.connection import Connection

import msgspec
import sqlalchemy as sa

from sixc_cloud.learning.challenge import challenge
from sixc_cloud.learning.lessons import Lesson
from sixc_cloud.learning.process import Job, Outcome, Progressed
from sixc_cloud.store.database import Database, cause_of
from sixc_core.errors import SixcError
from sixc_models.training.trained import Progress


def serve(line: Connection) -> None:
    def tell(news: Progressed | Outcome) -> None:
        line.send_bytes(msgspec.msgpack.encode(news))

    with suppress(EOFError, BrokenPipeError):
        while True:
            job = msgspec.msgpack.decode(line.recv_bytes(), type=Job)
            tell(perform(job, lambda doing, done: tell(Progressed(doing, float(done)))))


def perform(job: Job, progress: Progress) -> Outcome:
    try:
        with closing(Database(job.database_url, migrate=False)) as database:
            if job.challenges:
                return challenge(database, job, job.challenges, progress)
            lesson = Lesson(database, job, job.recipe, progress)
            return lesson.finish(lesson.train((job.start, job.end)))
    except SixcError as error:
        return Outcome("failed", str(error))
    except sa.exc.DBAPIError as error:
        return Outcome("failed", f"cannot read the store: {cause_of(error)}")
    except MemoryError:
        return Outcome("failed", "there was not enough memory: choose a shorter range or window")


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
