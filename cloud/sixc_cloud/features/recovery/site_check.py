"""On each connection: checking the gateway's checkpoint before it is sent anything, and renewing it."""

import logging
from collections.abc import Mapping
from contextlib import suppress

import sqlalchemy as sa
from msgspec.structs import replace

from sixc_cloud.features.config.state import renew
from sixc_cloud.features.recovery import checkpoints
from sixc_cloud.features.recovery.kept import Running, add_kept, drop_kept, load_kept, without_withheld
from sixc_cloud.features.recovery.membership import note_lost_gateways, revoke_again
from sixc_cloud.features.recovery.recall import learn_orders, learn_row_counts
from sixc_cloud.features.recovery.restores import begin_restore, note, restored_since
from sixc_cloud.ingest.desired_state import orders_for
from sixc_cloud.machines.records import Machine, by_id, machines
from sixc_cloud.platform.auth.tables import audit_log
from sixc_cloud.platform.cloud import Cloud
from sixc_core.data.durations import SECOND
from sixc_core.errors import DamagedError
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import mark_of
from sixc_core.protocol.recall import Checkpoint, RowCounts

log = logging.getLogger(__name__)

# So that going back shows even where nobody has changed anything.
_RENEW_EVERY_NS = 3600 * SECOND
_MAX_RECALLED_BYTES = 128 * 2**20


class SiteCheck:
    def __init__(self, cloud: Cloud, gateway: Machine) -> None:
        self.is_done = False
        """Until then the site is sent no orders."""
        self._cloud = cloud
        self._database = cloud.database
        self._gateway = gateway
        self._newer: tuple[int, checkpoints.Facts] | None = None
        self._recalled: list[wire.Message] | None = None
        self._recalled_bytes = 0
        self._counts: dict[str, RowCounts] = {}
        self._runs: dict[str, int] = {}
        self._checkpoint: Checkpoint | None = None
        self._covered: object = None
        self._issued = cloud.ticks()
        self._has_unheard = True

    def begin(self, checkpoint: Checkpoint | None) -> bool:
        """With the first hello. Says whether the gateway is to recall its orders."""
        if self.is_done or self._recalled is not None:
            return False
        facts = checkpoint and checkpoints.facts_of(self._cloud.authority, self._gateway, checkpoint)
        with self._database.read() as connection:
            if (
                checkpoint
                and facts
                and checkpoint.number > checkpoints.last_number(connection, self._gateway.id)
            ):
                self._newer = checkpoint.number, facts
            awaited = self._is_awaited(connection)
        if self._newer:
            self._go_by(self._newer[1])
        if checkpoint and (self._newer or awaited):
            self._recalled = []
            return True
        if awaited:
            with self._database.write() as connection:
                drop_kept(connection, [self._gateway.id], "unheard_site")
                add_kept(connection, self._gateway.id, "site")
        self.is_done = True
        return False

    def take(self, part: wire.Recalled) -> bool:
        """Says whether that was the last."""
        self._recalled_bytes += len(wire.encode(part))
        if self._recalled is None or self._recalled_bytes > _MAX_RECALLED_BYTES:
            raise DamagedError("it has recalled more than it was asked for")
        self._counts |= part.rows
        if part.order:
            self._recalled.append(wire.read_downward(part.order))
        if not part.is_last:
            return False
        with self._cloud.transaction() as context:
            connection = context.connection
            if self._newer:
                learn_orders(context, self._gateway, self._recalled, self._newer[1])
                checkpoints.set_number(connection, self._gateway.id, self._newer[0])
            learn_row_counts(connection, self._gateway, self._counts)
            drop_kept(connection, [self._gateway.id], "site", "unheard_site")
        self._recalled, self._counts, self.is_done = None, {}, True
        self._announce()
        return True

    def hear(self, devices: Mapping[str, wire.Presence]) -> bool:
        """With each hello. Says whether the site's orders are to be loaded again."""
        renewed = [self._hear_newer(key, each.checkpoint) for key, each in devices.items() if each.checkpoint]
        runs = {key: each.health.run for key, each in devices.items() if not each.name}
        is_due = self._cloud.ticks() - self._issued > _RENEW_EVERY_NS
        is_due |= bool(runs.items() - self._runs.items())  # or a whole run could be lost unseen
        if is_due:
            self._runs |= runs
            self._covered, self._issued = None, self._cloud.ticks()
        compared = bool(runs) and self._has_unheard and self._compare(devices)
        return compared or is_due or any(renewed)

    def permit(self, connection: sa.Connection, orders: list[wire.Message]) -> list[wire.Message] | None:
        """Those that may be sent. None ends the link: a restore has come to light since the check."""
        if not self.is_done:
            return []
        kept = load_kept(connection, self._gateway.id)
        return None if any(each.kind == "unheard_site" for each in kept) else without_withheld(orders, kept)

    def stamp(self, orders: list[wire.Message]) -> list[wire.Message]:
        """The gateway's own order goes first, and with the next checkpoint if anything has changed."""
        own = next((each for each in orders if isinstance(each, wire.Desired) and not each.device), None)
        if not own:
            return orders
        others = [each for each in orders if each is not own]
        roster = next(each for each in orders if isinstance(each, wire.Roster))
        lasting = [each for each in orders if not isinstance(each, wire.Command | wire.Watched)]
        with self._database.read() as connection:
            covered = hash((*map(wire.encode, lasting), connection.scalar(sa.func.max(audit_log.c.id))))
        if covered != self._covered:
            self._covered, self._issued = covered, self._cloud.ticks()
            self._issue(checkpoints.mark_of_roster(roster.verifiers))
        return [replace(own, checkpoint=self._checkpoint), *others]

    def farewell(self) -> list[wire.Message]:
        """A gateway that has just been revoked may be the only one that could tell a restored cloud so."""
        with self._database.read() as connection:
            if not self.is_done or not by_id(connection, self._gateway.id).revoked_at:
                return []
        self._issue(0)
        return [wire.Desired("", checkpoint=self._checkpoint)]

    def _issue(self, roster: int) -> None:
        cloud = self._cloud
        # On a full disk, orders go without a new one.
        with suppress(sa.exc.DBAPIError):
            with self._database.write(self._gateway.key) as connection:
                new = checkpoints.issue_checkpoint(
                    connection, cloud.authority, self._gateway, roster, cloud.now()
                )
            self._checkpoint = new

    def _is_awaited(self, connection: sa.Connection) -> bool:
        return any(each.kind in ("site", "unheard_site") for each in load_kept(connection, self._gateway.id))

    def _go_by(self, facts: checkpoints.Facts) -> None:
        """Before any frame of this connection is stored."""
        with self._cloud.transaction() as context:
            connection = context.connection
            if not self._is_awaited(connection):
                self._begin_restore(connection, self._gateway)
            revoke_again(context, facts.revoked)
            note_lost_gateways(context, facts)
            if outdated := checkpoints.admin_token_made(connection) < facts.admin_token_made:
                note(connection, "The admin token had been replaced, so its file holds a new one now.")
        if outdated:
            self._cloud.replace_admin_token()
        self._announce()

    def _announce(self) -> None:
        """Access and orders have changed."""
        self._cloud.authenticator.revoked()
        self._cloud.live.publish("status", None, {})

    def _hear_newer(self, key: str, checkpoint: Checkpoint) -> bool:
        """A device has newer orders than its gateway and the store. Says whether the store's were renewed."""
        if not (facts := checkpoints.facts_of(self._cloud.authority, self._gateway, checkpoint)):
            return False
        with self._database.write() as connection:
            its_own = sa.select(machines).filter_by(key=key, gateway_id=self._gateway.id)
            if not (device := connection.execute(its_own).first()):
                return False
            if is_news := not restored_since(connection, facts.time):
                self._begin_restore(connection, device)
            kinds = {each.kind for each in load_kept(connection, self._gateway.id) if each.key == key}
            if "overruled_device" in kinds:
                renew(connection, [device])  # its gateway gives way only to a change that follows the proof
                return True
            if "device" in kinds:
                return False
            drop_kept(connection, [device.id], "unheard_device")
            add_kept(connection, device.id, "device")
        if is_news:
            self._go_by(facts)
        return False

    def _begin_restore(self, connection: sa.Connection, witness: Machine) -> None:
        name = f"{witness.kind} {witness.name}"
        log.warning(
            "%s knows of changes that this store lacks, so the store was restored. Users and tokens are "
            "suspended: run `sixc recovery show` with the admin token",
            name,
        )
        begin_restore(connection, self._cloud.now(), name)

    def _compare(self, devices: Mapping[str, wire.Presence]) -> bool:
        """Devices of which the gateway knew no more than the store may still run something newer."""
        with self._database.read() as connection:
            kept = load_kept(connection, self._gateway.id)
        unheard = [each for each in kept if each.kind == "unheard_device"]
        self._has_unheard = bool(unheard)
        heard = [each for each in unheard if each.key in devices]
        if not heard or not self.is_done:
            return False
        with self._database.write() as connection:
            orders = orders_for(connection, self._cloud.features, self._gateway.id, self._cloud.now())
            wanted = {each.device: each for each in orders if isinstance(each, wire.Desired)}
            for each in heard:
                assert isinstance(each.content, Running)
                drop_kept(connection, [each.machine_id], "unheard_device")
                if not _is_known(devices[each.key].health, each.content, wanted[each.key]):
                    add_kept(connection, each.machine_id, "device")
        return True


def _is_known(health: wire.Health, before: Running, wanted: wire.Desired) -> bool:
    """With no config or models from the cloud, it has none to lose."""
    configs = ("", before.config_version, wanted.config_version)
    models = (0, before.model_orders, mark_of(wanted.models))
    config = health.config.refused if health.config.running == wire.LOCAL_CONFIG else health.config.running
    return config in configs and health.model_orders in models
