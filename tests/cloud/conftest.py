import pytest

from support.browser import chromium
from support.mailboxes import webhook
from support.plant import Plant
from support.school import School
from support.showroom import Showroom


def pytest_itemcollected(item):
    if {"browser", "school"} & set(item.fixturenames):
        item.add_marker("one_database")


@pytest.fixture
def plant(tmp_path):
    with Plant(tmp_path) as plant:
        yield plant


@pytest.fixture
def school(tmp_path):
    with School(tmp_path) as school:
        yield school


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with Showroom(tmp_path_factory.mktemp("showroom")) as room:
        yield room
