"""The job that moves upgrades on. All that it knows is in the store, so a restart loses nothing."""

import threading

from sixc_cloud.background import attempt, rounds_on_duty
from sixc_cloud.cloud import Cloud
from sixc_cloud.upgrades.records import changes, save

_EVERY_S = 1


def conduct_upgrades(cloud: Cloud, stopping: threading.Event) -> None:
    for _ in rounds_on_duty(cloud, stopping, _EVERY_S):
        with attempt("move upgrades on"):
            with cloud.database.read() as connection:
                if not changes(connection, cloud.now()):
                    continue
            with cloud.database.write() as connection:
                save(connection, changes(connection, cloud.now()))
            announce(cloud)


def announce(cloud: Cloud) -> None:
    cloud.uplinks.refresh()
    cloud.live.publish("upgrade", None, {})
