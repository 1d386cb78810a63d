"""Training from stored readings, on request and on a schedule."""

from http import HTTPStatus
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, create_model

from sixc_cloud.features.rollouts.launch import check_target
from sixc_cloud.features.rollouts.records import ROLLOUTS
from sixc_cloud.features.staging.job import announce_change
from sixc_cloud.features.training import records, schedules
from sixc_cloud.features.training.defaults import usual_name, usual_start
from sixc_cloud.features.training.deploying import deploy_later
from sixc_cloud.features.training.job import announce
from sixc_cloud.features.training.records import Recipe, TrainingRequest, TrainingStatus
from sixc_cloud.features.training.schedules import Retraining
from sixc_cloud.machines.found import runs_sixc
from sixc_cloud.machines.records import Machine, find
from sixc_cloud.machines.tags import find_tagged
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.platform.jobs.children import check_train_extra
from sixc_cloud.platform.web.dependencies import (
    Admin,
    Id,
    Moment,
    Names,
    Offset,
    Operator,
    TheCloud,
    Viewer,
    spell_scope,
)
from sixc_cloud.readings.streams import choose_channels, load_streams
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.instants import parse_instant
from sixc_core.data.names import MAX_CHANNEL_LENGTH, check_part_name
from sixc_core.errors import ConfigError, RefusedError
from sixc_models.catalogue import CLOUD_SETTINGS, DEFAULT_TASK, TRAINABLE, Setting, TaskName
from sixc_models.runtime.metadata import MAX_WINDOW

router = APIRouter(prefix="/api", tags=["learning"])

_Channel = Annotated[str, Field(max_length=MAX_CHANNEL_LENGTH)]
_Interval = Annotated[int, Field(ge=60, le=3650 * 86_400)]


def _field(setting: Setting) -> Any:
    if not setting.limits:
        return _Channel, Field("", description=setting.help)
    return int | None, Field(None, ge=setting.limits[0], le=setting.limits[1], description=setting.help)


_TaskSettings: Any = create_model(
    "TaskSettings", **{name: _field(each) for name, each in CLOUD_SETTINGS.items()}
)


class NewTraining(_TaskSettings, extra="forbid"):  # type: ignore[misc, call-arg]
    """Only `devices` or `tags` is needed. Each device gets a model of its own, from its own readings."""

    devices: Names = []
    tags: Names = []
    task: TaskName = DEFAULT_TASK
    name: str = Field("", max_length=64, description="By default, that of the model with this job now.")
    start: Moment = Field("", description="By default a week back, or the first label for a classifier.")
    end: Moment = "now"
    deploy: bool | None = Field(None, description="It takes an admin. By default, for an anomaly model.")
    channels: list[_Channel] = Field([], max_length=128)
    waveform: bool = Field(False, description="Choose the raw samples, not their summaries.")
    window: int | None = Field(None, ge=1, le=MAX_WINDOW)
    seed: int = Field(0, ge=0, lt=2**31)
    checked: bool = Field(
        False, description="The machine was checked and is well: learn also under alerts without a verdict."
    )

    def recipe(self) -> Recipe:
        takers = {
            name: [t.name for t in TRAINABLE.values() if each in t.settings]
            for name, each in CLOUD_SETTINGS.items()
        }
        takers["checked"] = [t.name for t in TRAINABLE.values() if t.learns_from == "healthy"]
        for name, tasks in takers.items():
            if getattr(self, name) and self.task not in tasks:
                raise ConfigError(f"`{name}` goes with the task {' or '.join(tasks)}, not with {self.task}")
        for name, each in CLOUD_SETTINGS.items():
            if each.required and self.task in takers[name] and not getattr(self, name):
                raise ConfigError(f"the task {self.task} needs a `{name}`: {each.title.lower()}")
        if self.waveform and self.channels:
            raise ConfigError("give either `waveform` or `channels`, which may name raw channels too")
        return Recipe(**self.model_dump(include=set(Recipe.__dataclass_fields__)))

    def deploys(self, caller: Caller) -> bool:
        if self.deploy and not caller.is_admin:
            raise RefusedError(f"deploying needs the role admin, and yours is {caller.role.label}")
        usual = TRAINABLE[self.task].learns_from == "healthy" and caller.is_admin
        return usual if self.deploy is None else self.deploy

    def scope(self) -> str:
        return spell_scope(tag=self.tags, device=self.devices)


class NewRetraining(BaseModel, extra="forbid"):
    name: str = Field(max_length=64, description="The model's name on the devices.")
    device: str = Field("", max_length=64)
    tag: str = Field("", max_length=64)
    every_s: _Interval = 7 * 86_400
    look_back_s: _Interval = 28 * 86_400


@router.post("/trainings", status_code=HTTPStatus.ACCEPTED)
def start_training(cloud: TheCloud, caller: Operator, new: NewTraining) -> TrainingStatus:
    check_train_extra("training")
    with cloud.database.read() as connection:
        devices = _devices(connection, new)
        request = _request(connection, caller, new, devices)
    with cloud.database.write() as connection:
        training_id = records.enqueue(connection, request, [device.id for device in devices])
        detail = f"for {request.scope}" + ", to be deployed" * request.deploy
        detail += ", with the machine checked" * new.checked
        audit(connection, caller, "started training", f"model {request.name}", detail)
        status = records.find_training(connection, training_id)
    announce(cloud)
    return status


@router.get("/trainings")
def recent_trainings(
    cloud: TheCloud,
    _: Viewer,
    device: str = "",
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Offset = 0,
) -> list[TrainingStatus]:
    """The newest first."""
    with cloud.database.read() as connection:
        device_id = find(connection, "device", device).id if device else None
        return records.list_trainings(connection, device_id, limit, offset)


@router.get("/trainings/{training_id}")
def training(cloud: TheCloud, _: Viewer, training_id: Id) -> TrainingStatus:
    with cloud.database.read() as connection:
        return records.find_training(connection, training_id)


@router.post("/trainings/{training_id}/cancel")
def cancel_training(cloud: TheCloud, caller: Operator, training_id: Id) -> TrainingStatus:
    """The models that are finished stay in the registry. None is deployed."""
    with cloud.database.write() as connection:
        records.cancel(connection, training_id, caller.name, caller.at)
        audit(connection, caller, "cancelled", f"training {training_id}")
        status = records.find_training(connection, training_id)
    announce(cloud)
    return status


@router.post("/trainings/{training_id}/deploy")
def deploy_results(cloud: TheCloud, caller: Admin, training_id: Id) -> TrainingStatus:
    """One roll-out, in which each device gets its own model."""
    with cloud.database.write() as connection:
        deploy_later(connection, records.find_training(connection, training_id), caller.name, caller.at)
        status = records.find_training(connection, training_id)
        audit(
            connection, caller, "deployed", f"training {training_id}", f"as {status.name} to {status.scope}"
        )
    announce_change(cloud, ROLLOUTS)
    announce(cloud)
    return status


@router.get("/retrainings")
def retrainings(cloud: TheCloud, _: Viewer) -> list[Retraining]:
    with cloud.database.read() as connection:
        return schedules.list_retrainings(connection)


@router.post("/retrainings", status_code=HTTPStatus.CREATED)
def schedule_retraining(cloud: TheCloud, caller: Admin, new: NewRetraining) -> Retraining:
    """It replaces the schedule for the same name and the same device or tag."""
    check_train_extra("training")
    if bool(new.device) == bool(new.tag):
        raise ConfigError("name either a device or a tag")
    due = caller.at + new.every_s * SECOND
    wanted = Retraining(id=0, due=due, training_id=None, author=caller.name, **new.model_dump())
    with cloud.database.write() as connection:
        if new.tag:
            find_tagged(connection, new.tag, "device")
        saved = schedules.save_retraining(connection, wanted)
        detail = f"for {saved.scope}, every {spell(new.every_s)}"
        audit(connection, caller, "scheduled retraining", f"model {new.name}", detail)
    announce(cloud)
    return saved


@router.post("/retrainings/{retraining_id}/run", status_code=HTTPStatus.ACCEPTED)
def retrain_now(cloud: TheCloud, caller: Admin, retraining_id: Id) -> TrainingStatus:
    """One run out of turn."""
    with cloud.database.write() as connection:
        schedule = schedules.find_retraining(connection, retraining_id)
        status = records.find_training(connection, schedules.run(connection, schedule, caller.at))
        audit(connection, caller, "started retraining", f"model {schedule.name}", f"for {schedule.scope}")
    announce(cloud)
    return status


@router.delete("/retrainings/{retraining_id}", status_code=HTTPStatus.NO_CONTENT)
def end_retraining(cloud: TheCloud, caller: Admin, retraining_id: Id) -> None:
    with cloud.database.write() as connection:
        schedule = schedules.find_retraining(connection, retraining_id)
        schedules.delete_retraining(connection, schedule)
        audit(connection, caller, "stopped retraining", f"model {schedule.name}", f"for {schedule.scope}")
    announce(cloud)


def _devices(connection: sa.Connection, new: NewTraining) -> list[Machine]:
    chosen = [find(connection, "device", name) for name in new.devices]
    for tag in new.tags:
        if not (tagged := [each for each in find_tagged(connection, tag, "device") if not each.revoked_at]):
            raise ConflictError(f"every device with the tag {tag} is revoked")
        chosen += tagged
    if not chosen:
        raise ConfigError("name the devices to learn from, or a tag")
    return list({device.id: device for device in chosen}.values())


def _request(
    connection: sa.Connection, caller: Caller, new: NewTraining, devices: list[Machine]
) -> TrainingRequest:
    recipe, deploy, end = new.recipe(), new.deploys(caller), parse_instant(new.end or "now", caller.at)
    start = (
        parse_instant(new.start, caller.at) if new.start else usual_start(connection, devices, recipe, end)
    )
    if start >= end:
        raise ConfigError("the range must end after it starts")
    name = check_part_name(new.name or usual_name(connection, devices, recipe))
    if len(devices) == 1:  # among several, one that does not fit must not stop the rest
        (device,) = devices
        choose_channels(device.name, load_streams(connection, [device.id]), recipe.named_channels)
        if deploy and runs_sixc(device):
            check_target(device, name)
    return TrainingRequest(name, new.scope(), recipe, start, end, deploy, None, caller.name, caller.at)
