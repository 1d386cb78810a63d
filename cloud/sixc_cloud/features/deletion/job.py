"""The job that carries out deletions."""

import logging
from collections.abc import Iterator

from sixc_cloud.features.deletion.records import carry_out, close_deletion, pending_deletions
from sixc_cloud.machines.records import by_id
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.database import cause_of
from sixc_cloud.platform.jobs.rounds import leader_rounds
from sixc_core.runtime.workers import Workers

log = logging.getLogger(__name__)

_EVERY_S, _RETRY_S = 0.5, 5


def run_deletions(cloud: Cloud, workers: Workers) -> None:
    for _ in leader_rounds(cloud, workers.stopping, _EVERY_S):
        try:
            for _step in finish_deletions(cloud):
                if workers.stopping.wait(0.001):
                    return
        except Exception as error:  # noqa: BLE001 (it stays listed, and must not end the cloud at each start)
            log.error("cannot go on deleting readings now: %s", cause_of(error))
            workers.stopping.wait(_RETRY_S)


def finish_deletions(cloud: Cloud) -> Iterator[None]:
    with cloud.database.read() as connection:
        pending = pending_deletions(connection)
    for deletion in pending:
        yield from carry_out(cloud.database, deletion, cloud.now())
        yield from cloud.disk.give_back()
        with cloud.database.write() as connection:
            close_deletion(connection, deletion)
            name = by_id(connection, deletion.device_id).name
        for kind in ("backlog", "status"):
            cloud.live.publish(kind, name, {"device": name})
