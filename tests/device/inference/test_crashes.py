"""An agent that a model has taken down starts again without that model."""

import signal
import subprocess
import sys

import pytest

from support.deploying import PUMP, detector, digest_of
from support.waiting import wait_for

AGENT = """
import os, resource, signal, sys, threading
from hashlib import sha256
from pathlib import Path
from sixc_device.agent import run_agent
from sixc_models import Model
from sixc_models.runtime.host import Host
from sixc_models.runtime.detector import Detector

folder, doomed, trouble = Path(sys.argv[1]), *sys.argv[2:]
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if trouble == "hang":
    Host.watch_every_s = 0.02

def segfault():
    signal.raise_signal(signal.SIGSEGV)

def segfault_in_another_thread():
    threading.Thread(target=segfault).start()
    threading.Event().wait()

def hang():
    print(flush=True)
    threading.Event().wait()

if trouble == "die_while_loading":
    Model.self_test = lambda self: sha256(self.content).hexdigest() == doomed and os._exit(9)
else:
    Detector.feed = lambda self, batch: self.digest == doomed and globals()[trouble]()
run_agent(folder / "simulated.toml", folder)
"""
SIMULATED = '[sensors.twin]\ndriver = "simulated_pump"\nevery = "1s"\n'
INPUTS = {"current": "twin.current", "flow": "twin.flow", "draught": "twin.pressure"}
BLAMED = 1, "the agent crashed or hung while it was running this model"


@pytest.fixture
def device(start):
    """Stopped, with attempt 2 in charge and attempt 1 to fall back on."""
    device = start(PUMP + SIMULATED)
    for attempt in (1, 2):
        device.deploy(detector(attempt), attempt, inputs=INPUTS)
    device.stop()
    (device.folder / "simulated.toml").write_text(SIMULATED)
    return device


@pytest.fixture
def launch(device):
    agents = []

    def launch(trouble):
        command = [sys.executable, "-c", AGENT, device.folder, digest_of(detector(2)), trouble]
        agents.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        return agents[-1]

    yield launch
    for agent in agents:
        agent.kill()
        agent.communicate()


def after_restart(device):
    device.start()
    return device.state().active.attempt, device.state().reason


def test_model_that_crashes_is_not_started_again(device, launch):
    assert launch("segfault").wait(60) == -signal.SIGSEGV
    assert after_restart(device) == BLAMED


def test_model_is_not_blamed_for_a_crash_beside_it(device, launch):
    assert launch("segfault_in_another_thread").wait(60) == -signal.SIGSEGV
    assert after_restart(device) == (2, "")


def test_model_that_hangs_is_refused_while_the_agent_goes_on_and_is_not_started_again(device, launch):
    agent = launch("hang")
    agent.stdout.readline()
    wait_for(lambda: "it hangs" in (device.folder / "models.json").read_text(), "the refusal")
    agent.terminate()
    assert agent.wait(60) == 0
    assert after_restart(device) == (1, "it hangs: a decision has taken more than 10 s")


def test_model_that_twice_ends_the_agent_while_it_loads_is_not_started_again(device, launch):
    assert [launch("die_while_loading").wait(60) for _ in range(2)] == [9, 9]
    assert after_restart(device) == (1, "the agent stopped 2 times while it was loading this model")
