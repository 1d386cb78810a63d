"""The training process."""

import sys

import msgspec

from sixc_cloud.features.training.device_training import DeviceTraining
from sixc_cloud.features.training.messages import Job, Outcome, Progressed
from sixc_cloud.features.training.retraining import retrain
from sixc_cloud.platform.jobs.children import open_answers, open_store
from sixc_core.errors import SixcError
from sixc_models.training.trained import Progress


def main() -> None:
    answers = open_answers()

    def tell(news: Progressed | Outcome) -> None:
        answers.write(msgspec.json.encode(news) + b"\n")
        answers.flush()

    for line in sys.stdin.buffer:
        job = msgspec.json.decode(line, type=Job)
        tell(perform(job, lambda doing, done: tell(Progressed(doing, float(done)))))


def perform(job: Job, progress: Progress) -> Outcome:
    try:
        with open_store(job.database_url) as database:
            if job.incumbent:
                return retrain(database, job, job.incumbent, progress)
            training = DeviceTraining(database, job, job.recipe, progress)
            return training.finish(training.train((job.start, job.end)))
    except SixcError as error:
        return Outcome("failed", str(error))


if __name__ == "__main__":
    main()
