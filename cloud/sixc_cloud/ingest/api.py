"""The routes that gateways and devices use. They are part of the protocol, not of the public API."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Header, Request, Response, WebSocket
from fastapi.responses import PlainTextResponse

from sixc_cloud.ingest.uplink import Uplink
from sixc_cloud.machines.enrolment import admit
from sixc_cloud.machines.records import Machine, authenticate_gateway
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.web.dependencies import TheCloud
from sixc_core.errors import RefusedError
from sixc_core.trust.identity import Admission, JoinRequest, read_join_request

router = APIRouter(include_in_schema=False)


async def _join_request(request: Request) -> JoinRequest:
    return await read_join_request(request.stream())


Joiner = Annotated[JoinRequest, Depends(_join_request)]


@router.get("/ca.pem", response_class=PlainTextResponse)
async def certificate_authority(cloud: TheCloud) -> str:
    return cloud.authority.pem


@router.post("/join/gateway")
def join_gateway(cloud: TheCloud, request: Joiner) -> Response:
    with cloud.transaction() as context:
        gateway = admit(context, request, None)
        certificate = cloud.authority.certify_gateway(gateway.key, request.public_key)
    cloud.uplinks.refresh(gateway.id)  # ends the link of the machine that this one replaces
    return _reply(Admission(gateway.key, gateway.name, certificate))


@router.post("/join/device")
def join_device(cloud: TheCloud, request: Joiner, authorization: Annotated[str, Header()] = "") -> Response:
    if not (gateway := _gateway(cloud, authorization)):
        raise RefusedError("the cloud does not accept this gateway, which may have been revoked")
    with cloud.transaction() as context:
        device = admit(context, request, gateway.id)
    for site in {gateway.id, device.gateway_id}:
        cloud.uplinks.refresh(site)
    return _reply(Admission(device.key, device.name))


@router.websocket("/uplink")
async def uplink(socket: WebSocket, cloud: TheCloud, authorization: Annotated[str, Header()] = "") -> None:
    if gateway := await asyncio.to_thread(_gateway, cloud, authorization):
        await socket.accept()
        state = socket.app.state
        await Uplink(cloud, state.writer, state.guard(cloud, gateway), socket, gateway).serve()
    else:
        await socket.close()


def _gateway(cloud: Cloud, authorization: str) -> Machine | None:
    with cloud.database.read() as connection:
        return authenticate_gateway(connection, authorization)


def _reply(admission: Admission) -> Response:
    return Response(msgspec.json.encode(admission), media_type="application/json")
