"""Renaming, tagging, revoking and removing gateways and devices."""

from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter
from pydantic import BaseModel, Field

from sixc_cloud.features.alerts.incidents import publish_alert
from sixc_cloud.features.config.api import announce
from sixc_cloud.features.config.layers import current_texts
from sixc_cloud.features.fleet import lifecycle
from sixc_cloud.machines.lookup import Kind, find
from sixc_cloud.machines.tables import machines, tags
from sixc_cloud.machines.tags import tags_of
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.access import Admin, TheCloud, Viewer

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


@dataclass
class TagStatus:
    name: str
    has_config: bool
    devices: list[str] = field(default_factory=list)
    gateways: list[str] = field(default_factory=list)


@router.get("/tags")
def all_tags(cloud: TheCloud, _: Viewer) -> list[TagStatus]:
    with cloud.database.read() as connection:
        found = {str(tag): TagStatus(str(tag), True) for tag in current_texts(connection, "tag", None)}
        query = sa.select(tags.c.tag, machines.c.kind, machines.c.name).join(machines)
        for tag, kind, name in connection.execute(query.order_by(machines.c.name)):
            status = found.setdefault(tag, TagStatus(tag, False))
            (status.devices if kind == "device" else status.gateways).append(name)
    return [found[tag] for tag in sorted(found)]


def _add_routes(kind: Kind) -> None:
    path = f"/{kind}s/{{name}}"

    @router.patch(path, name=f"change_{kind}")
    def change(cloud: TheCloud, caller: Admin, name: str, change: MachineChange) -> Naming:
        """Its history follows a new name, and a device's config follows its tags."""
        with cloud.database.write() as connection:
            machine = find(connection, kind, name)
            kept = tags_of(connection, machine.id) if change.tags is None else change.tags
            wanted = sorted({*kept, *change.add_tags} - set(change.remove_tags))
            if lifecycle.retag(connection, machine, wanted, caller.at):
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
        announce(cloud, [machine])
        return Naming(change.name or name, wanted)

    @router.post(f"{path}/revoke", name=f"revoke_{kind}", status_code=HTTPStatus.NO_CONTENT)
    def revoke(cloud: TheCloud, caller: Admin, name: str) -> None:
        """Its connection ends, and it needs a new join token to return. Its history stays."""
        with cloud.database.write() as connection:
            ended = lifecycle.revoke(connection, machine := find(connection, kind, name), caller.at)
            audit(connection, caller, "revoked", f"{kind} {name}")
        publish_alert(cloud.live, *ended)
        if kind == "gateway":
            cloud.uplinks.refresh()  # every site's checkpoint names it
        announce(cloud, [machine])

    @router.delete(path, name=f"remove_{kind}", status_code=HTTPStatus.NO_CONTENT)
    def remove(cloud: TheCloud, caller: Admin, name: str) -> None:
        """Only one that has never joined and has no readings."""
        with cloud.database.write() as connection:
            lifecycle.remove(connection, machine := find(connection, kind, name))
            audit(connection, caller, "removed", f"{kind} {name}")
        announce(cloud, [machine])


_add_routes("gateway")
_add_routes("device")
