import zlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sixc_core.data.batch import Channel, Layout
from sixc_core.data.encoding import decode_events, decode_rows, encode_events, encode_rows
from sixc_core.data.events import Alert, RunEnd
from sixc_core.data.ranges import Ranges
from sixc_core.errors import DamagedError, NewerFormatError
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel

LAYOUT = Layout((Channel("a"), Channel("b", "°C")))


def tables():
    """Any bits at all: NaN payloads, -0.0, infinities, and times in any order."""
    return st.integers(1, 40).flatmap(lambda rows: arrays(np.int64, (3, rows)))


def with_checksum(content):
    return b"\x01" + zlib.crc32(content).to_bytes(4, "little") + content


@given(tables())
def test_rows_come_back_bit_for_bit(bits):
    times, values = decode_rows(encode_rows(bits[0], bits[1:].view(np.float64)), bits.shape[1], 2)
    assert (times.tobytes(), values.tobytes()) == (bits[0].tobytes(), bits[1:].tobytes())


@given(tables(), st.data())
def test_any_flipped_bit_is_noticed(bits, data):
    body = bytearray(encode_rows(bits[0], bits[1:].view(np.float64)))
    body[data.draw(st.integers(0, len(body) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises((DamagedError, NewerFormatError)):
        decode_rows(bytes(body), bits.shape[1], 2)


@given(st.binary(max_size=200), st.sampled_from([b"r", b"p", b"e"]))
def test_nonsense_under_a_valid_checksum_is_refused(payload, form):
    with pytest.raises(DamagedError):
        decode_rows(with_checksum(form + payload), 100, 2)
    with pytest.raises(DamagedError):
        decode_events(with_checksum(form + payload), 100)


@pytest.mark.parametrize(("rows", "claimed"), [(1_000_000, 100), (100, 99), (100, 101), (5, 6), (100, 2**40)])
def test_header_and_not_the_body_decides_what_is_allocated(rows, claimed):
    body = encode_rows(np.zeros(rows, np.int64), np.zeros((2, rows)))
    with pytest.raises(DamagedError):
        Parcel("", 1, LAYOUT.id, 0, claimed, 0, 0, body).unpack(LAYOUT)


def test_version_1_stays_readable():
    """These bytes and this id are what outboxes and stores hold."""
    body = with_checksum(b"r" + np.array([7]).tobytes() + np.array([1.5, -2.0]).tobytes())
    assert encode_rows(np.array([7]), np.array([[1.5], [-2.0]])) == body
    assert LAYOUT.id == 7532685420204489004


def test_events_come_back():
    events = [Alert(5, 9, "hot", "critical", True, "t > 3", values={"t": 4.0, "u": None}), RunEnd(6, {1: 2})]
    assert decode_events(encode_events(events), 2) == events


@given(st.data())
def test_mangled_message_is_read_or_refused_but_never_crashes(data):
    parcel = Parcel("", 1, LAYOUT.id, 0, 1, 0, 0, b"body")
    raw = bytearray(wire.encode(wire.Frame(1, Lane.LIVE, [parcel], [LAYOUT])))
    for _ in range(data.draw(st.integers(1, 4))):
        raw[data.draw(st.integers(1, len(raw) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert isinstance(wire.read_upward(bytes(raw)), wire.Upward)
    except DamagedError:
        return


def test_message_of_a_newer_protocol_asks_for_an_upgrade():
    with pytest.raises(NewerFormatError, match="upgrade"):
        wire.read_downward(b"\x02" + msgspec.msgpack.encode([3, 1]))


@pytest.mark.parametrize(
    "raw", [b"", b"\x01" * (wire.MAX_MESSAGE_BYTES + 1), b"\x01" + b"\x91" * 100_000], ids=len
)
def test_empty_oversized_and_deeply_nested_messages_are_refused(raw):
    with pytest.raises(DamagedError):
        wire.read_upward(raw)


SPANS = st.tuples(st.integers(0, 30), st.integers(0, 30))


@given(st.lists(SPANS), SPANS)
def test_ranges_behave_like_a_set(added, asked):
    ranges, numbers = Ranges(), set()
    for span in added:
        ranges.add(*span)
        numbers |= set(range(*span))
    assert [n for span in ranges for n in range(*span)] == sorted(numbers)
    assert ranges.edges == sorted(set(ranges.edges))
    assert [n for span in ranges.missing(*asked) for n in range(*span)] == sorted(
        set(range(*asked)) - numbers
    )
    assert all(start < end for start, end in ranges.missing(*asked))
