"""A table of readings as a Parquet file, written a row group at a time."""

import io
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from sixc_cloud.readings.chunks import Rows
from sixc_core.data.batch import Channel
from sixc_core.data.names import headings


class _Spout(io.RawIOBase):
    """A file that is emptied as it is written. The writer counts the offsets itself."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, block: object) -> int:
        self._blocks.append(bytes(block))  # type: ignore[call-overload]
        return len(self._blocks[-1])

    def drain(self) -> bytes:
        content, self._blocks = b"".join(self._blocks), []
        return content


def as_parquet(channels: Sequence[Channel], table: Iterable[Rows]) -> Iterator[bytes]:
    time, *names = headings(channel.name for channel in channels)
    fields = [
        pa.field(name, pa.float64(), metadata={"unit": channel.unit})
        for name, channel in zip(names, channels, strict=True)
    ]
    schema = pa.schema([pa.field(time, pa.timestamp("ns", "UTC"), nullable=False), *fields])
    spout = _Spout()
    with pq.ParquetWriter(spout, schema, compression="zstd") as writer:
        for times, values in table:
            columns = [pa.array(line, mask=line != line) for line in values]
            writer.write_table(pa.table([pa.array(times, schema.field(0).type), *columns], schema=schema))
            yield spout.drain()
    yield spout.drain()
