"""The model registry."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from sixc_cloud.features.registry.factsheet import factsheet
from sixc_cloud.features.registry.pieces import stream_pieces
from sixc_cloud.features.registry.summary import metadata_of
from sixc_cloud.features.registry.versions import (
    VersionStatus,
    find_version,
    list_versions,
    register,
    with_places,
)
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Admin, Limit, Offset, TheCloud, Viewer
from sixc_cloud.platform.web.middleware import allow_body
from sixc_core.data.names import check_part_name
from sixc_core.errors import DataError, NewerFormatError
from sixc_core.protocol.deployment import MAX_DEPLOYED_BYTES

router = APIRouter(prefix="/api/models", tags=["models"])

# No script, no request to anywhere, and an origin of its own, which has no session.
_SANDBOX = {
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
}


@router.get("")
def models(cloud: TheCloud, _: Viewer, limit: Limit = 100, offset: Offset = 0) -> list[VersionStatus]:
    """Newest first."""
    with cloud.database.read() as connection:
        return with_places(connection, list_versions(connection, limit=limit, offset=offset))


async def _file(request: Request, _: Admin) -> bytes:
    allow_body(request, MAX_DEPLOYED_BYTES)
    return await request.body()


@router.post("", status_code=HTTPStatus.CREATED)
def upload_model(
    cloud: TheCloud, caller: Admin, content: Annotated[bytes, Depends(_file)], name: str = "model"
) -> VersionStatus:
    """The body is the `.tflite` file, of up to 32 MiB. One that is there already keeps its record."""
    check_part_name(name)
    try:
        metadata_of(content)  # before the lock that ingest needs
    except (DataError, NewerFormatError) as error:
        raise DataError(f"cannot use this model: {error}") from None
    with cloud.database.write() as connection:
        digest = register(connection, content, name=name, author=caller.name, now=caller.at)
        version = find_version(connection, digest)
        audit(connection, caller, "uploaded", f"model {version.id}", f"as {name}")
        status = with_places(connection, [version])[0]
    cloud.live.publish("rollout", None, {})
    return status


@router.get("/{model_id}")
def model(cloud: TheCloud, _: Viewer, model_id: str) -> VersionStatus:
    """Any beginning of the digest serves as an id, from four digits on."""
    with cloud.database.read() as connection:
        return with_places(connection, [find_version(connection, model_id)])[0]


@router.get("/{model_id}/file", response_class=StreamingResponse)
def download_model(cloud: TheCloud, _: Viewer, model_id: str) -> StreamingResponse:
    with cloud.database.read() as connection:
        version = find_version(connection, model_id)
    headers = {
        "Content-Disposition": f'attachment; filename="{version.name}-{version.id}.tflite"',
        "Content-Length": str(version.size_bytes),
    }
    pieces = stream_pieces(cloud.database, version.digest, "file")
    return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")


@router.get("/{model_id}/report", response_class=HTMLResponse)
def model_report(cloud: TheCloud, _: Viewer, model_id: str) -> Response:
    """The training's report or, for an uploaded file, what its metadata says."""
    with cloud.database.read() as connection:
        version = find_version(connection, model_id)
    if not version.has_report:
        return HTMLResponse(factsheet(version), headers=_SANDBOX)
    pieces = stream_pieces(cloud.database, version.digest, "report")
    return StreamingResponse(pieces, headers=_SANDBOX, media_type="text/html")
