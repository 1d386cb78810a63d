from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_core.data import config
from sixc_core.data.durations import SECOND, Duration
from sixc_core.data.instants import iso, parse_instant
from sixc_core.data.sizes import Size
from sixc_core.errors import ConfigError
from sixc_core.runtime.addresses import Address, check_url
from sixc_core.trust.tokens import JoinToken


class Probe(config.Settings, frozen=True, kw_only=True):
    pin: int
    every: Duration = Duration(1)
    pull: Literal["up", "down"] = "up"
    file: Path | None = None


class Rig(config.Settings, frozen=True, kw_only=True):
    limit: Size = Size(0)
    probes: dict[str, Probe] = {}


def load(tmp_path, content):
    file = tmp_path / "rig.toml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return config.load(file, Rig)


def test_values_are_typed_and_paths_are_relative_to_the_file(tmp_path):
    rig = load(
        tmp_path, '\ufefflimit = "1.5 MB"\r\n[probes.a]\r\npin = 4\r\nevery = "1h30m"\r\nfile = "a.csv"'
    )
    assert rig == Rig(limit=1_500_000, probes={"a": Probe(pin=4, every=5400, file=tmp_path / "a.csv")})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[probe.a]", "probe: unknown setting; did you mean 'probes'?"),
        ("[probes.a]\npin = 1\nevry = 1", "probes.a.evry: unknown setting; did you mean 'every'?"),
        ("[probes.a]", "probes.a.pin: this setting is required"),
        ("[probes.a]\npin = '4'", "probes.a.pin: Expected `int`, got `str`"),
        ("[probes.a]\npin = 4\npull = 'upp'", "probes.a.pull: 'upp' is not valid; did you mean 'up'?"),
        ("[probes.a]\npin = 4\nevery = 'soon'", "probes.a.every: 'soon' is not a duration"),
        ("[probes.a]\npin = 4\nevery = nan", "probes.a.every: nan is out of range"),
        ("[[probes]]\npin = 4", "probes: expected a table"),
        ("limit = 5", "limit: 5 is not a size"),
        ("limit = ", "not valid TOML: Invalid value"),
        ("limit = '1MB'".encode("utf-16"), "this is not UTF-8 text"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("#" * 300_000, "a config may have at most 256 kB", id="long"),
    ],
)
def test_error_names_file_key_and_fix(tmp_path, content, message):
    with pytest.raises(ConfigError) as raised:
        load(tmp_path, content)
    assert str(raised.value).startswith(f"{tmp_path / 'rig.toml'}: {message}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2020-03-09T14:14:40Z", "2020-03-09T14:14:40.000000Z"),
        ("2020-03-09 15:14:40.5+01:00", "2020-03-09T14:14:40.500000Z"),
        ("2020-03-09", "2020-03-09T00:00:00.000000Z"),
        ("1583763280.25", "2020-03-09T14:14:40.250000Z"),
        ("-2h", "1970-01-01T22:00:00.000000Z"),
        ("90m", "1970-01-01T22:30:00.000000Z"),
        ("9999-01-01", "2112-08-07T08:00:00.000000Z"),
    ],
)
def test_instants(text, expected):
    assert iso(parse_instant(text, 86_400 * SECOND)) == expected


def test_instant_keeps_nanoseconds():
    assert parse_instant("1970-01-01T00:00:01.000000007Z", 0) == SECOND + 7


def test_plain_http_is_for_loopback_only():
    assert check_url("http://127.0.0.1:8000/") == "http://127.0.0.1:8000"
    with pytest.raises(ConfigError, match="unencrypted"):
        check_url("http://cloud.example.org")


def test_join_token_survives_line_wrapping_and_a_cut_one_is_named():
    token = JoinToken("device", ("https://gateway.example:8444",), b"f" * 32, b"s" * 18, "g1")
    text = token.text()
    assert JoinToken.parse(f" {text[:40]}\n{text[40:]}\n", "device") == token
    with pytest.raises(ConfigError, match="not a whole join token"):
        JoinToken.parse(text[:-3], "device")
    with pytest.raises(ConfigError, match="joins a device"):
        JoinToken.parse(text, "gateway")


PARSERS = [
    Duration.parse,
    Size.parse,
    Address.parse,
    check_url,
    lambda text: parse_instant(text, 0),
    lambda text: JoinToken.parse(text, "device"),
]


@pytest.mark.parametrize("parse", PARSERS)
@given(text=st.text("0123456789.:-[]/ hmsTZ+MB²٣", max_size=24) | st.text())
def test_any_text_parses_or_gives_a_config_error(parse, text):
    try:
        assert parse(text) is not None
    except ConfigError:
        return
