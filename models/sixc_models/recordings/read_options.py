"""How to read a recording. This needs no pandas, so a command line can be built from it quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

DateOrder = Literal["dmy", "mdy"]
TimeUnit = Literal["s", "ms", "us", "ns", "min", "h", "excel"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Columns are named by their heading or their channel name. Each field is an option of the same name."""

    columns: Sequence[str] = ()
    """Read only these, in this order."""
    ignore: Sequence[str] = ()
    rate_hz: float | None = None
    """`--rate`: rows per second, for a file without times."""
    timezone: str = "UTC"
    """The zone of times that name none."""
    time_column: str | None = None
    time_unit: TimeUnit | None = None
    """What a time column of plain numbers counts."""
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    missing: Sequence[str] = ()
    """Further cell contents that mean "no value", such as `ERR` or `-999`."""
    sheet: str | None = None
