import pytest

from support.restorable import Restorable


@pytest.fixture
def fleet(tmp_path):
    with Restorable(tmp_path) as fleet:
        fleet.add_gateway("plant")
        fleet.add_device("pump")
        yield fleet


@pytest.fixture(params=[True, False], ids=["by command", "from a snapshot"])
def restore(request, fleet):
    return lambda backup: fleet.restore(backup, by_command=request.param)
