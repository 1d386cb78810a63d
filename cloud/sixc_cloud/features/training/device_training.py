"""One device's model from its stored readings. This runs in the training process."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sixc_cloud.features.training.annotations import Annotations
from sixc_cloud.features.training.channels import ChannelChooser
from sixc_cloud.features.training.messages import Outcome, TrainingJob
from sixc_cloud.features.training.records import FEWEST_ROWS, Recipe
from sixc_cloud.features.training.sampling import CLASS_COLUMN, Sampler
from sixc_cloud.features.training.spans import within, without
from sixc_cloud.platform.db.database import Database
from sixc_cloud.readings.streams import load_streams
from sixc_core.data.batch import Channel
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.names import channel_name
from sixc_core.data.ranges import Span
from sixc_core.errors import DataError
from sixc_core.protocol.deployment import MAX_DEPLOYED_BYTES
from sixc_models.catalogue import TRAINABLE
from sixc_models.training import Recording, Trained
from sixc_models.training.dataset import varies
from sixc_models.training.procedure import procedure_of
from sixc_models.training.rendering import html_report
from sixc_models.training.trained import Progress

_FEWEST_PER_CLASS = 20
_MOST_ALERTS_NAMED = 5


class DeviceTraining:
    def __init__(self, database: Database, job: TrainingJob, recipe: Recipe, progress: Progress) -> None:
        self._database, self._job, self._progress, self.recipe = database, job, progress, recipe
        self.task = TRAINABLE[recipe.task]
        self.labelled = self.task.learns_from == "labelled"
        progress("Reading the stored data", 0.05)
        with database.read() as connection:
            self._streams = load_streams(connection, [job.device_id])
        chooser = ChannelChooser(database, self._streams, (job.start, job.end))
        self.channels = chooser.choose(recipe, job.models, job.present_channels)
        with database.read() as connection:
            self.annotations = Annotations.load(connection, job.device_id, self.channels[0].period_ns)
        self._notes = chooser.notes
        if len({channel_name(each.name) for each in self.channels}) < len(self.channels):
            raise DataError("two channels' names differ only in case or punctuation: name the ones to use")

    def sampler(self, channels: Sequence[Channel]) -> Sampler:
        return Sampler(self._database, self._streams, channels, self._job.most_values)

    def spans(self, span: Span) -> dict[str, list[Span]]:
        """What may be learned from. Spans that were vouched for are a group, so thinning spares them."""
        if self.labelled:
            return self.annotations.classes(span)
        usable, vouched = without([span], self._unusable()), within(self.annotations.healthy, span)
        return {"vouched for": vouched, "the rest": without(usable, vouched)}

    def train(self, span: Span) -> Trained:
        recipe, recordings = self.recipe, [self._examples(span)]

        def progress(doing: str, done: float) -> None:
            self._progress(doing, 0.2 + 0.5 * done)

        settings = {each.name: getattr(recipe, each.name) for each in self.task.settings if each.title}
        if self.labelled:
            settings["label"] = CLASS_COLUMN
        train = procedure_of(recipe.task).train
        return train(recordings, window=recipe.window, seed=recipe.seed, progress=progress, **settings)

    def finish(self, trained: Trained, reason: str = "") -> Outcome:
        if len(trained.content) > MAX_DEPLOYED_BYTES:
            raise DataError(
                f"the model is larger than {MAX_DEPLOYED_BYTES >> 20} MB: choose a shorter window"
            )
        self._progress("Writing the report", 0.75)
        report = trained.report
        notes = self.left_out() + self._notes + report.warnings
        report.warnings[:] = [reason, *notes] if reason else notes
        return Outcome(
            "done",
            reason or report.verdict,
            notes,
            self.recipe,
            trained.content,
            html_report(report, self._job.title),
            [each.heading for each in trained.model.metadata.inputs],
        )

    def left_out(self) -> list[str]:
        """Notes on what labels and alerts take out of the range."""
        span, notes = (self._job.start, self._job.end), []
        if not self._learns_normal():
            return []
        if faults := within(self.annotations.faults, span):
            notes.append(f"Left out (labelled as a fault, or under a confirmed alert): {_length(faults)}.")
        if suspect := within(without(self.annotations.suspect, faults), span):
            under = f"under {self._unjudged(span)}, which nobody called false"
            notes.append(
                f"Learned as normal, since the machine was checked ({under}): {_length(suspect)}."
                if self.recipe.checked
                else f"Left out ({under}): {_length(suspect)}."
            )
        return notes

    def _learns_normal(self) -> bool:
        return self.task.learns_from == "healthy" or (not self.labelled and bool(self._job.incumbent))

    def _unusable(self) -> list[Span]:
        if not self._learns_normal():
            return []
        return self.annotations.faults + ([] if self.recipe.checked else self.annotations.suspect)

    def _unjudged(self, span: Span) -> str:
        """Such as `alerts 3, 4`."""
        ids = self.annotations.unjudged_in(span)
        more = f" and {len(ids) - _MOST_ALERTS_NAMED:,} more" * (len(ids) > _MOST_ALERTS_NAMED)
        return f"alert{'s' * (len(ids) > 1)} {', '.join(map(str, ids[:_MOST_ALERTS_NAMED]))}{more}"

    def _examples(self, span: Span) -> Recording:
        groups, channels = self.spans(span), list(self.channels)
        if self.labelled:
            _check_classes(list(groups))
        while True:
            sampler = self.sampler(channels)
            recording = self._enough(sampler.read(groups), span, channels[0])
            # The first input sets the pace on the device, so the trainer must not be the one to drop it.
            if self.recipe.target or (idle := _idle_leaders(recording, channels)) == 0:
                break
            self._notes += [f"Left out (constant, or a counter): {each.name}." for each in channels[:idle]]
            if not (channels := channels[idle:]) or not channels[0].period_ns:
                raise DataError("no regular channel varies in this range, so there is nothing to learn")
        if sampler.stored_rows:
            self._notes.append(
                f"The range holds about {sampler.stored_rows:,} rows. It learned from {len(recording):,} of "
                "them, in stretches from all over it."
            )
        if not self.labelled:
            return replace(recording, texts={})
        _check_counts(dict.fromkeys(groups, 0) | Counter(recording.texts[CLASS_COLUMN]))
        return recording

    def _enough(self, recording: Recording | None, span: Span, lead: Channel) -> Recording:
        rows, left_out = len(recording or ()), within(self._unusable(), span)
        if recording and rows >= FEWEST_ROWS:
            return recording
        problem = f"too little data: {rows} usable readings of {lead.name}, and {FEWEST_ROWS} are needed"
        if without(left_out, self.annotations.faults):
            raise DataError(
                f"{problem}. The rest lies under {self._unjudged(span)}, which nobody called false. Check "
                "the machine. If it is well, call the alert a false alarm, or learn again and say that the "
                "machine was checked (--checked); or choose another range"
            )
        if left_out:
            raise DataError(
                f"{problem}. The rest is labelled as a fault or lies under a confirmed alert. If the machine "
                "was well, label the span as normal; or choose another range"
            )
        wanted = spell(FEWEST_ROWS * lead.period_ns / SECOND)
        action = "label" if self.labelled else "choose"
        raise DataError(f"{problem}: {action} at least {wanted} of readings at the sensor's present rate")


def _length(spans: list[Span]) -> str:
    return spell(sum(end - start for start, end in spans) / SECOND)


def _idle_leaders(recording: Recording, channels: Sequence[Channel]) -> int:
    """How many channels come before the first that varies, if that one has another pace than theirs."""
    first = next(
        (n for n, line in enumerate(recording.values) if varies(line, may_count=len(channels) == 1)),
        len(channels),
    )
    return 0 if first < len(channels) and channels[first].period_ns == channels[0].period_ns else first


def _check_classes(names: list[str]) -> None:
    if not names:
        raise DataError("nothing in this range is labelled: label spans of two classes or more")
    if len(names) == 1:
        raise DataError(
            f"the only class labelled in this range is {names[0]}: label spans of another too, such as "
            "normal, or learn what normal looks like instead"
        )


def _check_counts(rows: dict[str, int]) -> None:
    if sum(count >= _FEWEST_PER_CLASS for count in rows.values()) < 2:
        found = ", ".join(f"{count:,} of {name}" for name, count in rows.items())
        raise DataError(
            f"two classes need {_FEWEST_PER_CLASS} readings each, and the labelled spans hold {found}: "
            "label longer spans"
        )
