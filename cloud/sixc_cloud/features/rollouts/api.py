"""Rolling models out to devices, and back."""

from http import HTTPStatus
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter
from pydantic import BaseModel, Field

from sixc_cloud.features.registry.versions import find_version
from sixc_cloud.features.rollouts import undo
from sixc_cloud.features.rollouts.inventory import DeviceModel, device_models
from sixc_cloud.features.rollouts.launch import choose_targets, start
from sixc_cloud.features.rollouts.progress import RolloutStatus, list_rollouts, rollout_status
from sixc_cloud.features.rollouts.records import IS_LIVE, ROLLOUTS, rollout_steps, rollouts
from sixc_cloud.features.staging.api import LONGEST_TRIAL_S, add_steering
from sixc_cloud.features.staging.job import announce_change
from sixc_cloud.machines.records import find
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Admin, Id, Limit, Names, Offset, Operator, TheCloud, Viewer
from sixc_core.data.batch import MAX_CHANNELS
from sixc_core.data.names import MAX_CHANNEL_LENGTH, check_part_name

router = APIRouter(prefix="/api", tags=["roll-outs"])
add_steering(router, "/rollouts", ROLLOUTS, rollout_status)

_Channel = Annotated[str, Field(min_length=1, max_length=MAX_CHANNEL_LENGTH, pattern=r"^[^\x00]*$")]


class NewRollout(BaseModel, extra="forbid"):
    model: str = Field(description="A version's id.")
    name: str = Field(description="What the model is called on the devices, as in `NAME.anomaly`.")
    devices: Names = []
    tags: Names = []
    inputs: dict[_Channel, _Channel] = Field(
        {}, max_length=MAX_CHANNELS, description="The channel for each input that is not matched by name."
    )
    trial_s: float = Field(
        0, ge=0, le=LONGEST_TRIAL_S, description="For a longer trial than usual, in shadow and in charge."
    )


@router.post("/rollouts", status_code=HTTPStatus.ACCEPTED)
def start_rollout(cloud: TheCloud, caller: Admin, new: NewRollout) -> RolloutStatus:
    with cloud.database.write() as connection:
        version = find_version(connection, new.model)
        targets = choose_targets(connection, new.devices, new.tags)
        files = {device.id: version.digest for device in targets}
        rollout_id = start(
            connection, new.name, files, caller.name, caller.at, inputs=new.inputs, trial_s=new.trial_s
        )
        names = ", ".join(device.name for device in targets)
        audit(connection, caller, "deployed", f"model {version.id}", f"as {new.name} to {names}")
        status = rollout_status(connection, rollout_id, caller.at)
    announce_change(cloud, ROLLOUTS)
    return status


@router.get("/rollouts")
def recent_rollouts(
    cloud: TheCloud, _: Viewer, name: str = "", live: bool = False, limit: Limit = 20, offset: Offset = 0
) -> list[RolloutStatus]:
    """Newest first. With `live`, only those that can be rolled back."""
    conditions = [rollouts.c.name == check_part_name(name)] if name else []
    if live:
        conditions.append(rollouts.c.id.in_(sa.select(rollout_steps.c.rollout_id).where(IS_LIVE)))
    with cloud.database.read() as connection:
        return list_rollouts(connection, cloud.now(), *conditions, limit=limit, offset=offset)


@router.get("/rollouts/{rollout_id}")
def rollout(cloud: TheCloud, _: Viewer, rollout_id: Id) -> RolloutStatus:
    with cloud.database.read() as connection:
        return rollout_status(connection, rollout_id, cloud.now())


@router.post("/rollouts/{rollout_id}/rollback")
def roll_back(cloud: TheCloud, caller: Operator, rollout_id: Id) -> RolloutStatus:
    """Open or finished: its devices return to what they ran before."""
    with cloud.database.write() as connection:
        undo.roll_back(connection, rollout_id, caller.name, caller.at)
        status = rollout_status(connection, rollout_id, caller.at)
        audit(connection, caller, "rolled back", f"roll-out {rollout_id}", f"of {status.name}")
    announce_change(cloud, ROLLOUTS)
    return status


@router.get("/devices/{name}/models")
def models_of_device(cloud: TheCloud, _: Viewer, name: str) -> list[DeviceModel]:
    with cloud.database.read() as connection:
        return device_models(connection, find(connection, "device", name), cloud.now())


@router.post("/devices/{name}/models/{model}/rollback", status_code=HTTPStatus.NO_CONTENT)
def roll_back_device(cloud: TheCloud, caller: Operator, name: str, model: str) -> None:
    """To what ran before. A candidate that is on its way there is dropped too."""
    with cloud.database.write() as connection:
        undo.roll_back_device(connection, find(connection, "device", name), model, caller.name, caller.at)
        audit(connection, caller, "rolled back", f"device {name}", f"model {model}")
    announce_change(cloud, ROLLOUTS)


@router.delete("/devices/{name}/models/{model}", status_code=HTTPStatus.NO_CONTENT)
def remove_from_device(cloud: TheCloud, caller: Admin, name: str, model: str) -> None:
    """The device is left with the model of that name in its own config, if it has one."""
    with cloud.database.write() as connection:
        undo.remove_model(connection, find(connection, "device", name), model, caller.name, caller.at)
        audit(connection, caller, "removed", f"model {model}", f"from {name}")
    announce_change(cloud, ROLLOUTS)


@router.delete("/models/{model_id}", status_code=HTTPStatus.NO_CONTENT)
def delete_model(cloud: TheCloud, caller: Admin, model_id: str) -> None:
    """Only one that is deployed nowhere. A roll-back then passes over it."""
    with cloud.database.write() as connection:
        version = find_version(connection, model_id)
        undo.delete_version(connection, version, caller.name, caller.at)
        audit(connection, caller, "deleted", f"model {version.id}", version.name)
    cloud.live.publish("rollout", None, {})
