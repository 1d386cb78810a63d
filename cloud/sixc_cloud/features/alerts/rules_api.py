"""Rules made in the browser."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, BeforeValidator, Field

from sixc_cloud.features.alerts.preview import Preview, preview
from sixc_cloud.features.alerts.rule_problems import RuleProblem, list_problems
from sixc_cloud.features.alerts.rules import RuleDefinition, delete_rule, find_rule, list_rules, save_rule
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Admin, Operator, TheCloud, Viewer, Within
from sixc_core.data.durations import DAY, Duration
from sixc_core.data.events import Severity
from sixc_core.data.instants import EARLIEST

router = APIRouter(prefix="/api/rules", tags=["alerts"])

_WEEK_NS = 7 * DAY

Seconds = Annotated[
    float,
    BeforeValidator(lambda written: float(Duration.parse(written or 0)), json_schema_input_type=float | str),
    Field(description="Seconds, or a duration such as `5m`."),
]


class Terms(BaseModel, extra="forbid", str_strip_whitespace=True):
    device: str = Field("", max_length=64)
    tag: str = Field("", max_length=64, description="Instead of `device`: each device that has this tag.")
    when: str = Field("", max_length=500)
    for_s: Seconds = 0
    clear: str = Field("", max_length=500, description="What must hold too, once `when` no longer does.")
    clear_for_s: Seconds = 0
    severity: Severity = "warning"
    advice: str = Field("", max_length=1000)
    enabled: bool = True


class NewRule(Terms):
    name: str = Field("", max_length=200)


@router.get("")
def rules(cloud: TheCloud, _: Viewer) -> list[RuleDefinition]:
    with cloud.database.read() as connection:
        return list_rules(connection)


@router.get("/problems")
def rule_problems(cloud: TheCloud, _: Viewer) -> list[RuleProblem]:
    """Why rules cannot run, also those in a gateway.toml."""
    with cloud.database.read() as connection:
        return list_problems(connection)


@router.post("", status_code=HTTPStatus.CREATED)
def add_rule(cloud: TheCloud, caller: Admin, new: NewRule) -> RuleDefinition:
    rule = RuleDefinition(**new.model_dump())
    with cloud.database.write() as connection:
        save_rule(connection, rule, new=True)
        audit(connection, caller, "added", f"rule {rule.name}", f"when {rule.when}")
    cloud.uplinks.refresh()
    return rule


@router.post("/preview")
def preview_rule(cloud: TheCloud, _: Operator, draft: NewRule, within: Within) -> Preview:
    """How often it would have fired; in the last week, unless a range is given. Nothing is saved."""
    end = min(within.end, cloud.now())
    start = end - _WEEK_NS if within.start == EARLIEST else within.start
    with cloud.database.read() as connection:
        return preview(connection, RuleDefinition(**draft.model_dump()), start, end)


@router.patch("/{name}")
def change_rule(cloud: TheCloud, caller: Admin, name: str, terms: Terms) -> RuleDefinition:
    """What is left out stays as it is."""
    changes = terms.model_dump(exclude_unset=True)
    if changes.keys() & {"device", "tag"}:
        changes = {"device": "", "tag": ""} | changes
    with cloud.database.write() as connection:
        rule = RuleDefinition(**vars(find_rule(connection, name)) | changes)
        save_rule(connection, rule, new=False)
        audit(
            connection, caller, "changed" if rule.enabled else "paused", f"rule {name}", f"when {rule.when}"
        )
    cloud.uplinks.refresh()
    return rule


@router.delete("/{name}", status_code=HTTPStatus.NO_CONTENT)
def remove_rule(cloud: TheCloud, caller: Admin, name: str) -> None:
    """Its gateways resolve the alerts that it has firing."""
    with cloud.database.write() as connection:
        delete_rule(connection, name)
        audit(connection, caller, "removed", f"rule {name}")
    cloud.uplinks.refresh()
