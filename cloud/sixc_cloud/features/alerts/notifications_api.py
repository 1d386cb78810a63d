"""Notification targets. They are for admins alone, and no answer holds a target's URL."""

from http import HTTPStatus

from fastapi import APIRouter
from pydantic import BaseModel, Field

from sixc_cloud.features.alerts import messages, targets
from sixc_cloud.features.alerts.targets import TargetStatus, find_target
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Admin, Id, TheCloud
from sixc_core.data.events import Severity
from sixc_core.errors import UnreachableError

router = APIRouter(prefix="/api/notification-targets", tags=["alerts"])


class TargetSettings(BaseModel, extra="forbid", str_strip_whitespace=True):
    name: str = Field("", max_length=64, description="Left out, it is named after its service.")
    url: str = Field("", max_length=2000, description="An Apprise URL.")
    min_severity: Severity = "warning"
    all_clear: bool = Field(False, description="Also send a notice when an incident ends.")


@router.get("")
def notification_targets(cloud: TheCloud, _: Admin) -> list[TargetStatus]:
    with cloud.database.read() as connection:
        return targets.list_targets(connection, cloud.now())


@router.post("", status_code=HTTPStatus.CREATED)
def add_target(cloud: TheCloud, caller: Admin, new: TargetSettings) -> TargetStatus:
    """It hears of the incidents that begin from now on."""
    service = targets.service_of(new.url)
    settings = new.model_dump() | {"service": service, "name": new.name or service}
    with cloud.database.write() as connection:
        target = find_target(connection, targets.save_target(connection, None, settings), caller.at)
        audit(connection, caller, "added", f"notification target {target.name}", f"({service})")
    return target


@router.patch("/{target_id}")
def change_target(cloud: TheCloud, caller: Admin, target_id: Id, wanted: TargetSettings) -> TargetStatus:
    """What is left out or empty stays as it is."""
    changes = {name: value for name, value in wanted.model_dump(exclude_unset=True).items() if value != ""}
    named = ", ".join(changes)
    if wanted.url:
        changes["service"] = targets.service_of(wanted.url)
    with cloud.database.write() as connection:
        before = find_target(connection, target_id, caller.at)
        targets.save_target(connection, target_id, changes)
        audit(connection, caller, "changed", f"notification target {before.name}", f"({named})")
        return find_target(connection, target_id, caller.at)


@router.delete("/{target_id}", status_code=HTTPStatus.NO_CONTENT)
def remove_target(cloud: TheCloud, caller: Admin, target_id: Id) -> None:
    with cloud.database.write() as connection:
        name = find_target(connection, target_id, caller.at).name
        targets.delete_target(connection, target_id)
        audit(connection, caller, "removed", f"notification target {name}")


@router.post("/{target_id}/test")
def try_target(cloud: TheCloud, caller: Admin, target_id: Id) -> TargetStatus:
    """Send a message now. If it gets through, whatever is waiting for this target follows at once."""
    with cloud.database.write() as connection:
        name, url = find_target(connection, target_id, caller.at).name, targets.url_of(connection, target_id)
        audit(connection, caller, "tested", f"notification target {name}")
    error = targets.send(url, messages.trial(cloud.urls[0]))
    with cloud.database.write() as connection:
        targets.record_attempt(connection, target_id, error, cloud.now())
        target = find_target(connection, target_id, cloud.now())
    cloud.live.publish("targets", None, {})
    if error:
        raise UnreachableError(f"the test message to {name} was not sent: {error}")
    return target
