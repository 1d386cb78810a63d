"""The parts of a running cloud, as routes and background jobs get them."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from sixc_cloud.platform.auth.authenticator import Authenticator
from sixc_cloud.platform.auth.credentials import adopt_admin_token
from sixc_cloud.platform.auth.vault import open_vault, replace_admin_token
from sixc_cloud.platform.clock.cloud_clock import CloudClock
from sixc_cloud.platform.db.database import Database, local_url
from sixc_cloud.platform.db.disk import Disk, release_reserve_to_start
from sixc_cloud.platform.feature import Context, Feature, transaction
from sixc_cloud.platform.live.events import Live
from sixc_cloud.platform.live.peers import Peers
from sixc_cloud.platform.live.uplinks import Uplinks
from sixc_core.runtime.clock import SystemTime


class Cloud:
    def __init__(
        self,
        features: tuple[Feature, ...],
        folder: Path,
        urls: tuple[str, ...],
        database_url: str | None = None,
        now: Callable[[], int] | None = None,
        ticks: Callable[[], int] = time.monotonic_ns,
        system: SystemTime | None = None,
    ) -> None:
        self.features = features
        self.folder = folder
        self.urls = urls
        """Where it is reached from outside; the first is the one to show."""
        self.ticks = ticks
        """For measuring how long something has lasted. Unlike `now`, it never steps."""
        release_reserve_to_start(folder)
        self.database = Database(database_url or local_url(folder))
        deadlines = [each for feature in features for each in feature.deadlines]
        dates = [each for feature in features for each in feature.dates]
        self.clock = CloudClock(self.database, system or SystemTime(), deadlines, dates)
        self.now = now = now or self.clock.now
        """The time of day. A deadline that is stored in it belongs in its feature's `deadlines`."""
        self.disk = Disk(folder, self.database, ticks)
        self.authority, self.admin_token = open_vault(folder, self.database)
        self.is_leader = threading.Event()
        """Set in the one process that does the background work."""
        self.is_leader.set()
        self.peers = Peers(exist=self.database.is_shared)
        self.live, self.uplinks = Live(self.peers), Uplinks(self.peers)
        self.authenticator = Authenticator(
            self.database, self.live, self.uplinks, self.admin_token, now, ticks
        )

    def transaction(self, *scopes: str) -> AbstractContextManager[Context]:
        """A `database.write` that the features can take part in."""
        return transaction(self.database, self.features, self.live, self.now, *scopes)

    def replace_admin_token(self) -> None:
        self.admin_token = replace_admin_token(self.folder, self.database)
        with self.database.write() as connection:
            adopt_admin_token(connection, self.admin_token, self.now())
