import pytest

from support.browser import chromium
from support.dashboard import Dashboard
from support.mailboxes import webhook
from support.recorded_pumps import RecordedPumps
from support.scripted_fleet import ScriptedFleet


def pytest_itemcollected(item):
    if {"browser", "pumps"} & set(item.fixturenames):
        item.add_marker("one_database")


@pytest.fixture
def fleet(tmp_path):
    with ScriptedFleet(tmp_path) as fleet:
        yield fleet


@pytest.fixture
def pumps(tmp_path):
    with RecordedPumps(tmp_path) as pumps:
        yield pumps


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    with Dashboard(tmp_path_factory.mktemp("dashboard")) as dashboard:
        yield dashboard
