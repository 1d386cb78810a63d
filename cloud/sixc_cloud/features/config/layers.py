"""Config layers and their history. A layer belongs to one device, or to a tag and so to all that have it."""

import difflib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import sqlalchemy as sa

from sixc_cloud.features.config.tables import config_push_steps, config_pushes, config_versions
from sixc_cloud.machines.records import Machine, find
from sixc_cloud.machines.tags import find_tagged, tagged, tags
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.times import Instant

OWN_LAYER = "device layer"
VERSIONS_PER_PAGE = 20


def tag_layer_name(tag: str) -> str:
    return f"tag {tag}"


def tag_of_layer(name: str) -> str:
    return name.removeprefix(tag_layer_name(""))


@dataclass(frozen=True)
class Layer:
    name: str
    """As errors name it."""
    subject: str
    """As the audit log names its owner."""
    owner: dict[str, object]
    """The column of `config_versions` that holds the owner, and its value."""
    devices: list[Machine]


@dataclass
class LayerVersion:
    version: int
    author: str
    created: Instant
    toml: str
    diff: str
    """From the version before, in the unified format."""


def device_layer(connection: sa.Connection, name: str) -> Layer:
    device = find(connection, "device", name)
    return Layer(OWN_LAYER, f"device {name}", {"device_id": device.id}, [device])


def tag_layer(connection: sa.Connection, tag: str) -> Layer:
    """It outlasts its last device, and applies again to the next that gets the tag."""
    name = tag_layer_name(tag)
    layer = Layer(name, name, {"tag": tag}, tagged(connection, tag, "device"))
    if not layer.devices and not current(connection, layer)[0]:
        find_tagged(connection, tag)
    return layer


def current(connection: sa.Connection, layer: Layer) -> tuple[int, str]:
    """Its version and its text; 0 and nothing before the first."""
    row = connection.execute(_newest_first(layer).limit(1)).first()
    return (row.version, row.toml) if row else (0, "")


def text_of(connection: sa.Connection, layer: Layer, version: int) -> str:
    query = sa.select(config_versions.c.toml).filter_by(**layer.owner, version=version)
    return connection.scalar(query) or ""


def add_version(connection: sa.Connection, layer: Layer, version: int, toml: str, caller: Caller) -> None:
    fields = {"version": version, "toml": toml, "author": caller.name, "created": caller.at}
    connection.execute(config_versions.insert().values(layer.owner | fields))


def history(connection: sa.Connection, layer: Layer, upto: int | None = None) -> list[LayerVersion]:
    """A page of versions, newest first."""
    query = _newest_first(layer).limit(VERSIONS_PER_PAGE + 1)
    rows = connection.execute(query.where(config_versions.c.version <= upto) if upto else query)
    return [
        LayerVersion(new.version, new.author, new.created, new.toml, _diff(old.toml if old else "", new.toml))
        for new, old in list(pairwise([*rows, None]))[:VERSIONS_PER_PAGE]
        if new
    ]


def current_texts(
    connection: sa.Connection, owner: str, among: list[int] | list[str] | None
) -> dict[object, str]:
    """By the value of the column `owner`: the layers that are not empty."""
    column = config_versions.c[owner]
    wanted = column.is_not(None) if among is None else column.in_(among)
    newest = sa.select(sa.func.max(config_versions.c.id)).where(wanted).group_by(column)
    query = sa.select(column, config_versions.c.toml).where(config_versions.c.id.in_(newest))
    return {key: toml for key, toml in connection.execute(query) if toml}


def current_pushes() -> sa.Subquery:
    """For each tag: the last push of its layer's newest version. A version without one is simply in force."""
    newest, pushes = _newest_of_tags(), config_pushes.c
    is_newest = (pushes.tag == newest.c.tag) & (pushes.version == newest.c.version)
    last = sa.select(sa.func.max(pushes.id)).join_from(config_pushes, newest, is_newest).group_by(pushes.tag)
    return sa.select(config_pushes).where(pushes.id.in_(last.correlate(None))).subquery()


def tag_versions(connection: sa.Connection, device_ids: Collection[int]) -> defaultdict[int, dict[str, int]]:
    """By device id and tag, in the order of their names: the version of the tag's layer that it is to run."""
    newest, pushes, steps = _newest_of_tags(), current_pushes(), config_push_steps.c
    version = sa.case(
        (steps.state.in_(("watched", "active", "unchanged")), pushes.c.version),
        (steps.state != "cancelled", steps.old_version),
        else_=sa.func.coalesce(pushes.c.in_force, newest.c.version),
    )
    query = (
        sa.select(tags.c.machine_id, tags.c.tag, version)
        .join_from(tags, newest, newest.c.tag == tags.c.tag)
        .outerjoin(pushes, pushes.c.tag == tags.c.tag)
        .outerjoin(config_push_steps, (steps.push_id == pushes.c.id) & (steps.device_id == tags.c.machine_id))
    )
    found: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for device_id, tag, number in sorted(connection.execute(query.where(tags.c.machine_id.in_(device_ids)))):
        found[device_id][tag] = number
    return found


def tag_texts(connection: sa.Connection, device_ids: Collection[int]) -> dict[int, dict[str, str]]:
    """The same as text, without the layers that are empty."""
    versions, row = tag_versions(connection, device_ids), config_versions.c
    needed = list({each for by_tag in versions.values() for each in by_tag.items()})
    query = sa.select(row.tag, row.version, row.toml).where(sa.tuple_(row.tag, row.version).in_(needed))
    texts = (
        {(tag, version): toml for tag, version, toml in connection.execute(query) if toml} if needed else {}
    )
    return {
        device_id: {
            tag: texts[tag, version]
            for tag, version in versions[device_id].items()
            if (tag, version) in texts
        }
        for device_id in device_ids
    }


def _newest_of_tags() -> sa.Subquery:
    row = config_versions.c
    newest = sa.select(row.tag, sa.func.max(row.version).label("version"))
    return newest.where(row.tag.is_not(None)).group_by(row.tag).subquery()


def _newest_first(layer: Layer) -> sa.Select[int, str, int, str]:
    row = config_versions.c
    query = sa.select(row.version, row.author, row.created, row.toml)
    return query.filter_by(**layer.owner).order_by(row.id.desc())


def _diff(old: str, new: str) -> str:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
    return "\n".join(list(lines)[2:])  # without the names of two files
