"""A scheduled retraining: a new model must beat the one in charge on data that neither has learned."""

from sixc_cloud.features.registry.pieces import content_of
from sixc_cloud.features.registry.versions import find_version
from sixc_cloud.features.training.device_training import DeviceTraining
from sixc_cloud.features.training.messages import Outcome, TrainingJob
from sixc_cloud.features.training.records import FEWEST_ROWS, Recipe
from sixc_cloud.features.training.sampling import CLASS_COLUMN
from sixc_cloud.features.training.spans import within, without
from sixc_cloud.platform.db.database import Database
from sixc_core.data.instants import EARLIEST
from sixc_models import Model
from sixc_models.catalogue import TARGET, TRAINABLE
from sixc_models.training.procedure import Evidence, compare, procedure_of
from sixc_models.training.trained import Progress

_HELD_BACK_PARTS = 4
_MOST_FAULTS = 50


def retrain(database: Database, job: TrainingJob, digest: str, progress: Progress) -> Outcome:
    with database.read() as connection:
        old, settings = Model(content_of(connection, digest)), find_version(connection, digest).settings
    if not (recipe := _recipe_of(old, job.present_channels, settings.get("window"))):
        return Outcome("kept", "sixc cannot train a model of the kind that is in charge")
    training, learned = DeviceTraining(database, job, recipe, progress), old.metadata.training
    sampler = training.sampler(training.channels)
    cut = max(job.end - (job.end - job.start) // _HELD_BACK_PARTS, learned.last_ns + 1)
    most_rows = sampler.most_rows // _HELD_BACK_PARTS
    held_back = sampler.read(training.spans((cut, job.end)) if cut < job.end else {}, most_rows)
    if not held_back or len(held_back) < FEWEST_ROWS:
        usable = "labelled" if training.labelled else "free of faults and alerts"
        return Outcome(
            "kept",
            f"only {len(held_back or ())} recent readings are new to the model in charge and "
            f"{usable}, and a comparison needs {FEWEST_ROWS}",
            training.left_out(),
        )
    evidence = Evidence(held_back, CLASS_COLUMN)
    if training.task.learns_from == "healthy":
        faults = within(training.annotations.faults, (EARLIEST, job.end))[-_MOST_FAULTS:]
        found = (sampler.read({"fault": [span]}, most_rows // len(faults)) for span in faults)
        # It may have learned under an alert, after a check of the machine. These are only probed.
        known = without([(learned.first_ns, learned.last_ns + 1)], training.annotations.faults)
        familiar = sampler.read({"familiar": known}, most_rows // 4)
        evidence = Evidence(held_back, faults=[each for each in found if each], familiar=familiar)
    trained = training.train((job.start, cut))
    progress("Comparing it with the model in charge", 0.7)
    better, reason = compare(trained.model, old, evidence)
    if not better:
        return Outcome("kept", reason, training.left_out())
    return training.finish(trained, f"The new model is better: {reason}.")


def _recipe_of(model: Model, channels: list[str], window: int | None) -> Recipe | None:
    if model.task not in TRAINABLE or (kept := procedure_of(model.task).retraining(model)) is None:
        return None
    if TARGET in TRAINABLE[model.task].settings:
        kept["target"] = channels[0]
    kept.setdefault("window", window)
    return Recipe(model.task, channels, seed=model.metadata.training.seed, **kept)
