"""What a version from the registry makes of a device's stored readings."""

from contextlib import ExitStack, closing
from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from msgspec.structs import replace
from starlette.types import Receive, Scope, Send

from sixc_cloud.features.backtest.messages import BacktestChart, BacktestRequest
from sixc_cloud.features.backtest.runner import Backtest
from sixc_cloud.features.registry.versions import find_version
from sixc_cloud.features.rollouts.placements import deployed
from sixc_cloud.machines.records import find
from sixc_cloud.platform.jobs.children import url_for_child
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer, Within
from sixc_core.errors import ConfigError

router = APIRouter(prefix="/api/models/{model_id}/backtest", tags=["models"])


class _Download(StreamingResponse):
    """It ends the child as soon as the reader has gone."""

    def __init__(self, run: Backtest) -> None:
        with ExitStack() as on_failure:
            on_failure.callback(run.close)
            blocks = run.blocks()
            first = next(blocks)  # an error up to here still gets its status and message
            on_failure.pop_all()
        headers = {"Content-Disposition": 'attachment; filename="backtest.csv"'}
        super().__init__(chain([first], blocks), headers=headers, media_type="text/csv")
        self._run = run

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await run_in_threadpool(self._run.close)


def _job(
    cloud: TheCloud,
    _: Viewer,
    model_id: str,
    within: Within,
    device: Annotated[str, Query(description="Left out, the one whose readings it learned from.")] = "",
    inputs: Annotated[
        list[str] | None,
        Query(alias="input", description="`INPUT=CHANNEL`, for one that is not matched by name."),
    ] = None,
) -> BacktestRequest:
    mapped = {
        name.strip(): channel.strip() for name, _, channel in (each.partition("=") for each in inputs or [])
    }
    if not all(mapped.values()):
        raise ConfigError(
            "write an input like current=pump.amps: the model's input, then the device's channel"
        )
    with cloud.database.read() as connection:
        version = find_version(connection, model_id)
        if not (device or version.device):
            raise ConfigError(f"model {version.id} was uploaded, so name the device whose readings to use")
        machine = find(connection, "device", device or version.device)
        running = deployed(connection, machine.id).values()
        url = url_for_child(connection)
    usual = next((each.channels for each in running if each.digest == version.digest), version.channels)
    return BacktestRequest(url, version.digest, machine.id, mapped, usual, *within)


Requested = Annotated[BacktestRequest, Depends(_job)]


@router.get("", response_class=StreamingResponse)
def backtest(job: Requested, detail: bool = False) -> StreamingResponse:
    """CSV with a decision for each row, as `sixc model predict` writes it."""
    return _Download(Backtest(replace(job, detail=detail)))


@router.get("/series", response_model=BacktestChart)
def backtest_series(job: Requested, points: Annotated[int, Query(ge=1, le=10_000)] = 1000) -> Response:
    """The model's outputs in at most `points` points, and when it would have alarmed."""
    with closing(Backtest(replace(job, points=points))) as run:
        return Response(b"".join(run.blocks()), media_type="application/json")
