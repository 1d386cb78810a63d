"""The gateway's HTTPS port, where devices join. The cloud decides; the gateway only passes it on."""

from collections.abc import Sequence
from http import HTTPStatus

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from sixc_core.errors import RefusedError, UnreachableError
from sixc_core.runtime.throttle import Throttle
from sixc_core.trust.https import Peer
from sixc_core.trust.identity import Admission, JoinRequest, read_join_request
from sixc_gateway.brokers.site_link import SiteLink

MAX_CONNECTIONS = 256


def build_app(ca: str, mqtt_port: int, cloud: Peer, site: SiteLink, more: Sequence[Route]) -> Starlette:
    # Anyone on the site's network can try, and each try costs bytes on the metered link.
    attempts = Throttle(burst=100, every_s=5)

    def admit(request: JoinRequest) -> Admission:
        admission = msgspec.json.decode(cloud.call("POST", "/join/device", request), type=Admission)
        admission.mqtt_port = mqtt_port
        site.await_admission(admission.key, request.verifier)
        return admission

    async def join(request: Request) -> Response:
        try:
            wish = await read_join_request(request.stream())
            if not attempts.allows():
                return _problem(HTTPStatus.TOO_MANY_REQUESTS, "too many attempts to join")
            admission = await run_in_threadpool(admit, wish)
        except RefusedError as error:
            return _problem(HTTPStatus.FORBIDDEN, str(error))
        except UnreachableError:
            return _problem(
                HTTPStatus.SERVICE_UNAVAILABLE, "the gateway cannot reach the cloud to check the token"
            )
        return Response(msgspec.json.encode(admission), media_type="application/json")

    return Starlette(
        routes=[
            Route("/ca.pem", lambda _: PlainTextResponse(ca)),
            Route("/healthz", lambda _: PlainTextResponse("ok")),
            Route("/join/device", join, methods=["POST"]),
            *more,
        ]
    )


def _problem(status: HTTPStatus, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
