"""Each page's shell, Python and SQL run in order. This is one share of the pages."""

import pytest

from docs.manual import guides
from docs.scenes import follow


@pytest.mark.parametrize("page", guides(0))
def test_the_page_can_be_followed(page, tmp_path):
    follow(page, tmp_path)
