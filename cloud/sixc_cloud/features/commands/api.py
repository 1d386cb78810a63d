"""Switching outputs and clearing latches."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field

from sixc_cloud.features.commands.records import CommandStatus, issue, list_commands, new_command_id
from sixc_cloud.machines.found import check_runs_sixc
from sixc_cloud.machines.records import find
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.web.dependencies import Operator, TheCloud, Viewer
from sixc_core.data.durations import SECOND, spell
from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import Action, Command

router = APIRouter(prefix="/api/devices/{name}/commands", tags=["commands"])


class NewCommand(BaseModel, extra="forbid"):
    action: Action = Field(
        description="`set` an output, `release` it to the rules, or `reset` a rule's latch."
    )
    target: Annotated[str, Field(min_length=1, max_length=64)]
    level: Annotated[float, Field(ge=0, le=1)] | None = Field(None, description="For `set`.")
    hold_s: Annotated[float, Field(gt=0, le=366 * 86_400)] | None = Field(
        None, description="After this long, a `set` hands back to the rules."
    )
    valid_s: Annotated[float, Field(gt=0, le=7 * 86_400, description="How long it may wait.")] = 60


@router.post("", status_code=HTTPStatus.ACCEPTED)
def send_command(cloud: TheCloud, caller: Operator, name: str, new: NewCommand) -> CommandStatus:
    if new.action == "set" and new.level is None:
        raise ConfigError("level: `set` needs one, from 0 to 1")
    now = cloud.now()
    with cloud.database.write() as connection:
        device = find(connection, "device", name)
        if not device.verifier:
            raise ConflictError(f"{name} {'is revoked' if device.revoked_at else 'has not joined yet'}")
        check_runs_sixc(device)
        expires = now + round(new.valid_s * SECOND)
        command = Command(
            device.key, new_command_id(), expires, new.action, new.target, new.level or 0.0, new.hold_s
        )
        issue(connection, device.id, command, caller.name, now)
        audit(connection, caller, "sent a command to", f"device {name}", _in_words(command))
        (status,) = list_commands(connection, device.id, now, only=command.id)
    cloud.uplinks.refresh(device.gateway_id)
    return status


@router.get("")
def recent_commands(cloud: TheCloud, _: Viewer, name: str) -> list[CommandStatus]:
    with cloud.database.read() as connection:
        return list_commands(connection, find(connection, "device", name).id, cloud.now())


@router.get("/{command_id}")
def command(
    cloud: TheCloud, _: Viewer, name: str, command_id: Annotated[int, Path(ge=0, lt=2**53)]
) -> CommandStatus:
    with cloud.database.read() as connection:
        found = list_commands(connection, find(connection, "device", name).id, cloud.now(), only=command_id)
    if not found:
        raise NotFoundError(f"{name} has no command {command_id}")
    return found[0]


def _in_words(command: Command) -> str:
    if command.action != "set":
        return f"{command.action} {command.target}"
    hold = f" for {spell(command.hold_s)}" if command.hold_s else ""
    return f"set {command.target} to {command.level:g}{hold}"
