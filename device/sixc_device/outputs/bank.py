"""All of a device's outputs: it claims them, steers them, and takes the commands that set them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from math import inf

from sixc_core.data.durations import SECOND
from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import Command, Control
from sixc_device.outputs.output import Demand, Manual, Output, OutputSettings


class OutputBank:
    """The caller holds the pipeline's lock."""

    def __init__(
        self,
        ticks: Callable[[], int],
        demands: Callable[[str], Sequence[Demand]],
        on_level: Callable[[Output], None],
        on_control: Callable[[], object],
        on_health: Callable[[Output, str], None],
    ) -> None:
        """`on_control` is told when somebody else has come to decide an output."""
        self.by_name: dict[str, Output] = {}
        self._ticks = ticks
        self._demands = demands
        self._on_level = on_level
        self._on_control = on_control
        self._on_health = on_health

    @property
    def due(self) -> float:
        return min((output.due for output in self.by_name.values()), default=inf)

    def controls(self) -> tuple[Control, ...]:
        return tuple(output.control for output in self.by_name.values())

    def apply(self, wanted: Mapping[str, OutputSettings]) -> None:
        """One that keeps its name and its pin or coil keeps its level too. The others are left safe."""
        with ExitStack() as closing:  # one that fails must not keep the others from their safe level
            for name, old in list(self.by_name.items()):
                if name not in wanted or wanted[name].terminal != old.settings.terminal:
                    closing.callback(self.by_name.pop(name).close, self._ticks())
        for name, settings in wanted.items():
            try:
                if name in self.by_name:
                    self.by_name[name].reconfigure(settings, self._ticks())
                else:
                    self.by_name[name] = Output(
                        name, settings, self._ticks(), self._on_level, self._on_health
                    )
            except ConfigError as error:
                raise ConfigError(f"outputs.{name}: {error}") from None

    def steer(self, names: Iterable[str]) -> None:
        now = self._ticks()
        for name in names:
            if output := self.by_name.get(name):
                before = output.control
                output.steer(self._demands(name), now)
                if output.control != before:
                    self._on_control()

    def steer_due(self, now: int) -> None:
        self.steer([name for name, output in self.by_name.items() if output.due <= now])

    def obey(self, command: Command) -> None:
        if command.action not in ("set", "release"):
            raise ConfigError(f"this sixc cannot {command.action!r}: upgrade the device")
        if not (output := self.by_name.get(command.target)):
            raise ConfigError(f"no output {command.target!r}; {suggest(command.target, self.by_name)}")
        if not command.rule:
            output.manual = self._manual(output, command) if command.action == "set" else None
        else:
            output.settings.check_level(command.level)
            lasts_ns = (command.hold_s or 0) * SECOND
            output.site_rules[command.rule] = Manual(command.level, self._ticks() + lasts_ns)
        self.steer([command.target])

    def _manual(self, output: Output, command: Command) -> Manual:
        output.settings.check_level(command.level)
        if output.control.decided_by == "interlock" and command.level != output.level:
            raise ConfigError(f"the interlock {output.control.rule} holds {command.target}")
        hold_s = output.settings.pulse or command.hold_s
        return Manual(command.level, self._ticks() + hold_s * SECOND if hold_s else inf)
