"""The Robot Framework keywords that work the emulated board and check its cloud."""

import re
import subprocess
import tempfile
from collections.abc import Callable
from datetime import timedelta
from enum import Enum
from hashlib import sha256
from pathlib import Path
from typing import Any, NoReturn
from uuid import uuid4

import numpy as np
from robot.libraries.BuiltIn import BuiltIn

from sixc_renode import network, rig
from sixc_renode.board import Board, Monitor, quoted
from sixc_renode.host import EmulatorError
from sixc_renode.site import SIXC, CloudDevice, Reading

AGENT_STARTS = "board: starting the agent"  # these two come from guest/start
AGENT_ENDS = "board: the agent ended"
PIN_PATIENCE = timedelta(seconds=10)
CLOUD_PATIENCE = timedelta(seconds=60)
_CABLE_POLL_S, _PIN_POLL_S, _CLOUD_POLL_S = 0.005, 0.02, 0.2


class Level(Enum):
    low = False
    high = True


class Pi:
    """An emulated Pi that runs the agent, joined to a real gateway and cloud.

    The board's time passes only in keywords that wait, and all durations count in that time.
    """

    ROBOT_LIBRARY_SCOPE = "SUITE"

    def __init__(self) -> None:
        self._rig: tuple[Board, CloudDevice] | None = None

    def start_board(self, config: Path) -> None:
        """`Set Up Board`, then `Switch On`."""
        self.set_up_board(config)
        self.switch_on()

    def set_up_board(self, config: Path, runtime: str = "litert") -> None:
        """Makes a new board with this device.toml and the files it names. It waits for `Switch On`."""
        variables = BuiltIn().get_variables(no_decoration=True)
        monitor = Monitor(int(variables["PORT_NUMBER"]))
        self._rig = rig.set_up(monitor, _beside_suite(config), runtime, Path(variables["RESULTS_DIRECTORY"]))
        BuiltIn().set_suite_variable("$DEVICE", self._device.name)
        self.connect_network()

    def switch_on(self) -> None:
        """Boots the board and waits for its agent."""
        self._await_agent(after_starts=0)

    def cut_power(self) -> None:
        """Cuts the power and restores it, and waits for the agent. What the guest had not synced is lost."""
        self._board.monitor("machine Reset")
        self.board_should_reboot()

    def board_should_reboot(self, within: timedelta = CLOUD_PATIENCE) -> None:
        """Waits until Linux has booted again, and then for the agent."""
        starts = self._starts()
        self._await(lambda: self._starts() > starts, within, lambda: "The board has not rebooted")
        self._await_agent(after_starts=starts)

    def disconnect_network(self) -> None:
        """Drops every packet from now on, without telling either side."""
        self._board.set_cable(connected=False)

    def connect_network(self) -> None:
        self._board.set_cable(connected=True)

    def let_time_pass(self, duration: timedelta) -> None:
        self._board.run_for(duration.total_seconds())

    def skip_ahead(self, duration: timedelta) -> None:
        """Lets time pass as fast as the host can. The board's clock then leads the cloud's."""
        self._board.skip(duration.total_seconds())

    def get_board_time(self) -> float:
        """Seconds since `Switch On`."""
        return self._board.seconds()

    def set_sensor(self, chip: str, **quantities: float) -> None:
        """For example: `Set Sensor    bme280    temperature=24.5    humidity=40    pressure=990`."""
        for quantity, value in quantities.items():
            self._board.monitor(f"{chip} {quantity.capitalize()} {value:f}")

    def play_vibration(self, recording: Path) -> None:
        """Feeds a recording's three columns, in g, to the ADXL345: a row per sample, over and over."""
        from sixc_models.training import read_recording

        path = _beside_suite(recording)
        axes = read_recording(path).values
        if len(axes) != 3 or np.isnan(axes).any():
            raise EmulatorError(f"{path} must have three columns of numbers besides time, and no empty cell.")
        with tempfile.NamedTemporaryFile() as samples:
            np.savetxt(samples.name, axes.T, delimiter=",")
            self._board.monitor(f"adxl345 Play {quoted(Path(samples.name))}")

    def unplug_sensor(self, chip: str) -> None:
        self._board.monitor(f"i2c1 Unplug {chip}")

    def plug_in_sensor(self, chip: str) -> None:
        """The chip comes back with its power-on settings."""
        self._board.monitor(f"i2c1 Plug {chip}")

    def send_serial_line(self, *parts: str) -> None:
        """Sends a line to /dev/serial0."""
        self._board.send("uart1", " ".join(parts) + "\r\n")

    def drive_pin(self, pin: int, level: Level) -> None:
        """Holds an input `high` or `low`. A button or contact to ground closes with `low`."""
        self._board.monitor(f"gpio OnGPIO {pin} {level.value}")

    def release_pin(self, pin: int) -> None:
        """Leaves an input to its pull resistor."""
        self._board.monitor(f"gpio Release {pin}")

    def pin_should_become(self, pin: int, level: Level, within: timedelta = PIN_PATIENCE) -> None:
        """The agent must drive the pin at that level. A pin that merely rests there does not count."""
        self._await(
            lambda: self._output(pin) == level.name, within, lambda: f"Pin {pin} is {self._output(pin)}"
        )

    def pin_should_stay(self, pin: int, level: Level, duration: timedelta) -> None:
        """Even the shortest pulse fails this."""
        self.pin_should_become(pin, level, within=timedelta())
        edges = self.get_pin_edges(pin)
        self.let_time_pass(duration)
        if self.get_pin_edges(pin) != edges:
            self._fail(f"Pin {pin} did not stay {level.name}")

    def get_pin_edges(self, pin: int) -> int:
        """How often the pin has changed its level since `Switch On`."""
        return self._board.number(f"gpio Edges {pin}")

    def cloud_should_show(
        self, channel: str, value: float, tolerance: float = 0, within: timedelta = CLOUD_PATIENCE
    ) -> None:
        """Waits until the channel's latest reading at the cloud is this value."""

        def latest() -> Any:
            return self._device.status()["channels"].get(channel, {}).get("value")

        def shown() -> bool:
            return (found := latest()) is not None and abs(found - value) <= tolerance

        self._await(
            shown, within, lambda: f"The cloud shows {channel} = {latest()}, not {value}", _CLOUD_POLL_S
        )

    def alert_should_be(self, rule: str, state: str, within: timedelta = CLOUD_PATIENCE) -> dict[str, Any]:
        """Waits until the rule's latest alert is `firing` or `resolved`, and returns it."""

        def states() -> list[str]:
            return [alert["state"] for alert in self._device.alerts(rule)]

        self._await(
            lambda: states()[:1] == [state],
            within,
            lambda: f"The alerts of {rule} are {states()}",
            _CLOUD_POLL_S,
        )
        return self._device.alerts(rule)[0]

    def get_alerts(self, rule: str) -> list[dict[str, Any]]:
        return self._device.alerts(rule)

    def get_readings(self, channel: str) -> list[Reading]:
        """All that the cloud has of a channel, oldest first. Each has `time_s` and `value`."""
        return self._device.readings(channel)

    def get_device(self) -> dict[str, Any]:
        """The cloud's answer to GET /api/devices/NAME."""
        return self._device.status()

    def device_should_report(self, condition: str, within: timedelta = CLOUD_PATIENCE) -> None:
        """Waits until a Python expression over the fields of `Get Device` holds, such as `not faults`."""
        self._await(
            lambda: BuiltIn().evaluate(condition, namespace=self.get_device()),
            within,
            lambda: f"The cloud does not report `{condition}` but {self.get_device()}",
            _CLOUD_POLL_S,
        )

    def deploy_model(self, name: str, file: Path) -> None:
        """Starts a roll-out of this file to the board. It proceeds in the keywords that wait."""
        self._device.deploy(name, _beside_suite(file))

    def model_should_be_active(self, name: str, file: Path, within: timedelta = 2 * CLOUD_PATIENCE) -> None:
        """Waits until this file is in charge and, if it was deployed, has passed all its trials."""
        wanted = sha256(_beside_suite(file).read_bytes()).hexdigest()

        def is_active() -> bool:
            model = self.get_model(name)
            progress = model["progress"]
            if progress and wanted.startswith(progress["model"]):
                if progress["state"] == "failed":
                    self._fail(f"The roll-out of {file} failed: {progress['reason']}")
                return bool(progress["state"] == "active" and progress["in_charge"])
            return bool(model["model"]) and wanted.startswith(model["model"])

        self._await(
            is_active, within, lambda: f"{name} is not {file} but {self.get_model(name)}", _CLOUD_POLL_S
        )

    def model_should_be_refused(self, name: str, within: timedelta = 2 * CLOUD_PATIENCE) -> str:
        """Waits until the latest roll-out of this name has failed, and returns why."""

        def progress() -> dict[str, Any]:
            return self.get_model(name)["progress"] or {}

        self._await(
            lambda: progress().get("state") == "failed",
            within,
            lambda: f"The roll-out of {name} has not failed: {progress()}",
            _CLOUD_POLL_S,
        )
        return str(progress()["reason"])

    def get_model(self, name: str) -> dict[str, Any]:
        """Its entry in GET /api/devices/NAME/models. `progress` holds the figures of its trials."""
        return self._device.model(name)

    def get_bytes_received(self) -> int:
        """What has crossed the cable towards the board, with all headers."""
        return network.bytes_to_board()

    def wait_for_download(self, size_bytes: int, within: timedelta = CLOUD_PATIENCE) -> None:
        """Stops the board's time once this much more has crossed the cable towards it."""
        until = network.bytes_to_board() + size_bytes
        self._await(
            lambda: network.bytes_to_board() >= until,
            within,
            lambda: f"The board has not received {size_bytes:,} bytes",
            _CABLE_POLL_S,
        )

    def run_sixc(self, *arguments: str) -> str:
        """Runs `sixc` on the host while the board runs, and returns what it printed."""
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen([*SIXC, *arguments], stdout=output, stderr=output)
            try:
                self._await(
                    lambda: process.poll() is not None, 2 * CLOUD_PATIENCE, lambda: "sixc did not end"
                )
            finally:
                process.kill()
            output.seek(0)
            printed = output.read().strip()
        if process.returncode:
            self._fail(printed)
        return printed

    def run_on_board(self, command: str, within: timedelta = CLOUD_PATIENCE) -> str:
        """Runs a shell command on the board, and returns what it printed."""
        mark = uuid4().hex[:8]
        self._board.send("uart0", f'echo "<{mark}>$({command} 2>&1)</{mark} $?>"\n')

        def answer() -> re.Match[str] | None:
            return re.search(rf"<{mark}>(.*)</{mark} (\d+)>", self._board.console(), re.DOTALL)

        self._await(answer, within, lambda: f"`{command}` did not end")
        if not (found := answer()) or found[2] != "0":
            self._fail(f"`{command}` failed")
        return found[1]

    def get_renode_number(self, command: str) -> int:
        """The answer to a Monitor command such as `cpu ExecutedInstructions`."""
        return self._board.number(command)

    @property
    def _board(self) -> Board:
        return self._started()[0]

    @property
    def _device(self) -> CloudDevice:
        return self._started()[1]

    def _started(self) -> tuple[Board, CloudDevice]:
        if not self._rig:
            raise EmulatorError("There is no board yet. Begin with: Start Board    device.toml")
        return self._rig

    def _starts(self) -> int:
        return self._board.console().count(AGENT_STARTS)

    def _await_agent(self, after_starts: int) -> None:
        """The agent tries its link last, so its word on that says that the pins and sensors are running."""

        def log() -> str:
            return "".join(self._board.console().split(AGENT_STARTS)[after_starts + 1 :])

        sign = "connected to the gateway" if self._board.connected else "no link to the gateway"
        self._await(
            lambda: sign in log() or AGENT_ENDS in log(), CLOUD_PATIENCE, lambda: "The agent is silent"
        )
        if AGENT_ENDS in log():
            self._fail("The agent did not start")

    def _output(self, pin: int) -> str:
        if self._board.monitor(f"gpio IsOutput {pin}") != "True":
            return "not an output"
        return Level(self._board.monitor(f"gpio Level {pin}") == "True").name

    def _await(
        self,
        done: Callable[[], object],
        within: timedelta,
        problem: Callable[[], str],
        poll_s: float = _PIN_POLL_S,
    ) -> None:
        deadline = self._board.seconds() + within.total_seconds()
        while not done():
            if self._board.seconds() >= deadline:
                self._fail(f"{problem()} after {within.total_seconds():g} s")
            self._board.run_for(poll_s)

    def _fail(self, problem: str) -> NoReturn:
        recent = self._board.console().splitlines()[-10:]
        raise AssertionError("\n    ".join([f"{problem}. The console ends with:", *recent]))


def _beside_suite(path: Path) -> Path:
    return Path(BuiltIn().get_variable_value("$SUITE_SOURCE")).parent / path
