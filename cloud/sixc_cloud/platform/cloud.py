"""The parts of a running cloud, as routes and background jobs get them."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from sixc_cloud.features.alerts.incidents import AlertStatus, publish_alert
from sixc_cloud.features.recovery.site_check import Recovery
from sixc_cloud.ingest.uplinks import Uplinks
from sixc_cloud.ingest.writer import Intake
from sixc_cloud.platform.auth.authenticator import Authenticator
from sixc_cloud.platform.auth.credentials import adopt_admin_token
from sixc_cloud.platform.auth.vault import open_vault, replace_admin_token
from sixc_cloud.platform.clock.cloud_clock import CloudClock
from sixc_cloud.platform.db.database import Database, local_url
from sixc_cloud.platform.db.disk import Disk, release_reserve_to_start
from sixc_cloud.platform.live.events import Live
from sixc_core.runtime.clock import SystemTime


class Cloud:
    def __init__(
        self,
        folder: Path,
        urls: tuple[str, ...],
        database_url: str | None = None,
        now: Callable[[], int] | None = None,
        ticks: Callable[[], int] = time.monotonic_ns,
        system: SystemTime | None = None,
    ) -> None:
        self.folder = folder
        self.urls = urls
        """Where it is reached from outside; the first is the one to show."""
        self.ticks = ticks
        """For measuring how long something has lasted. Unlike `now`, it never steps."""
        release_reserve_to_start(folder)
        self.database = Database(database_url or local_url(folder))
        self.clock = CloudClock(self.database, system or SystemTime())
        self.now = now = now or self.clock.now
        """The time of day. A deadline that is stored in it belongs in `store.deadlines`."""
        self.disk = Disk(folder, self.database, ticks)
        self.authority, self.admin_token = open_vault(folder, self.database)
        self.is_leader = threading.Event()
        """Set in the one process that does the background work."""
        self.is_leader.set()
        self.live = Live()
        self.authenticator = Authenticator(self.database, self.live, self.admin_token, now, ticks)
        self.intake = Intake(self.database, self.live, now, lambda: self.disk.is_full)
        recovery = Recovery(
            self.database, self.authority, now, ticks, self._replace_admin_token, self._announce_restore
        )
        self.uplinks = Uplinks(self.database, self.intake, self.live, self.clock, recovery, now, ticks)
        # With a new checkpoint, the sites can tell a store from before the revocation.
        self.authenticator.on_revoked = self.uplinks.refresh

    def _replace_admin_token(self) -> None:
        self.admin_token = replace_admin_token(self.folder, self.database)
        with self.database.write() as connection:
            adopt_admin_token(connection, self.admin_token, self.now())

    def _announce_restore(self, ended: list[AlertStatus]) -> None:
        publish_alert(self.live, *ended)
        self.authenticator.revoked()
        self.live.publish("status", None, {})
