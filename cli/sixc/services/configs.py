"""A service's config, and the file that keeps its secrets out of its unit."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from sixc.services.host import File, Host
from sixc.services.paths import Paths
from sixc_core.data import config
from sixc_core.errors import ConfigError

_STARTERS = {
    "device": """\
# Add sensors here, or from the dashboard. `sudo sixc device scan` shows what is connected.

[sensors.system]
driver = "system"
every = "5s"
""",
    "gateway": 'broker = "mosquitto"\n',
}


def read_config(tier: str, file: Path) -> dict[Path, bytes]:
    """A user's config and the files that it names, by their paths within the service's config folder."""
    text, place = config.read_text(file), config.Place(file)
    table = config.parse_toml(text, place)
    if tier == "gateway" and "broker" not in table:
        text = _STARTERS[tier] + text
    contents = {Path(f"{tier}.toml"): text.encode()}
    for named in _files_in(table):
        if (
            ".." in named.parts
            or named.parts[:1] == ("~",)
            or named.parts[:2] in (("/", "home"), ("/", "root"))
        ):
            raise place.error(f"the service could not read {named}: put it beside this file")
        try:
            if not named.is_absolute():
                contents[named] = (file.parent / named).read_bytes()
        except OSError as error:
            raise place.error(f"{named}: {error.strerror}") from None
    return contents


def write_config(host: Host, paths: Paths, contents: Mapping[Path, bytes], secrets: str) -> None:
    """With no contents, the config that is there stays; if there is none, a starter takes its place."""
    if not host.dry_run:
        host.outside(paths.configs).parent.mkdir(parents=True, exist_ok=True)
        host.outside(paths.configs).mkdir(mode=0o750, exist_ok=True)
    for path, content in contents.items():
        host.put(paths.configs / path, File(content))
    if not contents and paths.tier in _STARTERS and not host.entry(paths.config):
        host.write(paths.config, _STARTERS[paths.tier])
    host.write(paths.environment, secrets, 0o600)


def environment(host: Host, paths: Paths, secrets: Mapping[str, str]) -> str:
    """The file's new text. Other lines stay, such as a proxy. An empty value removes a secret."""
    if any("'" in value or not value.isprintable() for value in secrets.values()):
        raise ConfigError("a secret cannot hold quotes or control characters: in a URL, write ' as %27")
    kept = [line for line in host.text(paths.environment).splitlines() if line.split("=")[0] not in secrets]
    lines = kept + [f"{name}='{value}'" for name, value in secrets.items() if value]
    return "".join(f"{line}\n" for line in lines)


def _files_in(table: config.Table) -> Iterator[Path]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _files_in(value)
        elif key in ("file", "ca_file") and isinstance(value, str):
            yield Path(value)
