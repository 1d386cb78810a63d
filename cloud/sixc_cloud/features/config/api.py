"""Remote config: the layers of devices and tags, their history, and how far each device has come."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from sixc_cloud.features.config import layers, state
from sixc_cloud.features.config.layer_check import check_layer
from sixc_cloud.features.config.layers import Layer, LayerVersion, device_layer, tag_layer
from sixc_cloud.features.config.pushes import launch
from sixc_cloud.features.config.pushes.progress import PushProgress, PushStatus, push_status
from sixc_cloud.features.config.pushes.records import PUSHES
from sixc_cloud.features.config.pushes.steps import DEFAULT_TRIAL_S
from sixc_cloud.features.config.state import EffectiveSetting
from sixc_cloud.features.staging.api import LONGEST_TRIAL_S, add_steering
from sixc_cloud.features.staging.job import announce_change
from sixc_cloud.ingest.desired_state import overridden, withheld
from sixc_cloud.machines.found import check_runs_sixc
from sixc_cloud.machines.presence import announce_machines, online_among
from sixc_cloud.machines.records import Machine, find, health_of, machines
from sixc_cloud.machines.tags import tags
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.platform.feature import Feature
from sixc_cloud.platform.web.dependencies import Admin, Id, Operator, TheCloud, Viewer
from sixc_core.data.config import MAX_CONFIG_BYTES
from sixc_core.protocol.wire import ConfigLayer, Desired

router = APIRouter(prefix="/api", tags=["config"])
add_steering(router, "/config-pushes", PUSHES, push_status)

Upto = Annotated[int | None, Query(ge=1, lt=2**31, description="The newest version to list.")]


class NewLayer(BaseModel, extra="forbid"):
    toml: Annotated[str, Field(max_length=MAX_CONFIG_BYTES, description="Empty removes the layer.")]
    based_on: int | None = Field(
        None, description="The version that was edited. A newer one is not replaced."
    )


class NewTagLayer(NewLayer):
    trial_s: float | None = Field(
        None,
        ge=0,
        le=LONGEST_TRIAL_S,
        description=f"How long the canary is watched; {DEFAULT_TRIAL_S} by default.",
    )


@dataclass
class ConfigProgress:
    device: str
    online: bool
    state: Literal["running", "pending", "refused"]
    reason: str
    withheld: bool = False
    """It stays pending until an admin does what `reason` says."""


@dataclass
class LayerStatus:
    version: int
    toml: str
    devices: list[ConfigProgress]
    push: PushStatus | None
    """For a tag: the push that brings this version to its devices, open or over."""


@dataclass
class EffectiveConfig:
    layers: dict[str, str]
    """Lowest first. The local file may hold secrets, so only an admin gets it."""
    settings: list[EffectiveSetting]


@dataclass
class TagStatus:
    name: str
    has_config: bool
    devices: list[str] = field(default_factory=list)
    gateways: list[str] = field(default_factory=list)


@router.get("/tags")
def all_tags(cloud: TheCloud, _: Viewer) -> list[TagStatus]:
    with cloud.database.read() as connection:
        found = {str(tag): TagStatus(str(tag), True) for tag in layers.current_texts(connection, "tag", None)}
        query = sa.select(tags.c.tag, machines.c.kind, machines.c.name).join(machines)
        for tag, kind, name in connection.execute(query.order_by(machines.c.name)):
            status = found.setdefault(tag, TagStatus(tag, False))
            (status.devices if kind == "device" else status.gateways).append(name)
    return [found[tag] for tag in sorted(found)]


@router.get("/devices/{name}/config")
def device_config(cloud: TheCloud, caller: Operator, name: str) -> LayerStatus:
    with cloud.database.read() as connection:
        return describe(connection, cloud.features, device_layer(connection, name), caller.at)


@router.put("/devices/{name}/config")
def push_device_config(cloud: TheCloud, caller: Admin, name: str, new: NewLayer) -> LayerStatus:
    """Replace the device's own layer. The same text changes nothing, but is tried again if it was refused."""
    toml = check_layer(layers.OWN_LAYER, new.toml)
    with cloud.database.write() as connection:
        check_runs_sixc(find(connection, "device", name))
        layer = device_layer(connection, name)
        if _is_new(connection, caller, layer, toml, new.based_on):
            layers.add_version(connection, layer, layers.current(connection, layer)[0] + 1, toml, caller)
            state.renew(connection, layer.devices)
        else:
            _retry_refused(connection, caller, layer)
    announce_machines(cloud, layer.devices)
    return device_config(cloud, caller, name)


@router.get("/devices/{name}/config/history")
def device_history(cloud: TheCloud, _: Operator, name: str, upto: Upto = None) -> list[LayerVersion]:
    with cloud.database.read() as connection:
        return layers.history(connection, device_layer(connection, name), upto)


@router.get("/devices/{name}/config/effective")
def effective_config(cloud: TheCloud, caller: Operator, name: str) -> EffectiveConfig:
    """What is wanted of the device: its local file, then its tags' layers by name, then its own."""
    with cloud.database.read() as connection:
        device = find(connection, "device", name)
        local = state.local_file(connection, device.id)
        stored = Desired(device.key, layers=state.layers_for(connection, [device])[device.id])
        (desired,) = overridden(connection, cloud.features, device.gateway_id, [stored])
    assert isinstance(desired, Desired)
    below = [] if local is None or not caller.is_admin else [ConfigLayer(state.LOCAL_FILE, local)]
    every = [*below, *desired.layers]
    return EffectiveConfig({layer.name: layer.toml for layer in every}, state.effective(every))


@router.get("/tags/{tag}/config")
def tag_config(cloud: TheCloud, caller: Operator, tag: str) -> LayerStatus:
    with cloud.database.read() as connection:
        return describe(connection, cloud.features, tag_layer(connection, tag), caller.at)


@router.put("/tags/{tag}/config")
def push_tag_config(cloud: TheCloud, caller: Admin, tag: str, new: NewTagLayer) -> LayerStatus:
    """Replace the layer of the devices with this tag: on a canary, and once that has passed on the rest."""
    toml = check_layer(layers.tag_layer_name(tag[:80]), new.toml)
    trial_s = DEFAULT_TRIAL_S if new.trial_s is None else new.trial_s
    with cloud.database.write() as connection:
        layer = tag_layer(connection, tag)
        if _is_new(connection, caller, layer, toml, new.based_on):
            launch.start(connection, tag, toml, trial_s, caller)
        elif launch.needs_another_try(connection, tag, new.trial_s):
            launch.start(connection, tag, toml, trial_s, caller)
            _retry_refused(connection, caller, tag_layer(connection, tag), is_under_way=True)
        else:
            _retry_refused(connection, caller, layer)
    announce_change(cloud, PUSHES)
    return tag_config(cloud, caller, tag)


@router.get("/tags/{tag}/config/history")
def tag_history(cloud: TheCloud, _: Operator, tag: str, upto: Upto = None) -> list[LayerVersion]:
    with cloud.database.read() as connection:
        return layers.history(connection, tag_layer(connection, tag), upto)


@router.get("/config-pushes/{push_id}")
def config_push(cloud: TheCloud, caller: Operator, push_id: Id) -> PushStatus:
    with cloud.database.read() as connection:
        return push_status(connection, push_id, caller.at, withheld(connection, cloud.features))


@router.post("/config-pushes/{push_id}/rollback")
def roll_back_push(cloud: TheCloud, caller: Admin, push_id: Id) -> PushStatus:
    """Open or over. The text from before becomes a new version, which all the tag's devices get at once."""
    with cloud.database.write() as connection:
        launch.roll_back(connection, push_id, caller)
        status = push_status(connection, push_id, caller.at)
        subject = layers.tag_layer_name(status.tag)
        audit(connection, caller, "rolled back the config of", subject, f"version {status.version}")
    announce_change(cloud, PUSHES)
    return status


def describe(connection: sa.Connection, features: Sequence[Feature], layer: Layer, now: int) -> LayerStatus:
    online, held = online_among(connection, layer.devices, now), withheld(connection, features)
    current = launch.current_push(connection, str(layer.owner["tag"])) if "tag" in layer.owner else None
    push = push_status(connection, current.id, now, held) if current else None
    steps = {each.name: each for each in push.devices} if push else {}
    progress = [
        _progress(device, device.id in online, steps.get(device.name))
        for device in layer.devices
        if device.revoked_at is None
    ]
    reasons = {device.name: held.get(device.id) for device in layer.devices}
    for each in progress:
        if each.state == "pending" and (reason := reasons[each.device]):
            each.reason, each.withheld = reason, True
    return LayerStatus(*layers.current(connection, layer), progress, push)


def _progress(device: Machine, online: bool, step: PushProgress | None) -> ConfigProgress:
    if step and step.verdict != "passed":
        return ConfigProgress(
            device.name, online, "pending" if step.verdict == "pending" else "refused", step.reason
        )
    applied, wanted = health_of(device).config, device.config_version
    return ConfigProgress(device.name, online, applied.state_of(wanted), applied.refusal_of(wanted))


def _is_new(connection: sa.Connection, caller: Caller, layer: Layer, toml: str, based_on: int | None) -> bool:
    """If so, it is entered in the audit log as the next version."""
    version, before = layers.current(connection, layer)
    if toml == before:
        return False
    if based_on is not None and based_on != version:
        raise ConflictError(
            f"someone has saved version {version} since you began: copy your text, and load theirs first"
        )
    audit(connection, caller, "changed the config of", layer.subject, f"to version {version + 1}")
    return True


def _retry_refused(
    connection: sa.Connection, caller: Caller, layer: Layer, *, is_under_way: bool = False
) -> None:
    refusing = [each for each in layer.devices if health_of(each).config.refusal_of(each.config_version)]
    state.renew(connection, refusing)
    if refusing or is_under_way:
        version, _ = layers.current(connection, layer)
        audit(connection, caller, "retried the config of", layer.subject, f"version {version}")
