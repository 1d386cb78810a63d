"""Putting a release of sixc into a virtual environment."""

import re
from pathlib import Path

from sixc_core.releases.launcher import python_of
from sixc_core.releases.source import Source

EXTRAS = {"device": "device", "gateway": "gateway", "cloud": "cloud,train,postgres"}

# 32-bit Raspberry Pi OS boots a 64-bit kernel where it can, and pip's markers go by the kernel. They would
# ask for an interpreter that has no 32-bit wheel, so pip is told what the Python it runs in is made for.
PIP = (
    "import platform, runpy, sys; "
    "narrow = sys.maxsize < 2**32 and platform.machine() in ('aarch64', 'armv8l'); "
    "narrow and setattr(platform, 'machine', lambda: 'armv7l'); "
    "runpy.run_module('pip', run_name='__main__')"
)

_NETWORK_FAILURE = re.compile(
    "Could not resolve host|Temporary failure in name resolution|Name or service not known|timed out"
    "|Network is unreachable|No route to host|Connection (?:refused|reset)|Couldn't connect|Could not connect"
    "|early EOF|IncompleteRead|incomplete-download|Failed to connect"
)


def pip_install(release: Path, tier: str, source: Source) -> list[str]:
    """The command. pip itself is the operating system's, which the environment can see."""
    options = ["--no-input", "--no-cache-dir", "--disable-pip-version-check", "--no-warn-script-location"]
    requirement = f"sixc[{EXTRAS[tier]}] @ {source.url}"
    return [str(python_of(release)), "-P", "-c", PIP, "install", *options, "--prefer-binary", requirement]


def ask_version(release: Path) -> list[str]:
    return [str(python_of(release)), "-P", "-m", "sixc", "--version"]


def gist(output: str) -> str:
    """What went wrong, out of all that pip, apt or Python printed."""
    if cause := network_failure(output):
        return f"the network failed: {cause}"
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if line.startswith(("ERROR:", "E:", "fatal:", "error: pathspec"))]
    return " ".join(errors[-2:] or lines[-1:]).replace("ERROR: ", "").removeprefix("error: ")


def network_failure(output: str) -> str:
    """pip ends by saying that a package does not exist, even if it could not ask."""
    # Its retries that still have some left may well have succeeded.
    found = _NETWORK_FAILURE.findall(re.sub(r".*Retry\(total=[1-9].*", "", output))
    return found[-1] if found else ""
