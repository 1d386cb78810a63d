"""What a request for a training may leave out: the model's name, and the range."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count

import sqlalchemy as sa

from sixc_cloud.features.rollouts.placements import deployed
from sixc_cloud.features.training.labels import labels
from sixc_cloud.features.training.records import Recipe
from sixc_cloud.machines.records import Machine, health_of
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.readings.streams import latest_readings, load_streams, streams
from sixc_core.data.durations import DAY
from sixc_core.data.instants import clamp
from sixc_models.catalogue import TRAINABLE


def usual_name(connection: sa.Connection, devices: Sequence[Machine], recipe: Recipe) -> str:
    """That of the model which does this job now, so that the new one replaces it. Or else a free one."""
    present = Counter(name for device in devices for name in _doing(connection, device, recipe))
    if present:
        return present.most_common(1)[0][0]
    taken = {
        name
        for health in map(health_of, devices)
        for name in (*health.models, *health.sensors, *(each.name for each in health.controls))
    }
    plain = TRAINABLE[recipe.task].usual_name
    choices = chain([plain], (f"{plain}_{number}" for number in count(2)))
    return next(name for name in choices if name not in taken)


def usual_start(connection: sa.Connection, devices: Sequence[Machine], recipe: Recipe, end: int) -> int:
    """The first label for a classifier; otherwise a week before the readings end."""
    ids = [device.id for device in devices]
    if TRAINABLE[recipe.task].learns_from != "labelled":
        newest = connection.scalar(
            sa.select(sa.func.max(streams.c.last_time)).where(streams.c.device_id.in_(ids))
        )
        return clamp(min(end, newest or end) - 7 * DAY)
    first: int | None = connection.scalar(
        sa.select(sa.func.min(labels.c.first_time)).where(
            labels.c.device_id.in_(ids), labels.c.first_time < end
        )
    )
    if first is None:
        raise ConflictError(
            "nothing is labelled yet: label spans of two classes or more, on a chart or with `sixc label add`"
        )
    return first


def _doing(connection: sa.Connection, device: Machine, recipe: Recipe) -> Iterator[str]:
    """A model's task shows in its channels, even if the registry does not have its file."""
    channels = latest_readings(load_streams(connection, [device.id]))
    telling = TRAINABLE[recipe.task].outputs[0]
    for name, running in sorted(deployed(connection, device.id).items()):
        if running.version:
            alike = running.version.summary.task == recipe.task
            if alike and (not recipe.target or running.channels[:1] == [recipe.target]):
                yield name
        elif (found := channels.get(f"{name}.{telling}")) and found.channel.forecasts == recipe.target:
            yield name
