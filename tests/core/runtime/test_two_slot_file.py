import pytest

from sixc_core.errors import DamagedError
from sixc_core.runtime.two_slot_file import read_record, write_record


@pytest.fixture
def file(tmp_path):
    write_record(file := tmp_path / "record", b"old")
    write_record(file, b"new")
    return file


def test_record_is_rewritten_in_place_and_the_file_grows_only_when_it_must(file):
    before = file.stat()
    write_record(file, b"x" * 10_000)
    assert (file.stat().st_ino, file.stat().st_size) == (before.st_ino, before.st_size)
    write_record(file, b"y" * 100_000)
    assert read_record(file) == b"y" * 100_000
    assert read_record(file.with_name("none")) is None


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("at", [0, 3, 4, 9])
def test_damage_to_either_half_never_brings_back_an_older_record(file, half, at):
    content = bytearray(file.read_bytes())
    content[half * len(content) // 2 + at] ^= 0xFF
    file.write_bytes(content)
    assert read_record(file) == b"new"


@pytest.mark.parametrize("content", [b"", b"abc", bytes(32768), b"\xff" * 32768], ids=len)
def test_file_with_no_good_half_is_damaged_and_can_be_written_again(file, content):
    file.write_bytes(content)
    with pytest.raises(DamagedError):
        read_record(file)
    write_record(file, b"again")
    assert read_record(file) == b"again"
