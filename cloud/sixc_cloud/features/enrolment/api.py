"""Making join tokens."""

import time
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter
from pydantic import BaseModel, Field

from sixc_cloud.features.config.pushes.launch import retag
from sixc_cloud.features.enrolment.lifecycle_api import Tags
from sixc_cloud.machines.enrolment import entrance_urls, invite
from sixc_cloud.machines.presence import announce_machines
from sixc_cloud.machines.records import Kind, Machine, find, health_of
from sixc_cloud.machines.tags import tags_of
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.times import Instant
from sixc_cloud.platform.web.dependencies import Admin, TheCloud
from sixc_core.data.durations import SECOND
from sixc_core.data.sizes import spell_bytes
from sixc_core.releases.source import install_commands
from sixc_core.runtime.addresses import is_loopback
from sixc_core.trust.tokens import JoinToken

router = APIRouter(prefix="/api", tags=["enrolment"])

_GATEWAY_START_S = 10


class NewGateway(BaseModel):
    name: str
    tags: Tags = []
    valid_s: Annotated[float, Field(gt=0, le=30 * 86_400)] = 86_400


class NewDevice(NewGateway):
    gateway: str


@dataclass
class Invitation:
    token: str
    expires: Instant
    commands: str
    """What to paste on the Pi."""
    note: str
    """What to know or do first; often empty."""


@router.post("/gateways")
def enroll_gateway(cloud: TheCloud, caller: Admin, new: NewGateway) -> Invitation:
    """Make a gateway's join token. For a name that exists, the machine that uses it replaces that gateway."""
    return _enroll(cloud, caller, new, None)


@router.post("/devices")
def enroll_device(cloud: TheCloud, caller: Admin, new: NewDevice) -> Invitation:
    """Make a device's join token. For a name that exists, the Pi that uses it takes over that history."""
    return _enroll(cloud, caller, new, _started_gateway(cloud, new.gateway))


def _enroll(cloud: Cloud, caller: Caller, new: NewGateway, gateway: Machine | None) -> Invitation:
    kind: Kind = "device" if gateway else "gateway"
    urls, site = (entrance_urls(gateway), gateway.key) if gateway else (cloud.urls, "")
    expires = caller.at + round(new.valid_s * SECOND)
    with cloud.transaction() as context:
        connection, secret = context.connection, invite(context, kind, new.name, gateway, expires)
        machine = find(connection, kind, new.name)
        retag(connection, machine, [*tags_of(connection, machine.id), *new.tags], caller.at)
        where = f"at {gateway.name}" if gateway else ""
        audit(connection, caller, "made a join token for", f"{kind} {new.name}", where)
    announce_machines(cloud, [machine])
    token = JoinToken(kind, urls, cloud.authority.fingerprint, secret, site).text()
    steps = install_commands(kind, token)
    notes = (_takeover(machine), _out_of_reach(urls, gateway), steps.note)
    return Invitation(token, expires, "\n".join(steps.commands), " ".join(filter(None, notes)))


def _out_of_reach(urls: tuple[str, ...], gateway: Machine | None) -> str:
    """As in the demo, and by default in `sixc solo`."""
    if not all(is_loopback(urlsplit(url).hostname or "") for url in urls):
        return ""
    server, remedy = (
        (f"Gateway {gateway.name}", "--mqtt 0.0.0.0:8883 --http 0.0.0.0:8444")
        if gateway
        else ("This cloud", "--listen 0.0.0.0:8443, or --public-url behind a proxy")
    )
    return f"{server} listens on loopback, so no other machine can join. For that, give it {remedy}."


def _takeover(machine: Machine) -> str:
    if not machine.verifier:
        return ""
    note = f"{machine.name} exists: the machine that uses this token takes its place and its history."
    if queued := health_of(machine).queue.size_bytes:
        note += f" The present one had {spell_bytes(queued)} queued, which only its data folder can deliver."
    return note


def _started_gateway(cloud: Cloud, name: str) -> Machine:
    """A script enrols a device right after it has started the gateway, so give that one a moment."""
    deadline = time.monotonic() + _GATEWAY_START_S
    while True:
        with cloud.database.read() as connection:
            gateway = find(connection, "gateway", name)
        if gateway.entrance or time.monotonic() > deadline:
            return gateway
        time.sleep(0.05)
