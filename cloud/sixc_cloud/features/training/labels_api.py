"""Labels on spans of a device's history."""

from dataclasses import replace
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, Field

from sixc_cloud.features.training.labels import (
    NORMAL,
    Label,
    delete_label,
    find_label,
    list_labels,
    save_label,
)
from sixc_cloud.machines.records import find
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Id, Moment, Operator, TheCloud, Viewer, Within
from sixc_core.data.instants import iso, parse_instant
from sixc_core.data.names import MAX_NAME_LENGTH

router = APIRouter(prefix="/api/devices/{name}/labels", tags=["learning"])


def _class_name(written: str) -> str:
    """`Worn  bearing` and `worn bearing` must not become two classes."""
    name = " ".join(written.lower().split())
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise ValueError(f"write `{NORMAL}`, or a class's name of up to {MAX_NAME_LENGTH} characters")
    return name


_Class = Annotated[str, AfterValidator(_class_name), Field(description="`normal`, or the name of a class.")]
_Fault = Annotated[bool | None, Field(description="By default, every class but `normal` is a fault.")]


class NewLabel(BaseModel, extra="forbid"):
    start: Moment
    end: Moment
    label: _Class
    fault: _Fault = None


class LabelChange(BaseModel, extra="forbid"):
    start: Moment = ""
    end: Moment = ""
    label: _Class | None = None
    fault: _Fault = None

    def applied(self, label: Label, now: int) -> Label:
        name = self.label or label.label
        usual = name != NORMAL and (label.fault or label.label == NORMAL)
        return replace(
            label,
            start=parse_instant(self.start, now) if self.start else label.start,
            end=parse_instant(self.end, now) if self.end else label.end,
            label=name,
            fault=usual if self.fault is None else self.fault,
        )


@router.get("")
def labels(cloud: TheCloud, _: Viewer, name: str, within: Within) -> list[Label]:
    """Those that reach into the range, the earliest first."""
    with cloud.database.read() as connection:
        return list_labels(connection, find(connection, "device", name).id, *within)


@router.post("", status_code=HTTPStatus.CREATED)
def add_label(cloud: TheCloud, caller: Operator, name: str, new: NewLabel) -> Label:
    """Older labels in its span are shortened, split or removed."""
    start, end = parse_instant(new.start, caller.at), parse_instant(new.end, caller.at)
    fault = new.label != NORMAL if new.fault is None else new.fault
    with cloud.database.write() as connection:
        device_id = find(connection, "device", name).id
        label = save_label(
            connection, device_id, Label(0, start, end, new.label, fault, caller.name, caller.at)
        )
        audit(connection, caller, "labelled", f"device {name}", _told(label))
    cloud.live.publish("label", name, {"device": name})
    return label


@router.patch("/{label_id}")
def change_label(cloud: TheCloud, caller: Operator, name: str, label_id: Id, change: LabelChange) -> Label:
    """It then counts as the newest."""
    with cloud.database.write() as connection:
        device_id = find(connection, "device", name).id
        changed = change.applied(find_label(connection, device_id, label_id), caller.at)
        label = save_label(connection, device_id, replace(changed, author=caller.name, created=caller.at))
        audit(connection, caller, "relabelled", f"device {name}", _told(label))
    cloud.live.publish("label", name, {"device": name})
    return label


@router.delete("/{label_id}", status_code=HTTPStatus.NO_CONTENT)
def remove_label(cloud: TheCloud, caller: Operator, name: str, label_id: Id) -> None:
    with cloud.database.write() as connection:
        label = find_label(connection, find(connection, "device", name).id, label_id)
        delete_label(connection, label)
        audit(connection, caller, "unlabelled", f"device {name}", _told(label))
    cloud.live.publish("label", name, {"device": name})


def _told(label: Label) -> str:
    return f"as {label.label} from {iso(label.start)} to {iso(label.end)}"
