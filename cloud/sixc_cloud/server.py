"""The cloud's life: open the store, serve, run the jobs, and stop."""

import logging
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sixc_cloud.app import FEATURES, build_app
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.jobs.rounds import check_clock, watch_clock, watch_disk
from sixc_core.protocol.wire import MAX_MESSAGE_BYTES
from sixc_core.runtime.addresses import Address, check_url, is_loopback
from sixc_core.runtime.folders import claimed
from sixc_core.runtime.http_server import serve_http
from sixc_core.runtime.watchdog import FEED_EVERY_S, Watchdog
from sixc_core.runtime.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CloudOptions:
    folder: Path
    listen: Address
    public_url: str | None = None
    database_url: str | None = None
    certificate: tuple[Path, Path] | None = None
    """A public certificate and its key, instead of one from the fleet's CA."""

    @property
    def uses_tls(self) -> bool:
        return bool(self.certificate) or not is_loopback(self.listen.host)


def run_cloud(options: CloudOptions) -> None:
    workers, watchdog = Workers(), Watchdog()
    workers.stop_on_signals()
    with claimed(options.folder), ExitStack() as cleanup:
        listener = options.listen.listen("--listen")
        urls = _urls(options, listener.getsockname()[1])
        cloud = Cloud(FEATURES, options.folder, urls, options.database_url)
        cleanup.callback(cloud.database.close)
        start_cloud(cloud, listener, _certificate(options, cloud), workers, cleanup)
        watchdog.ready()
        log.info(
            "the cloud is at %s; its admin token is in %s", cloud.urls[0], options.folder / "admin-token"
        )
        while not workers.stopping.wait(FEED_EVERY_S):
            watchdog.feed()
    workers.raise_failure()
    watchdog.stand_down()


def start_cloud(
    cloud: Cloud, listener: socket.socket, tls: tuple[Path, Path] | None, workers: Workers, cleanup: ExitStack
) -> None:
    """`cleanup` stops it all."""
    workers.on_stop(cloud.live.close)
    if cloud.database.is_shared:
        from sixc_cloud.platform.cluster import Cluster

        Cluster(cloud, workers)
    cloud.disk.check()
    check_clock(cloud)
    app = build_app(cloud)
    cleanup.callback(workers.start("ingest", app.state.writer.run).join)
    cleanup.callback(app.state.writer.stop)
    jobs = {name: job for feature in cloud.features for name, job in feature.jobs.items()}
    for name, job in (jobs | {"clock": watch_clock, "disk": watch_disk}).items():
        cleanup.callback(workers.start(name, partial(job, cloud, workers)).join)
    cleanup.callback(workers.stop)
    # Hellos are the keep-alive.
    links: dict[str, Any] = {"ws_max_size": MAX_MESSAGE_BYTES, "ws_ping_interval": None}
    cleanup.callback(serve_http(app, listener, tls, workers, lifespan="off", **links).join)
    cleanup.callback(workers.stop)


def _urls(options: CloudOptions, port: int) -> tuple[str, ...]:
    if options.public_url:
        return (check_url(options.public_url),)
    scheme = "https" if options.uses_tls else "http"
    return tuple(f"{scheme}://{Address(host, port)}" for host in options.listen.reachable_as())


def _certificate(options: CloudOptions, cloud: Cloud) -> tuple[Path, Path] | None:
    if options.certificate or not options.uses_tls:
        return options.certificate
    name = socket.gethostname()
    public = [urlsplit(url).hostname or "" for url in cloud.urls]
    return cloud.authority.certify_cloud(
        [*public, *options.listen.reachable_as(), name, f"{name}.local", "localhost"]
    )
