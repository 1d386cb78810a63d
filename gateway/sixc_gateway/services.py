"""Puts together what gateway.toml asks for, and gives each part what it needs of the forwarder."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sixc_core.data import config
from sixc_core.data.durations import SECOND
from sixc_core.forwarding.link import Link, Listener, Unconcerned
from sixc_core.runtime.workers import Workers
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers.access import Access, Grant
from sixc_gateway.faults import Faults
from sixc_gateway.forwarding.forwarder import GatewayForwarder
from sixc_gateway.inference.drift import DriftReporter
from sixc_gateway.publishing.publisher import Publisher
from sixc_gateway.rules.cross_device import CrossDeviceRules, compile_rule
from sixc_gateway.settings import GatewaySettings, PublishSettings, SourceSettings
from sixc_gateway.sources.collector import Collector
from sixc_gateway.sources.formats import format_for
from sixc_gateway.sources.places import SourceContext, report_removed
from sixc_gateway.sources.subscriber import Burst, Subscriber

# A broker that starts together with the gateway is up within this.
_STARTING_NS = 10 * SECOND


def load_settings(file: Path) -> GatewaySettings:
    """With the checks that need more than the settings' types, so that they come before a token is spent."""
    settings, place = config.load(file, GatewaySettings), config.Place(file)
    for name, source in settings.sources.items():
        with (place / "sources" / name).blamed():
            format_for(source)
    for name, rule in settings.rules.items():
        compile_rule(name, rule, {}, file)
    for name, model in settings.models.items():
        from sixc_models import Model  # a site without models does without their libraries

        with (place / "models" / name).blamed():
            Model.load(model.file)
    return settings


class Services:
    def __init__(
        self, settings: GatewaySettings, forwarder: GatewayForwarder, faults: Faults, access: Access, key: str
    ) -> None:
        """`key` is the gateway's."""
        self._settings = settings
        self._forwarder = forwarder
        self._dispatcher = forwarder.dispatcher
        self._faults = faults
        self._access = access
        self._links: dict[str, tuple[Link, Listener]] = {}
        self._filters: dict[str, tuple[str, ...]] = {}
        self._model_closers: list[Callable[[], object]] = []
        self._patient_until = forwarder.clock.ticks() + _STARTING_NS
        self._add_sources(key)
        self._add_models()
        # Even with no rules, since it resolves the alerts of those that have been removed.
        rules = CrossDeviceRules(settings.rules, forwarder.devices, forwarder.writer, faults, forwarder.tell)
        if settings.rules:
            self._dispatcher.add_rules(rules)
        if settings.publish:
            self._add_publisher(settings.publish)
        self._dispatcher.add_task(self._show_links)
        self._admit_clients()

    def start(self, workers: Workers, cleanup: ExitStack) -> None:
        """`cleanup` must come to this while the forwarder still runs."""
        cleanup.callback(self._forwarder.post, self._forwarder.writer.close)
        for close in self._model_closers:
            cleanup.callback(close)
        for name, (link, listener) in self._links.items():
            cleanup.callback(link.close)
            workers.start(name, partial(link.run, listener))

    def _add_sources(self, key: str) -> None:
        forwarder, publish = self._forwarder, self._settings.publish
        published = (f"{publish.prefix}/", f"{publish.discovery_prefix}/device/") if publish else ()
        context = SourceContext(
            key,
            forwarder.devices,
            forwarder.writer,
            self._faults,
            forwarder.cloud_rules.watches,
            forwarder.after_commit,
            ("sixc/", *published),
        )
        for name, settings in self._settings.sources.items():
            self._subscribe(name, settings, Collector(name, settings, context))
        report_removed(self._settings.sources.keys(), context)

    def _subscribe(self, name: str, settings: SourceSettings, collector: Collector) -> None:
        forwarder, filters = self._forwarder, collector.format.filters
        login = self._access.login(f"source.{name}", settings, [(each, 1) for each in filters])

        def deliver(burst: Burst) -> None:
            forwarder.post(partial(collector.take, burst))

        link = Subscriber(name, settings, login, forwarder.clock.ticks, deliver)
        self._links[f"source {name}"], self._filters[name] = (link, Unconcerned()), filters
        self._dispatcher.add_task(collector.tick)
        forwarder.reports.sources[name] = collector.report

    def _add_models(self) -> None:
        forwarder, directory = self._forwarder, self._forwarder.devices.directory
        drift = DriftReporter(self._settings.models, forwarder.outbox, forwarder.writer)
        for name, settings in self._settings.models.items():
            from sixc_gateway.inference.models import SiteModel

            model = SiteModel(
                name, settings, directory, forwarder.writer, self._faults, forwarder.post, drift
            )
            self._dispatcher.add_consumer(model)
            self._model_closers.append(model.close)

    def _add_publisher(self, settings: PublishSettings) -> None:
        forwarder = self._forwarder
        publisher = Publisher(
            settings, self._access, forwarder.outbox, forwarder.devices, forwarder.post, forwarder.command
        )
        self._links["publishing"] = publisher.link, publisher
        self._dispatcher.add_subscriber(publisher.publish)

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
                self._faults.show(name, link.problem and f"no link to its broker: {link.problem}")
