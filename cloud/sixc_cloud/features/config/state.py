"""Remote config as desired and reported state.

Each device has a version, which is renewed whenever one of its layers changes. The device reports the
version that it runs and the last that it has refused, and the same version never does anything twice.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import sqlalchemy as sa

from sixc_cloud.features.config.layer_check import read_layer, settings_in
from sixc_cloud.features.config.layers import OWN_LAYER, current_texts, tag_layer_name, tag_texts
from sixc_cloud.features.config.tables import local_configs
from sixc_cloud.machines.records import Machine, joined_at_site, machines
from sixc_cloud.platform.db.database import put_row
from sixc_cloud.platform.feature import Context
from sixc_core.data.config import Place, Table, located, overlay
from sixc_core.data.events import LocalConfig
from sixc_core.protocol.wire import ConfigLayer

LOCAL_FILE = "local file"


@dataclass
class EffectiveSetting:
    key: str
    value: str
    source: str
    """The layer that has the last word on it."""


def renew(connection: sa.Connection, devices: Sequence[Machine]) -> None:
    """Call after changing what `layers_for` gives. Random, so that a restored backup repeats no version."""
    chosen = machines.c.id.in_([device.id for device in devices])
    # With the id, a card that is cloned from a device of the same tag does not pass for up to date.
    version = f"{secrets.token_hex(6)}-" + sa.cast(machines.c.id, sa.Text)
    connection.execute(machines.update().where(chosen).values(config_version=version))


@contextmanager
def renewing(connection: sa.Connection, devices: Sequence[Machine]) -> Iterator[None]:
    """Renews those of the devices to which the block gives other layers from their tags."""
    ids = [device.id for device in devices]
    before = tag_texts(connection, ids)
    yield
    after = tag_texts(connection, ids)
    if changed := [device for device in devices if before[device.id] != after[device.id]]:
        renew(connection, changed)


def layers_for(connection: sa.Connection, devices: Sequence[Machine]) -> dict[int, tuple[ConfigLayer, ...]]:
    """By device id: its tags' layers in the order of their names, then its own."""
    ids = [device.id for device in devices if device.config_version]
    found: dict[int, tuple[ConfigLayer, ...]] = {device.id: () for device in devices}
    if ids:
        shared, own = tag_texts(connection, ids), current_texts(connection, "device_id", ids)
        for each in ids:
            layers = [ConfigLayer(tag_layer_name(tag), toml) for tag, toml in shared[each].items()]
            found[each] = (*layers, ConfigLayer(OWN_LAYER, own[each])) if each in own else tuple(layers)
    return found


def layers_at_site(connection: sa.Connection, gateway_id: int) -> dict[str, tuple[ConfigLayer, ...]]:
    devices = joined_at_site(connection, gateway_id)
    layers = layers_for(connection, devices)
    return {device.key: layers[device.id] for device in devices}


def local_file(connection: sa.Connection, device_id: int) -> str | None:
    query = sa.select(local_configs.c.toml).where(local_configs.c.device_id == device_id)
    toml: str | None = connection.scalar(query)
    return toml


def record_local_file(context: Context, device: Machine, file: LocalConfig) -> None:
    put_row(context.connection, local_configs, device_id=device.id, toml=file.toml.replace("\0", ""))
    context.publish("status", device.name, {"device": device.name})


def effective(layers: Sequence[ConfigLayer]) -> list[EffectiveSetting]:
    """The layers merged as the device merges them."""
    merged: Table = {}
    for layer in layers:
        place = Place(Path(layer.name))
        merged = overlay(merged, read_layer(layer.toml, place), place)
    nowhere = Place(Path())
    placed = [(key, *located(value, nowhere)) for key, value in settings_in(merged, nowhere)]
    return [
        EffectiveSetting(key, msgspec.json.encode(value).decode(), str(place.file))
        for key, value, place in placed
    ]
