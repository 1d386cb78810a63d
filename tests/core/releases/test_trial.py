"""A new release's single try: what ends it, and what does not count against it."""

import json
import threading
import venv
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from sixc_core.protocol.wire import Applied
from sixc_core.releases import launcher
from sixc_core.releases.launcher import SETTINGS_VARIABLE, Service, python_of
from sixc_core.releases.upgrader import Upgrader
from sixc_core.runtime.workers import Workers

from support.ports import free_port
from support.services import offline_pip
from support.waiting import wait_for

ORDER = "2.0#7"


@pytest.fixture
def service(tmp_path, monkeypatch):
    """Its old release has just made way for the new one."""
    file = tmp_path / "service.json"
    file.write_text(json.dumps({"release": "old", "upgrades": "up", "trial_s": 60, "settle_s": 0.05}))
    monkeypatch.setenv(SETTINGS_VARIABLE, str(file))
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    service = Service(file)
    python_of(service.folder_for(ORDER)).parent.mkdir(parents=True)
    python_of(service.folder_for(ORDER)).touch()
    with service.change() as state:
        state.trial, state.excused = ORDER, ("flaky",)
    return service


@pytest.fixture
def launch(service, monkeypatch):
    """Gives the name of the release that the launcher starts."""
    monkeypatch.setattr("signal.alarm", lambda _: None)

    def launch(mode="run"):
        started = []
        monkeypatch.setattr("os.execv", lambda python, _: started.append(python))
        launcher.main(mode, str(service.file))
        return started[0].parents[1].name

    return launch


def upgrader(faults, welcomed=True):
    link = SimpleNamespace(peer="the gateway", problem="connection refused")
    forwarder = SimpleNamespace(welcomed=welcomed, release=Applied(), link=link, report_soon=lambda: None)
    workers = Workers()
    return Upgrader(workers, forwarder, lambda: faults, retry_s=0.1), forwarder, workers


def lose_power(service):
    with service.change() as state:
        state.trial_boot = "an earlier boot"


def test_a_release_that_works_is_kept_despite_a_fault_from_before(service, launch):
    assert (launch("kept"), launch()) == ("old", "2.0-7")
    trial, forwarder, workers = upgrader({"flaky": "no answer"})
    assert forwarder.release == Applied(reason="on trial")
    thread = workers.start("upgrade", trial.run)
    wait_for(lambda: forwarder.release == Applied(ORDER))
    workers.stop()
    thread.join()
    assert (launch("kept"), launch()) == ("2.0-7", "2.0-7")


@pytest.mark.parametrize(
    ("faults", "welcomed", "cause"),
    [
        ({"air": "no answer"}, True, "air: no answer"),
        ({}, False, "no link to the gateway: connection refused"),
    ],
)
def test_a_release_that_runs_but_does_not_do_its_job_is_given_up(service, launch, faults, welcomed, cause):
    service.file.write_text(json.dumps(service.settings | {"trial_s": 0.2, "settle_s": 60}))
    launch()
    trial, _, workers = upgrader(faults, welcomed)
    trial.run()
    trial.stand_down()
    assert workers.stopping.is_set()
    assert launch() == "old"
    assert upgrader({})[1].release == Applied("", ORDER, f"it did not come up within 200 ms: {cause}")


def test_an_orderly_restart_is_no_failure(launch):
    launch()
    upgrader({})[0].stand_down()
    assert launch() == "2.0-7"


def test_power_cuts_are_forgiven_twice(service, launch):
    started = []
    for _ in range(4):
        started.append(launch())
        if service.state().trial:
            lose_power(service)
    assert started == ["2.0-7"] * 3 + ["old"]
    assert "kept restarting" in service.state().reason


@pytest.mark.parametrize("record", ["", "[]", '{"installed": "older", "upgraded": "2.0-7"}'])
def test_a_damaged_record_or_a_new_install_leads_to_the_installed_release(service, launch, record):
    (service.upgrades / "state.json").write_text(record)
    assert launch() == "old"


@pytest.mark.parametrize("order", ["../../etc#1", "2.1#../x", "2.1", "--index-url=x#1"])
def test_an_order_can_name_nothing_but_a_version(service, order):
    follower, forwarder, workers = upgrader({})
    thread = workers.start("upgrade", follower.run)
    follower.want(order)
    wait_for(lambda: forwarder.release.refused == order)
    workers.stop()
    thread.join()
    assert " is not a" in forwarder.release.reason


def test_a_source_that_cannot_be_reached_is_tried_again_until_it_answers(service, monkeypatch):
    address = ("127.0.0.1", free_port())
    source = f"http://{address[0]}:{address[1]}/sixc-1.0-py3-none-any.whl"
    service.file.write_text(json.dumps(service.settings | {"tier": "device", "source": source}))
    venv.create(service.installed)
    for name, value in (offline_pip(service.file.with_name("libraries")) | {"PIP_RETRIES": "0"}).items():
        monkeypatch.setenv(name, value)
    follower, forwarder, workers = upgrader({})
    follower.want("2.1#8")
    thread = workers.start("upgrade", follower.run)
    wait_for(lambda: "the network failed" in forwarder.release.delay)
    assert not forwarder.release.refused
    with HTTPServer(address, partial(SimpleHTTPRequestHandler, directory=service.upgrades)) as server:
        server.handle_request()
    wait_for(lambda: forwarder.release.refused == "2.1#8")
    workers.stop()
    thread.join()
    assert "404" in forwarder.release.reason
