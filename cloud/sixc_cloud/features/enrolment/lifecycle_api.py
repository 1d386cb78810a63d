"""Renaming, tagging, revoking and removing gateways and devices."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from sixc_cloud.features.config.pushes.launch import retag
from sixc_cloud.features.enrolment import lifecycle
from sixc_cloud.machines.presence import announce_machines
from sixc_cloud.machines.records import Kind, find
from sixc_cloud.machines.tags import tags_of
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Admin, TheCloud

router = APIRouter(prefix="/api", tags=["fleet"])

Tags = Annotated[list[str], Field(max_length=100)]


class MachineChange(BaseModel, extra="forbid"):
    name: str | None = None
    tags: Tags | None = Field(None, description="In place of all that it has.")
    add_tags: Tags = []
    remove_tags: Tags = []


@dataclass
class Naming:
    name: str
    tags: list[str]


def _add_routes(kind: Kind) -> None:
    path = f"/{kind}s/{{name}}"

    @router.patch(path, name=f"change_{kind}")
    def change(cloud: TheCloud, caller: Admin, name: str, change: MachineChange) -> Naming:
        """Its history follows a new name, and a device's config follows its tags."""
        with cloud.database.write() as connection:
            machine = find(connection, kind, name)
            kept = tags_of(connection, machine.id) if change.tags is None else change.tags
            wanted = sorted({*kept, *change.add_tags} - set(change.remove_tags))
            if retag(connection, machine, wanted, caller.at):
                audit(
                    connection,
                    caller,
                    "set the tags of",
                    f"{kind} {name}",
                    f"to {', '.join(wanted) or 'none'}",
                )
            if change.name is not None and change.name != name:
                lifecycle.rename(connection, machine, change.name)
                audit(connection, caller, "renamed", f"{kind} {name}", f"to {change.name}")
        announce_machines(cloud, [machine])
        return Naming(change.name or name, wanted)

    @router.post(f"{path}/revoke", name=f"revoke_{kind}", status_code=HTTPStatus.NO_CONTENT)
    def revoke(cloud: TheCloud, caller: Admin, name: str) -> None:
        """Its connection ends, and it needs a new join token to return. Its history stays."""
        with cloud.transaction() as context:
            lifecycle.revoke(context, machine := find(context.connection, kind, name))
            audit(context.connection, caller, "revoked", f"{kind} {name}")
        if kind == "gateway":
            cloud.uplinks.refresh()  # every site's checkpoint names it
        announce_machines(cloud, [machine])

    @router.delete(path, name=f"remove_{kind}", status_code=HTTPStatus.NO_CONTENT)
    def remove(cloud: TheCloud, caller: Admin, name: str) -> None:
        """Only one that has never joined and has no readings."""
        with cloud.transaction() as context:
            lifecycle.remove(context, machine := find(context.connection, kind, name))
            audit(context.connection, caller, "removed", f"{kind} {name}")
        announce_machines(cloud, [machine])


_add_routes("gateway")
_add_routes("device")
