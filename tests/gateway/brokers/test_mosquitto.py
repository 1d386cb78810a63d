import os
import signal
import threading
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from sixc_cloud.platform.auth.authority import Authority
from sixc_core.forwarding.mqtt import Login
from sixc_core.runtime.addresses import Address
from sixc_core.runtime.workers import Workers
from sixc_core.trust.tls import unverified_context
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers import mosquitto as module
from sixc_gateway.brokers.access import Grant
from sixc_gateway.brokers.mosquitto import Mosquitto
from sixc_gateway.credentials import Credentials

from support.neighbours import PASSWORD, mosquitto_pub
from support.site import free_port, need_mosquitto
from support.waiting import wait_for


def test_what_is_published_between_the_brokers_start_and_a_sources_return_waits_for_it(tmp_path, monkeypatch):
    need_mosquitto()
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    credentials = Credentials(None, *Authority(tmp_path).certify_cloud(["127.0.0.1"]))
    tls, plain = (Address("127.0.0.1", free_port()) for _ in range(2))
    grants, heard = dict.fromkeys(("source", "plug"), Grant(verifier(PASSWORD), ("m/#",))), []

    @contextmanager
    def broker():
        with closing(Mosquitto(tls, credentials, tmp_path, Workers(), print, grants, plain)) as mosquitto:
            mosquitto.admit({"d1": verifier("secret")})
            wait_for(lambda: mosquitto._running, "Mosquitto")
            yield

    def source(until):
        client = Client(CallbackAPIVersion.VERSION2, "source", clean_session=False)
        client.username_pw_set("source", PASSWORD)
        client.on_subscribe = lambda *_: heard.append("subscribed")
        client.on_message = lambda _client, _data, message: heard.append(message.payload.decode())
        client.connect(*plain)
        client.subscribe("m/#", 1)
        wait_for(lambda: client.loop(0.05) or until in heard, until, timeout=20)
        client.disconnect()

    with broker():
        source(until="subscribed")
    with broker():
        for text in ("first", "second", "third"):
            mosquitto_pub(plain.port, "plug", "m/a", text)
        source(until="third")
    assert [each for each in heard if each != "subscribed"] == ["first", "second", "third"]


@pytest.fixture
def patience_s():
    return 8


@pytest.fixture
def broker(tmp_path, monkeypatch, patience_s):
    need_mosquitto()
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    credentials = Credentials(None, *Authority(tmp_path).certify_cloud(["127.0.0.1"]))
    address = Address("127.0.0.1", free_port())
    problems = []
    broker = Mosquitto(address, credentials, tmp_path, Workers(), problems.append, patience_s=patience_s)
    with closing(broker):
        broker.problems = problems
        broker.lets_in = lambda user: module._accepts(
            Login(*address, unverified_context(), user, user, ""), 5
        )
        broker.admit({"old": verifier("old")})
        wait_for(lambda: problems[-1:] == [""], "the start")
        del problems[:-1]  # on a busy machine the start can outlast a short patience
        yield broker


def test_change_whose_signal_comes_during_a_reload_takes_effect(broker, tmp_path):
    """A pipe in the place of its passwords holds Mosquitto in the middle of a reload."""
    file, child = tmp_path / "mosquitto.passwords", broker._child
    passwords = file.read_text()
    file.unlink()
    os.mkfifo(file)
    child.send_signal(signal.SIGHUP)
    with file.open("w") as pipe:
        file.unlink()
        broker.admit({"new": verifier("new")})
        pipe.write(passwords)
    wait_for(lambda: broker.lets_in("new"), "the join")
    assert not broker.lets_in("old")
    assert (broker._child, set(broker.problems)) == (child, {""})


@pytest.mark.parametrize("patience_s", [1])
def test_mosquitto_that_hangs_is_restarted_with_the_change_and_shows_as_a_fault(broker):
    broker._child.send_signal(signal.SIGSTOP)
    broker.admit({"new": verifier("new")})
    wait_for(lambda: len(broker.problems) > 2 and not broker.problems[-1], "the end of the fault")
    assert "it is being restarted" in broker.problems[1]
    wait_for(lambda: broker.lets_in("new"), "the join")
    assert not broker.lets_in("old")


def test_change_takes_effect_while_the_data_folder_cannot_be_written(broker, tmp_path):
    obstacles = [tmp_path / f"mosquitto.{each}.new" for each in ("passwords", "conf")]
    for change, user, revoked in [(Path.mkdir, "new", "old"), (Path.rmdir, "old", "new")]:
        list(map(change, obstacles))
        broker.admit({user: verifier(user)})
        wait_for(partial(broker.lets_in, user), "the join")
        assert not broker.lets_in(revoked)


@pytest.mark.parametrize("patience_s", [1])
def test_change_that_cannot_be_written_anywhere_shows_as_a_fault_until_it_can(broker, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path / "missing"))
    (obstacle := tmp_path / "mosquitto.passwords.new").mkdir()
    broker.admit({"new": verifier("new")})
    wait_for(lambda: "cannot write" in broker.problems[-1], "the fault")
    assert broker.lets_in("old")
    monkeypatch.undo()
    obstacle.rmdir()
    wait_for(lambda: not broker.problems[-1], "the end of the fault")
    assert (broker.lets_in("new"), broker.lets_in("old")) == (True, False)


def test_damaged_queues_are_set_aside_so_that_it_starts(tmp_path, monkeypatch):
    need_mosquitto()
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    credentials = Credentials(None, *Authority(tmp_path).certify_cloud(["127.0.0.1"]))
    address, grants = Address("127.0.0.1", free_port()), {"plug": Grant(verifier(PASSWORD), ("m/#",))}
    (tmp_path / "mosquitto.db").write_bytes(b"x" * 100)
    with closing(Mosquitto(address, credentials, tmp_path, Workers(), print, grants)) as broker:
        broker.admit({})
        wait_for(lambda: broker._running, "Mosquitto")
    assert (tmp_path / "mosquitto.damaged").read_bytes() == b"x" * 100
