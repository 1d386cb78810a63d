"""From device.toml and the cloud's layers to a checked plan. Nothing here touches hardware."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sixc_core.data import config
from sixc_core.data.batch import HEALTH, MAX_CHANNELS, Channel
from sixc_core.data.config import Place, Settings, Table
from sixc_core.data.durations import SECOND, Duration
from sixc_core.data.inputs import ModelSettings
from sixc_core.data.names import MAX_CHANNEL_LENGTH, check_part_name, owner_of, suggest
from sixc_core.data.sizes import Size
from sixc_core.errors import ConfigError, SixcError, describe
from sixc_core.forwarding.outbox import check_limit
from sixc_core.protocol.wire import ConfigLayer
from sixc_core.rules.rule import Rule, RuleSettings
from sixc_device.config.alert_rules import with_alert_rules
from sixc_device.drivers import Sensor, find_driver
from sixc_device.drivers.hardware import Claim
from sixc_device.outputs.output import OutputSettings
from sixc_device.sensors.configured import ConfiguredSensor
from sixc_device.sensors.derived import Derivation, Formula

if TYPE_CHECKING:
    from sixc_models import Model
    from sixc_models.runtime.detector import Detector


class DeviceSettings(Settings, frozen=True, kw_only=True):
    flush: Duration = Duration(1)
    outbox_limit: Size = Size(256_000_000)
    watchdog: Path | None = None
    sensors: dict[str, Table] = {}
    derived: dict[str, Table] = {}
    outputs: dict[str, Table] = {}
    models: dict[str, Table] = {}
    rules: dict[str, Table] = {}

    def __post_init__(self) -> None:
        check_limit(self.outbox_limit)


class Configured(NamedTuple):
    settings: ModelSettings
    model: "Model"


class Deployed(NamedTuple):
    model: "Model"
    inputs: dict[str, str]


class Unavailable(NamedTuple):
    """The channels of a model that cannot run. They are unknown, and rules may read them."""

    channels: tuple[Channel, ...]


Choice = Deployed | Unavailable | None
"""What stands under a model's name. None leaves it to the config."""


class Role(NamedTuple):
    name: str
    in_shadow: bool = False


@dataclass
class Plan:
    settings: DeviceSettings
    sensors: dict[str, ConfiguredSensor] = field(default_factory=dict)
    derivations: dict[str, Derivation] = field(default_factory=dict)
    outputs: dict[str, OutputSettings] = field(default_factory=dict)
    detectors: dict[str, "Detector"] = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=dict)
    channels: dict[str, Channel] = field(default_factory=dict)
    file: Path = Path()
    configured: dict[str, Configured] = field(default_factory=dict)
    shadows: dict[str, "Detector"] = field(default_factory=dict)
    outages: dict[str, str] = field(default_factory=dict)
    """Why each unavailable model cannot run."""

    @property
    def all_sensors(self) -> dict[str, ConfiguredSensor]:
        return self.sensors | {name: derivation.sensor for name, derivation in self.derivations.items()}

    @property
    def detectors_by_role(self) -> dict[Role, "Detector"]:
        shadows = {Role(name, in_shadow=True): each for name, each in self.shadows.items()}
        return {Role(name): each for name, each in self.detectors.items()} | shadows

    @property
    def unexamined(self) -> list["Detector"]:
        """The config's own models, whose speed no deployment has checked. A replay waits for a slow one."""
        own = [each.model for each in self.configured.values()]
        return [each for each in self.detectors.values() if each.paced and each.model in own]

    @property
    def warmup_ns(self) -> int:
        """How long the first readings may take before their absence is a fault."""
        slowest = max((channel.stale_after_ns or 0 for channel in self.channels.values()), default=0)
        slowest += round(max((each.driver.warmup_s for each in self.sensors.values()), default=0) * SECOND)
        return 30 * SECOND + slowest + sum(detector.warmup_ns for detector in self.detectors.values())


def load_settings(file: Path, layers: Sequence[ConfigLayer] = (), files: Path = Path()) -> DeviceSettings:
    """The local file, then each layer from the cloud, whose paths must lie in the folder `files`."""
    table = config.parse_toml(config.read_text(file), Place(file))
    for layer in layers:
        place = Place(files / layer.name, confined=True)
        table = config.overlay(table, config.parse_toml(layer.toml, place), place)
    return config.convert(table, DeviceSettings, Place(file))


def load_outputs(settings: DeviceSettings, file: Path) -> dict[str, OutputSettings]:
    tables = _enabled(settings.outputs, Place(file) / "outputs")
    return {name: config.convert(table, OutputSettings, place) for name, table, place in tables}


def load_plan(file: Path, layers: Sequence[ConfigLayer] = (), files: Path = Path()) -> Plan:
    return with_models(load_base(file, layers, files), {})


def load_base(
    file: Path, layers: Sequence[ConfigLayer] = (), files: Path = Path(), outputs: Mapping[str, Table] = {}
) -> Plan:
    """The plan without detectors and rules: all that is read from disk, and that a swap leaves as it is.

    `outputs` take the place of those with the same names.
    """
    settings, top = load_settings(file, layers, files), Place(file)
    settings.outputs.update(outputs)
    plan = Plan(settings, outputs=load_outputs(settings, file), file=file)
    for name, table, place in _enabled(settings.sensors, top / "sensors"):
        sensor = plan.sensors[name] = _sensor(name, table, place)
        _add_channels(plan, name, sensor.channels, place)
    for name, table, place in _enabled(settings.derived, top / "derived"):
        derivation = Derivation(name, config.convert(table, Formula, place), plan.all_sensors, place)
        _add_channels(plan, name, derivation.sensor.channels, place)
        plan.derivations[name] = derivation
    for name, table, place in _enabled(settings.models, top / "models"):
        plan.configured[name] = _configured(plan, table, place)
    _check_claims(plan, top)
    return plan


def with_models(base: Plan, choices: Mapping[str, Choice]) -> Plan:
    """The whole plan, with new detectors and rules."""
    top = Place(base.file)
    plan = replace(base, channels=dict(base.channels), detectors={}, rules={}, shadows={}, outages={})
    deployed = [name for name, choice in choices.items() if choice]
    for name in dict.fromkeys([*base.configured, *deployed]):
        place, choice = top / "models" / name, choices.get(name)
        if isinstance(choice, Unavailable):
            _add_channels(plan, name, choice.channels, place)
        else:
            detector = plan.detectors[name] = _detector(plan, name, choice, place)
            _add_channels(plan, name, detector.layout.channels, place)
    for name, output in plan.outputs.items():
        _add_channels(plan, name, [output.channel(name)], top / "outputs" / name)
    tables, defaults = with_alert_rules(plan.settings.rules, plan.channels, deployed)
    for name, table, place in _enabled(tables, top / "rules"):
        plan.rules[name] = _rule(plan, name, table, place)
    watched = {channel for rule in plan.rules.values() if rule.settings.alert for channel in rule.channels}
    for default in defaults:
        if watched.isdisjoint(default.channels):
            plan.rules[default.name] = _rule(plan, default.name, default.table, top / "rules" / default.name)
    return plan


def _enabled(tables: dict[str, Table], section: Place) -> Iterator[tuple[str, Table, Place]]:
    """The enabled tables of a section. `enabled = false` is how a layer removes one from below."""
    for name, table in tables.items():
        place = section / name
        with place.blamed():
            check_part_name(name)
        if config.convert(table.get("enabled", True), bool, place / "enabled"):
            yield name, {key: value for key, value in table.items() if key != "enabled"}, place


def _sensor(name: str, table: Table, place: Place) -> ConfiguredSensor:
    if "driver" not in table:
        raise (place / "driver").error("this setting is required")
    driver_name = config.convert(table["driver"], str, place / "driver")
    written_at = config.located(table["driver"], place / "driver")[1]
    with written_at.blamed():
        kind = find_driver(driver_name, written_at)
    driver = config.convert(table, kind, place)
    with place.blamed():
        try:
            channels = driver.channels()
        except SixcError:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 (it may be a user's driver)
            raise ConfigError(f"the driver's channels() fails: {describe(error)}") from None
    return ConfiguredSensor.plan(name, driver, channels, place)


def _configured(plan: Plan, table: Table, place: Place) -> Configured:
    from sixc_models import Model  # a device without models does without the interpreter
    from sixc_models.runtime.host import within_limit

    settings = config.convert(table, ModelSettings, place)
    if settings.sensor is not None and settings.sensor not in plan.all_sensors:
        raise (place / "sensor").error(
            f"no sensor {settings.sensor!r}; {suggest(settings.sensor, plan.all_sensors)}"
        )
    with place.blamed():
        return Configured(settings, within_limit(lambda: Model.load(settings.file)))


def _detector(plan: Plan, name: str, deployed: Deployed | None, place: Place) -> "Detector":
    from sixc_models.runtime.detector import Detector
    from sixc_models.runtime.matching import configured_sources

    paced = not any(sensor.driver.finite for sensor in plan.sensors.values())
    if not deployed:
        settings, model = plan.configured[name]
        with place.blamed():
            inputs = configured_sources(model, settings, plan.channels)
            return Detector(name, model, inputs, plan.channels, paced)
    inputs = [deployed.inputs[each] for each in deployed.model.inputs]
    if missing := [each for each in inputs if each not in plan.channels]:
        raise ConfigError(f"it reads {', '.join(missing)}, which the config does not have")
    return Detector(name, deployed.model, inputs, plan.channels, paced)


def _rule(plan: Plan, name: str, table: Table, place: Place) -> Rule:
    def labels(channel: str) -> Sequence[str]:
        if channel not in plan.channels:
            raise ConfigError(f"no channel {channel!r}; {suggest(channel, plan.channels)}")
        return plan.channels[channel].labels

    settings = config.convert(table, RuleSettings, place)
    for output, level in settings.set.items():
        with (place / "set" / output).blamed():
            if output not in plan.outputs:
                raise ConfigError(f"no output {output!r}; {suggest(output, plan.outputs)}")
            plan.outputs[output].check_level(level)
    return Rule(name, settings, labels, place)


def _add_channels(plan: Plan, owner: str, channels: Sequence[Channel], place: Place) -> None:
    if owner == HEALTH or any(owner_of(name) == owner for name in plan.channels):
        raise place.error(f"the name {owner!r} is taken: sensors, models and outputs each need their own")
    for channel in channels:
        if len(channel.name) > MAX_CHANNEL_LENGTH:
            raise place.error(
                f"the channel {channel.name[:60]}... is longer than {MAX_CHANNEL_LENGTH} characters"
            )
        if plan.channels.setdefault(channel.name, channel) is not channel:
            raise place.error(f"it has the channel {channel.name} twice")
    if len(plan.channels) > MAX_CHANNELS:
        raise place.error(f"a device may have at most {MAX_CHANNELS} channels")


def _check_claims(plan: Plan, top: Place) -> None:
    parts: dict[Place, Sensor | OutputSettings] = {
        **{top / "sensors" / name: sensor.driver for name, sensor in plan.sensors.items()},
        **{top / "outputs" / name: output for name, output in plan.outputs.items()},
    }
    owners: dict[str, tuple[Place, Claim]] = {}
    for place, part in parts.items():
        for claim in (*(Claim(f"pin {pin}") for pin in part.pins()), *part.claims()):
            owner, first = owners.setdefault(claim.what, (place, claim))
            if first is not claim and not (claim.shared_as and claim.shared_as == first.shared_as):
                use = f", for {first.shared_as}" if first.shared_as else ""
                raise place.error(f"{claim.what} is already used by {owner.key}{use}")
