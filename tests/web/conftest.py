import pytest

from support.browser import chromium
from support.showroom import Showroom


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with Showroom(tmp_path_factory.mktemp("showroom")) as room:
        yield room
