"""The training process."""

import msgspec

from sixc_cloud.features.training.device_training import DeviceTraining
from sixc_cloud.features.training.messages import Outcome, Progressed, TrainingJob
from sixc_cloud.features.training.retraining import retrain
from sixc_cloud.platform.jobs.children import open_store
from sixc_core.errors import SixcError
from sixc_core.runtime.child_jobs import Answer
from sixc_models.training.trained import Progress


def work(job: TrainingJob, answer: Answer) -> None:
    outcome = perform(job, lambda doing, done: answer(msgspec.msgpack.encode(Progressed(doing, float(done)))))
    answer(msgspec.msgpack.encode(outcome))


def perform(job: TrainingJob, progress: Progress) -> Outcome:
    try:
        with open_store(job.database_url) as database:
            if job.incumbent:
                return retrain(database, job, job.incumbent, progress)
            training = DeviceTraining(database, job, job.recipe, progress)
            return training.finish(training.train((job.start, job.end)))
    except SixcError as error:
        return Outcome("failed", str(error))
