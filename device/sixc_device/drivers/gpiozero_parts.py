"""Parts that gpiozero reads."""

import queue
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import nan
from statistics import median
from typing import Annotated, Literal

import msgspec
from gpiozero import MCP3008, DistanceSensor, GPIOZeroWarning

from sixc_core.data.batch import Channel
from sixc_device.drivers.hardware import Claim, HardwareError
from sixc_device.drivers.pins import PinNumber, claiming, pin_factory, pins_are_simulated
from sixc_device.drivers.sensor import PolledSensor, Read
from sixc_device.drivers.spi import spi_claims

_PINGS = 5

# It warns of each lost echo, and of its fallback to SPI in software, which reads the same values.
warnings.filterwarnings("ignore", category=GPIOZeroWarning)


class Mcp3008(PolledSensor, frozen=True, kw_only=True):
    """Eight analogue inputs of 10 bits.

    Wire DIN to GPIO10, DOUT to GPIO9, CLK to GPIO11, CS to GPIO8 (GPIO7 for `"0.1"`), and VDD and VREF
    to 3.3 V. The chip cannot be detected: without it the inputs read 0 V, which `valid` can make a fault.
    """

    inputs: Annotated[
        tuple[Literal["a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"], ...], msgspec.Meta(min_length=1)
    ] = ("a0",)
    """Each is a channel."""
    spi: Literal["0.0", "0.1"] = "0.0"
    """Bus and chip select."""
    reference_v: Annotated[float, msgspec.Meta(gt=0, le=5.5)] = 3.3
    """The voltage at VREF."""

    def channels(self) -> Sequence[Channel]:
        return [Channel(name, "V", simulated=pins_are_simulated()) for name in self.inputs]

    def claims(self) -> Sequence[Claim]:
        return spi_claims(self.spi)

    @contextmanager
    def open(self) -> Iterator[Read]:
        with ExitStack() as stack:
            with claiming(9, 10, 11):
                place = {"port": 0, "device": int(self.spi[-1]), "pin_factory": pin_factory()}
                inputs = [stack.enter_context(MCP3008(int(name[1]), **place)) for name in self.inputs]
            yield lambda: [round(each.raw_value * self.reference_v / 1024, 4) for each in inputs]


class HcSr04(PolledSensor, frozen=True, kw_only=True):
    """Distance by ultrasound, as for a tank's level: the median of five pings. Also the JSN-SR04T.

    Power it from 5 V, and bring ECHO down to 3.3 V with 330 Ω to the pin and 470 Ω from the pin to ground.
    """

    trigger: PinNumber
    """The pin wired to TRIG."""
    echo: PinNumber
    """The pin wired to ECHO."""
    range_m: Annotated[float, msgspec.Meta(gt=0, le=10)] = 4
    """From here on, the value is missing."""

    shortest_s = 0.5

    def channels(self) -> Sequence[Channel]:
        return [Channel("", "m", simulated=pins_are_simulated())]

    def pins(self) -> Sequence[int]:
        return [self.trigger, self.echo]

    @contextmanager
    def open(self) -> Iterator[Read]:
        pings: queue.SimpleQueue[float | None] = queue.SimpleQueue()

        class Pinging(DistanceSensor):  # type: ignore[misc]
            """gpiozero's own value would stay at the last echo for ever once the sensor is gone."""

            def _read(self) -> float | None:
                if pings.qsize() > _PINGS:
                    pings.get()
                pings.put(share := super()._read())
                return share  # type: ignore[no-any-return]

        def read() -> list[float]:
            echoes = [share for _ in range(_PINGS) if (share := pings.get()) is not None]
            if not echoes:
                raise HardwareError(f"no echo on pin {self.echo}: check the wiring")
            return [round(median(echoes) * self.range_m, 3) if median(echoes) < 1 else nan]

        with claiming(self.trigger, self.echo):
            device = Pinging(
                self.echo,
                self.trigger,
                max_distance=self.range_m,
                threshold_distance=self.range_m / 2,
                pin_factory=pin_factory(),
            )
        with device:
            yield read
