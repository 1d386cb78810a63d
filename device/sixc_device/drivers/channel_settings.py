"""What any sensor's table may say about its channels: calibration, valid range, and what is sent."""

from itertools import pairwise
from math import isfinite
from typing import Annotated

import msgspec
import numpy as np

from sixc_core.data.batch import Values
from sixc_core.data.config import Settings
from sixc_core.data.durations import Duration
from sixc_core.data.names import MAX_NAME_LENGTH
from sixc_core.errors import ConfigError

Pairs = tuple[tuple[float, float], ...]


class ChannelSettings(Settings, frozen=True, kw_only=True):
    unit: Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] | None = None
    """The unit after calibration. It is a label: `scale` and `offset` do the converting."""
    calibration: Pairs | None = None
    """`[[read, true], ...]`: straight lines through two or more points, extended past the ends."""
    scale: float | None = None
    """Multiplies the value, after `calibration`."""
    offset: float | None = None
    """Is added last."""
    valid: tuple[float, float] | None = None
    """`[lowest, highest]`, after calibration. A value outside is missing; three in a row are a fault."""
    on_change: bool | float | None = None
    """Send a value only if it differs by this much from the last one sent; `true` for any change."""
    heartbeat: Duration | None = None
    """With `on_change`: send a value at least this often (5 minutes if left out)."""

    def over(self, below: "ChannelSettings") -> "ChannelSettings":
        """These settings, with those of `below` where they say nothing."""
        own = {name: getattr(self, name) for name in ChannelSettings.__struct_fields__}
        return ChannelSettings(
            **{name: getattr(below, name) if value is None else value for name, value in own.items()}
        )

    def check(self) -> None:
        points = sorted(self.calibration or ())
        numbers = [self.scale or 0, self.offset or 0, self.on_change or 0, *(n for p in points for n in p)]
        if not all(map(isfinite, numbers)):
            raise ConfigError("`calibration`, `scale`, `offset` and `on_change` take finite numbers")
        if self.calibration is not None and (
            len(points) < 2 or any(a[0] == b[0] for a, b in pairwise(points))
        ):
            raise ConfigError("`calibration` needs two or more [read, true] pairs, each with its own reading")
        if self.valid and not self.valid[0] < self.valid[1]:
            raise ConfigError("`valid` is [lowest, highest], with the lowest first")
        if (self.on_change or 0) < 0:
            raise ConfigError("`on_change` cannot be negative")
        if self.heartbeat is not None and not self.heartbeat:
            raise ConfigError("`heartbeat` must be longer than 0")


def significant(values: Values, digits: int) -> Values:
    """Rounded to this many significant digits."""
    shift = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(values) + 1e-200)))
    rounded: Values = np.rint(values * shift) / shift
    return rounded
