"""What a new user gets wrong is answered with its cause and its fix."""

import pytest

from support.site import Site

SYSTEM = '[sensors.system]\ndriver = "system"\n'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.start_cloud()
        site.start_gateway()
        site.start_device("pump", SYSTEM).wait_for_log("joined as")
        yield site


def error(site, command):
    done = site.sixc(*command.split(), check=False, cwd=site.folder)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("device run pump.toml --data plant", "belongs to the gateway plant"),
        ("gateway run --data pump --mqtt 127.0.0.1:0 --http 127.0.0.1:0", "belongs to the device pump"),
        ("cloud run --data pump --listen 127.0.0.1:0", "belongs to the device pump"),
        ("device safe --data pmup", "no agent has run in pmup"),
        ("device run pump.toml --data other --join sixc_abc", "this is an API token"),
        ("config push pump pump.toml", "the file comes first: sixc config push pump.toml pump"),
        ("upgrade 0.2.0", "both a VERSION and its machines"),
    ],
)
def test_a_mistaken_command(site, command, answer):
    assert answer in error(site, command)


@pytest.mark.parametrize(
    ("url", "answer"),
    [
        ("https://127.0.0.1:{}", "does not speak TLS"),
        ("http://127.0.0.1:{}/devices", "nothing at /devices/api"),
    ],
)
def test_a_mistaken_address(site, monkeypatch, url, answer):
    monkeypatch.setitem(site.environment, "SIXC_URL", url.format(site.port))
    assert answer in error(site, "status")


def test_the_gateway_need_not_be_named_while_there_is_one_and_loopback_is_pointed_out(site):
    assert "Gateway plant listens on loopback" in site.sixc("enroll", "device", "fan").stderr
    assert site.device("fan")["gateway"] == "plant"
    assert "This cloud listens on loopback" in site.sixc("enroll", "gateway", "shed").stderr
    assert "choose from plant, shed" in error(site, "enroll device heater")
