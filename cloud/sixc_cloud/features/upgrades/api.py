"""Upgrading gateways and devices."""

from http import HTTPStatus

import sqlalchemy as sa
from fastapi import APIRouter
from pydantic import BaseModel, Field

from sixc_cloud.features.staging.api import add_steering
from sixc_cloud.features.staging.job import announce_change
from sixc_cloud.features.upgrades import records
from sixc_cloud.features.upgrades.progress import UpgradeStatus, list_upgrades, upgrade_status
from sixc_cloud.features.upgrades.records import UPGRADES
from sixc_cloud.machines.found import runs_sixc
from sixc_cloud.machines.records import Machine, find, machines
from sixc_cloud.machines.tags import find_tagged
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.platform.web.dependencies import Admin, Id, Names, TheCloud, Viewer, spell_scope
from sixc_core.errors import ConfigError
from sixc_core.releases.source import check_version

router = APIRouter(prefix="/api/upgrades", tags=["upgrades"])
add_steering(router, "", UPGRADES, upgrade_status)


class NewUpgrade(BaseModel, extra="forbid"):
    version: str = Field(description="Each machine fetches it from the source fixed when it was installed.")
    tags: Names = []
    gateways: Names = []
    devices: Names = []
    all: bool = False

    def scope(self) -> str:
        if self.all:
            return "every machine"
        return spell_scope(tag=self.tags, gateway=self.gateways, device=self.devices)


@router.post("", status_code=HTTPStatus.ACCEPTED)
def start_upgrade(cloud: TheCloud, caller: Admin, new: NewUpgrade) -> UpgradeStatus:
    version = check_version(new.version.strip())
    with cloud.database.write() as connection:
        targets = _targets(connection, new)
        upgrade_id = records.start(connection, version, new.scope(), targets, caller.name, caller.at)
        audit(connection, caller, "upgraded", new.scope(), f"to {version}")
        status = upgrade_status(connection, upgrade_id, caller.at)
    announce_change(cloud, UPGRADES)
    return status


@router.get("")
def recent_upgrades(cloud: TheCloud, _: Viewer) -> list[UpgradeStatus]:
    with cloud.database.read() as connection:
        return list_upgrades(connection, cloud.now())


@router.get("/{upgrade_id}")
def upgrade(cloud: TheCloud, _: Viewer, upgrade_id: Id) -> UpgradeStatus:
    with cloud.database.read() as connection:
        return upgrade_status(connection, upgrade_id, cloud.now())


@router.post("/{upgrade_id}/cancel")
def cancel_upgrade(cloud: TheCloud, caller: Admin, upgrade_id: Id) -> UpgradeStatus:
    """A machine that has already switched over finishes its trial. The others stay as they are."""
    with cloud.database.write() as connection:
        cancelled = records.cancel(connection, upgrade_id, caller.name, caller.at)
        status = upgrade_status(connection, upgrade_id, caller.at)
        if not cancelled:
            raise ConflictError(f"upgrade {upgrade_id} is over")
        audit(connection, caller, "cancelled", f"upgrade {upgrade_id}", f"to {status.version}")
    announce_change(cloud, UPGRADES)
    return status


def _targets(connection: sa.Connection, new: NewUpgrade) -> list[Machine]:
    if not new.scope():
        raise ConfigError("name the machines to upgrade: a tag, a gateway, a device, or all")
    chosen = [
        *(connection.execute(sa.select(machines)) if new.all else ()),
        *(machine for tag in new.tags for machine in find_tagged(connection, tag)),
        *(find(connection, "gateway", name) for name in new.gateways),
        *(find(connection, "device", name) for name in new.devices),
    ]
    if not (joined := [machine for machine in chosen if runs_sixc(machine)]):
        raise ConflictError("none of these machines has joined yet")
    return joined
