"""The job that moves roll-outs on. All that it knows is in the store, so a restart loses nothing."""

import threading

from sixc_cloud.alerts import publish_alert
from sixc_cloud.background import attempt, rounds_on_duty
from sixc_cloud.cloud import Cloud
from sixc_cloud.rollouts.alerting import just_resolved, raise_alert
from sixc_cloud.rollouts.records import changes, save

_EVERY_S = 0.5


def conduct_rollouts(cloud: Cloud, stopping: threading.Event) -> None:
    for _ in rounds_on_duty(cloud, stopping, _EVERY_S):
        with attempt("move roll-outs on"):
            move_on(cloud)


def move_on(cloud: Cloud) -> None:
    with cloud.database.read() as connection:
        if not changes(connection, cloud.now()):
            return
    with cloud.database.write() as connection:
        changed = changes(connection, cloud.now())
        save(connection, changed)
        alerts = [raise_alert(connection, step, cloud.now()) for _, step in changed if step.state == "failed"]
    publish_alert(cloud.live, *alerts)
    for gateway_id in {step.gateway_id for _, step in changed}:
        cloud.uplinks.refresh(gateway_id)
    cloud.live.publish("rollout", None, {})


def announce(cloud: Cloud) -> None:
    """Call after committing what a user or a schedule has done to a roll-out."""
    cloud.uplinks.refresh()
    cloud.live.publish("rollout", None, {})
    with cloud.database.read() as connection:
        publish_alert(cloud.live, *just_resolved(connection, cloud.now()))
