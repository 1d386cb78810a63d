"""Puts together what gateway.toml asks for. What a site does not use is never imported."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sixc_core.data import config
from sixc_core.data.durations import SECOND
from sixc_core.forwarding.link import Dialer, Listener, Unconcerned
from sixc_core.runtime.workers import Workers
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers.access import Access, Grant
from sixc_gateway.dispatcher import Dispatcher
from sixc_gateway.forwarding.forwarder import GatewayForwarder
from sixc_gateway.inference.drift import DriftReporter
from sixc_gateway.rules.cross_device import CrossDeviceRules, compile_rule
from sixc_gateway.settings import GatewaySettings, PublishSettings, SourceSettings

if TYPE_CHECKING:
    from sixc_gateway.sources.places import Places
    from sixc_gateway.sources.subscriber import Burst

# A broker that starts together with the gateway is up within this.
_STARTING_NS = 10 * SECOND
_SOURCES_NOTE = "source names"


def load_settings(file: Path) -> GatewaySettings:
    """With the checks that need more than the settings' types, so that they come before a token is spent."""
    settings, place = config.load(file, GatewaySettings), config.Place(file)
    for name, source in settings.sources.items():
        from sixc_gateway.sources.formats import format_for

        with (place / "sources" / name).blamed():
            format_for(source)
    for name, rule in settings.rules.items():
        compile_rule(name, rule, {}, file)
    for name, model in settings.models.items():
        from sixc_models import Model

        with (place / "models" / name).blamed():
            Model.load(model.file)
    return settings


class Services:
    def __init__(
        self, settings: GatewaySettings, forwarder: GatewayForwarder, access: Access, site: str
    ) -> None:
        """`site` is the gateway's key."""
        self.dispatcher = dispatcher = Dispatcher(forwarder)
        self._settings = settings
        self._forwarder = forwarder
        self._access = access
        self._links: dict[str, tuple[Dialer, Listener]] = {}
        self._filters: dict[str, tuple[str, ...]] = {}
        self._places: list[Places] = []
        self._model_closers: list[Callable[[], object]] = []
        self._patient_until = forwarder.clock.ticks() + _STARTING_NS
        for name, source in settings.sources.items():
            self._add_source(name, source, site)
        self._report_removed_sources(site)
        drift = DriftReporter(settings.models, forwarder.outbox, dispatcher.writer)
        for name, model in settings.models.items():
            from sixc_gateway.inference.models import SiteModel

            dispatcher.add_consumer(consumer := SiteModel(name, model, forwarder, dispatcher.writer, drift))
            self._model_closers.append(consumer.close)
        # Even with no rules, since it resolves the alerts of those that have been removed.
        rules = CrossDeviceRules(settings.rules, forwarder, dispatcher.latest, dispatcher.writer)
        if settings.rules:
            dispatcher.add_consumer(rules)
        if settings.publish:
            self._add_publisher(settings.publish)
        if self._links:
            dispatcher.tasks.append(self._show_links)
        self._admit_clients()

    def start(self, workers: Workers, cleanup: ExitStack) -> None:
        """`cleanup` must come to this while the forwarder still runs."""
        cleanup.callback(self._forwarder.post, self.dispatcher.writer.close)
        for close in self._model_closers:
            cleanup.callback(close)
        for name, (link, listener) in self._links.items():
            cleanup.callback(link.close)
            workers.start(name, partial(link.run, listener))

    def _add_source(self, name: str, settings: SourceSettings, site: str) -> None:
        from sixc_gateway.sources.collector import Collector
        from sixc_gateway.sources.formats import format_for
        from sixc_gateway.sources.subscriber import Subscriber

        forwarder, reader = self._forwarder, format_for(settings)
        collector = Collector(name, settings, reader, forwarder, self.dispatcher.writer, site)
        self._places.append(collector.places)
        collector.places.at_site = self._places
        collector.places.has_alerts = lambda key: bool(self.dispatcher.latest[key].firing)
        if publish := self._settings.publish:
            collector.ignored += (f"{publish.prefix}/", f"{publish.discovery_prefix}/device/")
        account = self._access.account(f"source.{name}", settings, [(each, 1) for each in reader.filters])

        def deliver(burst: "Burst") -> None:
            forwarder.post(partial(collector.take, burst))

        mqtt5 = settings.protocol == "5" and not account.is_own
        link = Subscriber(
            f"the broker of source {name}", account, forwarder.clock.ticks, deliver, mqtt5=mqtt5
        )
        self._links[f"source {name}"], self._filters[name] = (link, Unconcerned()), reader.filters
        self.dispatcher.tasks.append(collector.tick)
        forwarder.reports.sources[name] = collector.report

    def _report_removed_sources(self, site: str) -> None:
        outbox, now = self._forwarder.outbox, self._settings.sources.keys()
        ever = outbox.recall(_SOURCES_NOTE, set[str], set())
        if now - ever:
            outbox.note(_SOURCES_NOTE, sorted(now | ever))
        for name in ever - now:
            from sixc_gateway.sources.places import report_removed

            report_removed(name, self._forwarder, self.dispatcher.writer.run, site)

    def _add_publisher(self, settings: PublishSettings) -> None:
        from sixc_gateway.publishing.publisher import Publisher

        publisher = Publisher(settings, self._access, self._forwarder, self.dispatcher.latest)
        self._links["publishing"] = publisher.link, publisher
        self.dispatcher.on_news = publisher.publish

    def _admit_clients(self) -> None:
        publish = self._settings.publish
        for name, client in self._settings.clients.items():
            # A source's wildcards may cover the topics that switch outputs. Those must be granted by name.
            deny = (f"{publish.prefix}/#",) if publish and not (client.topics or client.read) else ()
            use = (*self._filters.get(client.source or "", ()), *client.topics)
            self._access.grants[name] = Grant(verifier(client.password), use, client.read, deny)

    def _show_links(self, now: int) -> None:
        if now >= self._patient_until:
            for name, (link, _) in self._links.items():
                self._forwarder.show_fault(name, link.problem and f"no link to its broker: {link.problem}")
