"""What the device remembers of config from the cloud, across crashes and restarts."""

import pytest

from sixc_core.errors import ConfigError, NewerFormatError
from sixc_core.protocol.wire import Applied, ConfigLayer, Desired
from sixc_device.config.remote import RemoteConfig

GOOD, RISKY = (
    Desired("d", version, (ConfigLayer("tag a", f"# {version}"),)) for version in ("good", "risky")
)


def start_in(folder):
    return RemoteConfig(folder, folder / "device.toml")


def failing(error):
    def start(_layers):
        raise error

    return start


@pytest.fixture
def remote(tmp_path):
    remote = start_in(tmp_path)
    assert remote.try_out(GOOD, list)
    return remote


def test_config_that_takes_the_agent_down_is_not_tried_again(remote, tmp_path):
    with pytest.raises(SystemExit):
        remote.try_out(RISKY, failing(SystemExit()))
    restarted = start_in(tmp_path)
    assert (restarted.layers, restarted.is_new(RISKY), restarted.is_new(GOOD)) == (GOOD.layers, False, False)
    assert restarted.applied == Applied(
        "good", "risky", "the agent stopped while it was starting this config"
    )


@pytest.mark.parametrize("desired", [RISKY, Desired("d")], ids=["layers", "no layers"])
def test_any_failure_is_reported_and_tried_only_once(remote, desired):
    assert not remote.try_out(desired, failing(KeyError("bus")))
    assert (remote.layers, remote.is_new(desired)) == (GOOD.layers, False)
    assert remote.applied.reason == "KeyError: 'bus'"


def test_config_that_cannot_be_stored_is_not_started(remote, tmp_path):
    (tmp_path / "config.json.new").mkdir()
    started = []
    assert not remote.try_out(RISKY, started.append)
    assert (started, remote.applied.refused) == ([], "risky")


def test_config_that_failed_at_one_start_is_tried_at_the_next(remote, tmp_path):
    remote.abandon(ConfigError("pin 5 is busy"))
    assert (remote.applied.running, remote.applied.refused, remote.is_new(GOOD)) == ("local", "good", False)
    assert start_in(tmp_path).layers == GOOD.layers


def test_damaged_file_is_fetched_again_and_a_newer_one_left_alone(tmp_path):
    (tmp_path / "config.json").write_text("{")
    assert start_in(tmp_path).is_new(GOOD)
    (tmp_path / "config.json").write_text('{"version": 2}')
    with pytest.raises(NewerFormatError):
        start_in(tmp_path)


def test_layers_that_do_not_load_outlive_a_refused_push_and_end_with_any_that_runs(remote, tmp_path):
    remote.abandon(ConfigError("pin 5 is busy"))
    assert not remote.try_out(RISKY, failing(ConfigError("no such driver")))
    assert remote.applied == Applied("local", "risky", "no such driver")
    assert start_in(tmp_path).layers == GOOD.layers
    assert remote.is_new(Desired("d"))
    assert remote.try_out(Desired("d"), list)
    assert remote.applied == Applied()


def test_lost_layers_stay_known_as_lost_after_a_refused_push(tmp_path):
    (tmp_path / "config.json").write_text("{")
    assert not start_in(tmp_path).try_out(RISKY, failing(ConfigError("no such driver")))
    assert start_in(tmp_path).is_lost
