import pytest

from support.school import School


@pytest.fixture
def school(tmp_path):
    with School(tmp_path) as school:
        yield school
