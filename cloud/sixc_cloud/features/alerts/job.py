"""The thread that looks out for conditions and starts the sending of notifications."""

from functools import partial

from sixc_cloud.features.alerts.conditions import ConditionWatch
from sixc_cloud.features.alerts.notifier import claim_targets, serve_target
from sixc_cloud.features.alerts.reconciliation import Reconciliation
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.jobs.rounds import attempt, leader_rounds
from sixc_core.runtime.workers import Workers

_ROUND_S = 0.5
_ROUNDS_PER_CHECK = 10


def watch_alerts(cloud: Cloud, workers: Workers) -> None:
    conditions, reconciliation = ConditionWatch(cloud), Reconciliation(cloud)
    for number in leader_rounds(cloud, workers.stopping, _ROUND_S, otherwise=conditions.forget):
        if number % _ROUNDS_PER_CHECK == 0:
            with attempt("look out for silence and faults"):
                conditions.check()
            with attempt("compare the open alerts with the fleet's"):
                reconciliation.check()
        with attempt("start notifications"):
            # A thread for each target, so that a mail server that hangs delays nobody else.
            for target_id in claim_targets(cloud):
                workers.start("notify", partial(_notify, cloud, target_id))


def _notify(cloud: Cloud, target_id: int) -> None:
    with attempt("send notifications"):
        serve_target(cloud, target_id)
