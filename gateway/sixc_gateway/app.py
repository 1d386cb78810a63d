"""The gateway's life: join, start the broker and the two links, and stop with everything on disk."""

import gc
import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sixc_core.blobs.store import BlobStore
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol import discovery
from sixc_core.protocol.wire import Entrance
from sixc_core.releases.upgrader import Upgrader
from sixc_core.runtime.addresses import Address
from sixc_core.runtime.clock import SystemTime
from sixc_core.runtime.folders import claimed
from sixc_core.runtime.http_server import serve_http
from sixc_core.runtime.watchdog import FEED_EVERY_S, Watchdog
from sixc_core.runtime.workers import Workers
from sixc_core.trust.tokens import JoinToken
from sixc_gateway.brokers import Broker
from sixc_gateway.brokers.access import Access
from sixc_gateway.brokers.mosquitto import Mosquitto
from sixc_gateway.brokers.site_link import SiteLink, SiteListener
from sixc_gateway.credentials import Credentials, obtain
from sixc_gateway.faults import Faults
from sixc_gateway.forwarding.forwarder import GatewayForwarder
from sixc_gateway.forwarding.uplink import Uplink
from sixc_gateway.http.enrolment import MAX_CONNECTIONS, build_app
from sixc_gateway.http.routes import TOKEN_FILE, LocalPages, local_token
from sixc_gateway.http.snapshot import request_snapshot
from sixc_gateway.services import Services
from sixc_gateway.settings import GatewaySettings

log = logging.getLogger(__name__)

# At the usual 700, each burst of messages would set off a search for cycles.
_OBJECTS_PER_COLLECTION = 5000


def run_gateway(
    settings: GatewaySettings, folder: Path, join: str | None, mqtt: Address, https: Address
) -> None:
    token = JoinToken.parse(join, "gateway") if join else None
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    workers = Workers()
    workers.stop_on_signals()
    with claimed(folder):
        Gateway(settings, folder, mqtt, https, workers).run(token)


class Gateway:
    def __init__(
        self, settings: GatewaySettings, folder: Path, mqtt: Address, https: Address, workers: Workers
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._workers = workers
        # Ports first: a token must not be spent by a gateway that then cannot start.
        self._mqtt_listener = mqtt.listen("--mqtt")
        self._https_listener = https.listen("--http")
        self._plain = Address.parse(settings.plain_mqtt) if settings.plain_mqtt else None
        if self._plain:
            self._plain.listen("`plain_mqtt`").close()
        self._mqtt = Address(mqtt.host, self._mqtt_listener.getsockname()[1])
        hosts = [settings.hostname] if settings.hostname else https.reachable_as()
        self._entrance = Entrance(tuple(hosts), self._mqtt.port, self._https_listener.getsockname()[1])

    def run(self, token: JoinToken | None) -> None:
        watchdog = Watchdog()
        with watchdog.excused():
            if not (credentials := obtain(self._folder, token, self._workers.stopping)):
                return
        with ExitStack() as cleanup:
            outbox = Outbox(self._folder / "outbox.sqlite", self._settings.outbox_limit, SystemTime())
            cleanup.callback(outbox.close)
            forwarder, upgrader = self._start(credentials, outbox, cleanup)
            watchdog.ready()
            log.info("devices reach this gateway at %s", Address(self._entrance.hosts[0], self._mqtt.port))
            page = Address(self._entrance.hosts[0], self._entrance.https_port)
            log.info("its own page is at https://%s, with the token in %s", page, self._folder / TOKEN_FILE)
            while not self._workers.stopping.wait(FEED_EVERY_S):
                forwarder.post(watchdog.feed)  # by way of the forwarder, which proves that it is not stuck
        self._workers.raise_failure()
        upgrader.stand_down()
        watchdog.stand_down()

    def _start(
        self, credentials: Credentials, outbox: Outbox, cleanup: ExitStack
    ) -> tuple[GatewayForwarder, Upgrader]:
        identity, start = credentials.identity, self._workers.start
        access, faults = Access(self._mqtt, identity), Faults()
        broker = self._open_broker(credentials, access, faults)
        uplink, site, blobs = Uplink(identity), SiteLink(access, broker), BlobStore(self._folder / "models")
        forwarder = GatewayForwarder(
            outbox, uplink, site, self._entrance, self._settings, blobs, uplink.meter, faults
        )
        upgrader = Upgrader(
            self._workers, forwarder, lambda: {"broker": site.problem} if site.problem else {}
        )
        forwarder.dispatcher.add_task(lambda _now: upgrader.want(forwarder.wanted_release))
        services = Services(self._settings, forwarder, faults, access, identity.admission.key)
        site.admit(forwarder.desired.verifiers)  # now that the services have their grants
        for close in (broker.close, uplink.close, site.close, start("forwarder", forwarder.run).join):
            cleanup.callback(close)
        cleanup.callback(forwarder.stop)
        services.start(self._workers, cleanup)
        start("site", partial(site.run, SiteListener(forwarder.from_device)))
        start("uplink", partial(uplink.run, forwarder))
        start("upgrade", upgrader.run)
        start("discovery", partial(self._answer_discovery, identity.admission.key))
        snapshot = partial(request_snapshot, forwarder)
        pages = LocalPages(identity.admission.name, local_token(self._folder), outbox.clock.utc, snapshot)
        app = build_app(identity.ca, self._mqtt.port, uplink.cloud, site, pages.routes())
        tls = credentials.certificate_file, credentials.key_file
        serve_http(app, self._https_listener, tls, self._workers, MAX_CONNECTIONS, ws="none", lifespan="off")
        return forwarder, upgrader

    def _open_broker(self, credentials: Credentials, access: Access, faults: Faults) -> Broker:
        if self._settings.broker == "mosquitto":
            self._mqtt_listener.close()
            show = partial(faults.show, "broker")
            return Mosquitto(
                self._mqtt, credentials, self._folder, self._workers, show, access.grants, self._plain
            )
        from sixc_gateway.brokers.embedded import EmbeddedBroker

        return EmbeddedBroker(self._mqtt_listener, credentials.server_context(), self._workers)

    def _answer_discovery(self, key: str) -> None:
        try:
            discovery.answer(key, self._entrance)
        except OSError as error:
            log.info("devices cannot search for this gateway if it moves: %s", error.strerror)
