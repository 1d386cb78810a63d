"""Starting a training, following it, retraining on a schedule, and the models of one device."""

from contextlib import suppress
from typing import Annotated

import sqlalchemy as sa
from fastapi import Query, Request, Response

from sixc_cloud.features.drift.findings import drift_of
from sixc_cloud.features.fleet.status import device_status
from sixc_cloud.features.registry.pages import load_targets
from sixc_cloud.features.registry.versions import Version, find_version
from sixc_cloud.features.rollouts.inventory import device_models
from sixc_cloud.features.rollouts.progress import rollout_status, worst_first
from sixc_cloud.features.rollouts.records import rollouts
from sixc_cloud.features.training.labels import list_labels
from sixc_cloud.features.training.records import TrainingStatus, find_training, list_trainings
from sixc_cloud.features.training.schedules import list_retrainings
from sixc_cloud.machines.records import find
from sixc_cloud.machines.tags import find_tagged, tags_of
from sixc_cloud.platform.errors import NotFoundError
from sixc_cloud.platform.web.dependencies import Id, Offset, Operator, TheCloud, Viewer, Within
from sixc_cloud.platform.web.render import Page, page_router, render
from sixc_core.data.batch import HEALTH
from sixc_core.data.instants import iso
from sixc_models.catalogue import DEFAULT_TASK, TaskName

router = page_router()

_TAG = "tag:"
_TRAININGS_PER_PAGE = 20
_TRAININGS_OF_A_DEVICE = 5


@router.get("/models/train")
def train_page(
    request: Request,
    cloud: TheCloud,
    caller: Operator,
    within: Within,
    on: Annotated[str, Query(description="A device, or `tag:NAME`.")] = "",
    task: TaskName = DEFAULT_TASK,
) -> Response:
    """A tag's channels and labels are shown by the example of its first device."""
    with cloud.database.read() as connection:
        targets = load_targets(connection)
        on = on or next(iter([*(_TAG + tag for tag in targets.tags), *targets.devices]), "")
        if not on:
            return render(request, "training/train.html", caller, device=None)
        tag = on.removeprefix(_TAG) if on.startswith(_TAG) else ""
        machine = find_tagged(connection, tag, "device")[0] if tag else find(connection, "device", on)
        device = device_status(connection, machine.name, cloud.now())
        classes = sorted({each.label for each in list_labels(connection, machine.id)})
    channels = {
        name: channel
        for name, channel in device.channels.items()
        if name.partition(".")[0] not in (HEALTH, *device.models)
    }
    return render(
        request,
        "training/train.html",
        caller,
        targets=targets,
        on=on,
        tag=tag,
        task=task,
        within=within,
        device=device,
        channels=channels,
        classes=classes,
    )


@router.get("/models/trainings")
def trainings_page(request: Request, cloud: TheCloud, caller: Viewer, offset: Offset = 0) -> Response:
    page = Page(request, offset, _TRAININGS_PER_PAGE)
    with cloud.database.read() as connection:
        trainings = page.cut(list_trainings(connection, None, page.limit, offset))
    return render(request, "training/trainings.html", caller, trainings=trainings, page=page)


@router.get("/models/trainings/{training_id}")
def training_page(
    request: Request, cloud: TheCloud, caller: Viewer, training_id: Id, offset: Offset = 0
) -> Response:
    page = Page(request, offset, labels=("Previous", "Next"))
    with cloud.database.read() as connection:
        training = find_training(connection, training_id)
        rollout = (
            rollout_status(connection, training.rollout_id, cloud.now()) if training.rollout_id else None
        )
        steps = sorted(training.devices, key=lambda step: step.state not in ("running", "failed"))
        return render(
            request,
            "training/training.html",
            caller,
            training=training,
            steps=page.cut(steps[offset:]),
            page=page,
            rollout=rollout,
            deployed=worst_first(rollout.devices)[: page.size] if rollout else [],
            version=_only_result(connection, training),
            targets=load_targets(connection),
            siblings=_siblings(connection, training),
            again=_form_like(training),
        )


@router.get("/models/schedules")
def schedules_page(request: Request, cloud: TheCloud, caller: Viewer, offset: Offset = 0) -> Response:
    page = Page(request, offset, labels=("Previous", "Next"))
    with cloud.database.read() as connection:
        schedules = page.cut(list_retrainings(connection)[offset:])
        runs = {
            each.id: find_training(connection, each.training_id) for each in schedules if each.training_id
        }
        return render(
            request,
            "training/schedules.html",
            caller,
            schedules=schedules,
            runs=runs,
            page=page,
            targets=load_targets(connection),
            names=sorted(connection.scalars(sa.select(rollouts.c.name).distinct())),
        )


@router.get("/devices/{name}/models")
def models_of_device(request: Request, cloud: TheCloud, caller: Viewer, name: str) -> Response:
    with cloud.database.read() as connection:
        machine, now = find(connection, "device", name), cloud.now()
        return render(
            request,
            "training/device.html",
            caller,
            device=device_status(connection, name, now),
            models=device_models(connection, machine, now),
            drifts={each.model: each for each in drift_of(connection, machine)},
            trainings=list_trainings(connection, machine.id, _TRAININGS_OF_A_DEVICE),
        )


def _only_result(connection: sa.Connection, training: TrainingStatus) -> Version | None:
    if len(training.devices) == 1 and (model := training.devices[0].model):
        with suppress(NotFoundError):  # it has been deleted
            return find_version(connection, model)
    return None


def _siblings(connection: sa.Connection, training: TrainingStatus) -> str:
    """The likeliest other devices for a model: those that share a tag with the one that it learned from."""
    tags = (
        tags_of(connection, find(connection, "device", training.devices[0].device).id)
        if training.devices
        else []
    )
    return _TAG + tags[0] if tags else ""


def _form_like(training: TrainingStatus) -> dict[str, str]:
    """The address of the form, with what this training was given."""
    kind, _, name = training.scope.partition(",")[0].partition(" ")
    return {
        "on": _TAG * (kind == "tag") + name,
        "task": training.recipe.task,
        "name": training.name,
        "from": iso(training.start),
        "to": iso(training.end),
    }
