"""Where releases come from."""

import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_core.errors import ConfigError
from sixc_core.releases import source
from sixc_core.releases.environment import PIP, gist
from sixc_core.releases.source import Source, check_version, install_commands

WHEEL = "sixc-{}-py3-none-any.whl"


@pytest.mark.parametrize(
    ("installed", "upgrade"),
    [
        ("git+https://host/us/sixc.git", "git+https://host/us/sixc.git@v0.2.0"),
        ("git+https://host/us/sixc@feature/a", "git+https://host/us/sixc@v0.2.0"),
        ("git+ssh://git@host/sixc@v0.1.0", "git+ssh://git@host/sixc@v0.2.0"),
        (f"https://10.0.1.0/w/{WHEEL.format('0.1.0')}", f"https://10.0.1.0/w/{WHEEL.format('0.2.0')}"),
        (f"https://host/v0.1.0/{WHEEL.format('0.1.0')}", f"https://host/v0.2.0/{WHEEL.format('0.2.0')}"),
        (f"/srv/my wheels/{WHEEL.format('0.1.0')}", f"file:///srv/my%20wheels/{WHEEL.format('0.2.0')}"),
    ],
)
def test_an_upgrade_comes_from_the_same_place(installed, upgrade):
    assert Source.parse(installed).at("0.2.0").url == upgrade


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("sixc", "not a source"),
        ("sixc==0.1.0", "not a source"),
        ("https://host/other-1.0-py3-none-any.whl", "not a source"),
        ("git+https://host/sixc ; extra", "not a source"),
        ("git+http://host/sixc", "use https"),
        ("git+https://token@host/sixc", "cannot hold credentials"),
        ("https://[", "not a source"),
    ],
)
def test_other_sources_are_refused(written, message):
    with pytest.raises(ConfigError, match=message):
        Source.parse(written)


@given(st.text() | st.from_regex(r"v?[0-9./a-z@#\n -]{1,12}", fullmatch=True))
def test_a_version_cannot_lead_anywhere_else(written):
    try:
        version = check_version(written)
    except ConfigError:
        return
    assert version.replace(".", "").isalnum()
    assert Source("git+https://host/sixc").at(version).url == f"git+https://host/sixc@v{version}"


@pytest.mark.parametrize("url", ["git+https://host/sixc@v0.1.0", ""])
def test_the_two_commands_name_the_source_and_keep_the_token_from_sudo(monkeypatch, url):
    monkeypatch.setattr(source, "_shared_source", lambda: Source(url) if url else None)
    note, (tools, install) = install_commands("device", "sixc1-abc")
    words = shlex.split(install)
    assert words[words.index("--spec") + 1] == (url or f"./{WHEEL.format(source.VERSION)}")
    assert words.index("sixc1-abc") < words.index("|") < words.index("sudo")
    assert (tools.endswith(" git"), "First copy" in note) == (bool(url), not url)


@pytest.mark.parametrize(("bits", "machine"), [(32, "armv7l"), (64, "aarch64")])
def test_pip_goes_by_the_word_size_of_the_os_and_not_of_the_kernel(bits, machine):
    pi = f"import platform, sys; platform.machine = lambda: 'aarch64'; sys.maxsize = 2**{bits - 1} - 1; "
    markers = "from pip._vendor.packaging.markers import default_environment as markers; "
    show = "import atexit; atexit.register(lambda: print(markers()['platform_machine'])); "
    printed = subprocess.check_output(
        [sys.executable, "-c", pi + markers + show + PIP, "--version"], text=True
    )
    assert printed.split()[-1] == machine


def test_a_dead_network_is_not_reported_as_a_missing_package():
    output = (
        "WARNING: Retrying (Retry(total=0)) after connection broken by 'timed out': /simple/a/\n"
        "ERROR: No matching distribution found for a\n"
    )
    assert gist(output) == "the network failed: timed out"
    assert gist(output.replace("total=0", "total=4")) == "No matching distribution found for a"
