import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


NO_DATA = "needs the public data sets: name their folder in SIXC_TEST_DATA (docs/contributing.md)"


@pytest.fixture(scope="session")
def recordings():
    """The folder of public recordings and third-party models."""
    if not os.environ.get("SIXC_TEST_DATA"):
        pytest.skip(NO_DATA)
    return Path(os.environ["SIXC_TEST_DATA"]).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every tool, so there a skip hides a fault. It cannot install data sets or git's history."""
    report = yield
    excused = any(reason in str(report.longrepr) for reason in (NO_DATA, "shallow clone"))
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome = "failed"
    return report


@pytest.fixture
def site(tmp_path):
    """A running cloud, to which a test adds gateways and devices."""
    with Site(tmp_path) as site:
        site.start_cloud()
        yield site
