"""Where sixc comes from: a git repository or a wheel, and never an index, where its name is not ours."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from sixc_core.errors import ConfigError
from sixc_core.runtime.addresses import is_loopback
from sixc_core.version import VERSION

SOURCE_VARIABLE = "SIXC_SOURCE"

_VERSION = re.compile(r"[0-9]+(\.[0-9]+){1,3}((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?")
_WHEEL = re.compile(rf"sixc-({_VERSION.pattern})-py3-none-any\.whl")
_FORMS = "git+https://HOST/REPOSITORY[@REF], or the path or https URL of sixc-VERSION-py3-none-any.whl"


def check_version(written: str) -> str:
    """It becomes part of a URL and of a folder's name, so nothing but a release number may pass."""
    version = written.removeprefix("v")
    if len(version) > 40 or not _VERSION.fullmatch(version):
        raise ConfigError(f"{written[:60]!r} is not a version: write it like 1.2.0 or 1.3.0rc1")
    return version


def wheel_name(version: str) -> str:
    return f"sixc-{version}-py3-none-any.whl"


class Source(NamedTuple):
    url: str
    """As pip takes it: of a git repository, a wheel or a checkout."""

    @classmethod
    def parse(cls, written: str) -> "Source":
        source = cls(written if "://" in written else Path(written).absolute().as_uri())
        try:
            parts = urlsplit(source.url.removeprefix("git+"))
        except ValueError:
            raise ConfigError(f"this is not a source of sixc: write {_FORMS}") from None
        if parts.password or parts.query or (parts.username and parts.scheme != "ssh"):
            raise ConfigError("a source's URL appears in logs, so it cannot hold credentials: use ~/.netrc")
        encrypted = parts.scheme in ("https", "file") or (source.is_git and parts.scheme == "ssh")
        if not encrypted and not (parts.scheme == "http" and is_loopback(parts.hostname or "")):
            raise ConfigError(f"{written} could be changed on its way here: use https")
        if re.search(r"[\s;#]", source.url) or not (source.is_git or source.is_wheel or source.is_checkout):
            raise ConfigError(f"{written!r} is not a source of sixc: write {_FORMS}")
        return source

    @classmethod
    def of_this_program(cls) -> "Source | None":
        """From the note that pip leaves (PEP 610)."""
        from importlib.metadata import PackageNotFoundError, distribution  # large, and seldom needed

        try:
            origin = json.loads(distribution("sixc").read_text("direct_url.json") or "")
        except (PackageNotFoundError, ValueError):
            return None
        git = origin.get("vcs_info")
        return cls(f"git+{origin['url']}@{git['commit_id']}" if git else origin["url"])

    @property
    def is_git(self) -> bool:
        return self.url.startswith("git+")

    @property
    def is_wheel(self) -> bool:
        return bool(_WHEEL.fullmatch(self.url.rpartition("/")[2]))

    @property
    def is_checkout(self) -> bool:
        return self.path is not None and (self.path / "core/sixc_core").is_dir()

    @property
    def path(self) -> Path | None:
        """Of a wheel or a checkout on this machine."""
        return Path(unquote(urlsplit(self.url).path)) if self.url.startswith("file:") else None

    def at(self, version: str) -> "Source":
        """Another release from the same place: the tag vVERSION, or the wheel beside this one."""
        if self.is_git:
            parts = urlsplit(self.url)
            return Source(f"{parts.scheme}://{parts.netloc}{parts.path.partition('@')[0]}@v{version}")
        above, folder, name = self.url.rsplit("/", 2)
        # Release pages keep each wheel in a folder that is named after its tag.
        if folder.removeprefix("v") == name.split("-")[1]:
            folder = "v" * folder.startswith("v") + version
        return Source(f"{above}/{folder}/{wheel_name(version)}")


def how_to_add(extra: str) -> str:
    """The end of a message about a missing library. A bare `pip install sixc[...]` could ask the index."""
    source = Source.of_this_program()
    if source and source.path == Path(__file__).parents[3]:  # running from a checkout
        requirement = ["-e", f"{source.path}[{extra}]"]
    else:
        requirement = [f"sixc[{extra}] @ {source.url if source else 'SOURCE'}"]
    command = shlex.join([sys.executable, "-m", "pip", "install", *requirement])
    return f"comes with sixc's `{extra}` extra: {command}"


class Instructions(NamedTuple):
    note: str
    """What to do first, if anything."""
    commands: list[str]


def install_commands(kind: str, token: str) -> Instructions:
    """What to paste on a fresh Raspberry Pi OS to make it a `device` or a `gateway`."""
    source, note = _shared_source(), ""
    spec = source.url if source else f"./{wheel_name(VERSION)}"
    if not source:
        note = f"First copy {wheel_name(VERSION)} to the Pi. In a checkout, `pip wheel --no-deps .` makes it."
    tools = "pipx git" if source and source.is_git else "pipx"
    install = f"sixc {kind} install --join -"
    return Instructions(
        note,
        [
            f"sudo apt-get update && sudo apt-get install -y {tools}",
            # On stdin, because sudo writes its arguments to the journal.
            f"echo {token} | sudo pipx run --no-cache --spec {shlex.quote(spec)} {install}",
        ],
    )


@cache
def _shared_source() -> Source | None:
    """One that other machines can reach."""
    written = os.environ.get(SOURCE_VARIABLE)
    source = Source.parse(written) if written else Source.of_this_program()
    if source and source.is_checkout:
        with suppress(OSError, subprocess.CalledProcessError, ConfigError):
            ask = ["git", "remote", "get-url", "origin"]
            origin = subprocess.check_output(ask, cwd=source.path, text=True, stderr=subprocess.DEVNULL)
            source = Source.parse(f"git+{origin.strip()}")
    return source if source and source.url.removeprefix("git+").startswith("https:") else None
