from sixc_cloud.features.commands import api, records
from sixc_cloud.features.commands.records import commands
from sixc_cloud.machines.events import Admitted, Revoked
from sixc_cloud.platform.clock.deadlines import Deadline
from sixc_cloud.platform.feature import Feature
from sixc_core.data.events import CommandResult

_PENDING = commands.c.state == "pending"

FEATURE = Feature(
    __file__,
    routers=[api.router],
    handlers={
        CommandResult: records.record_result,
        Admitted: records.cancel_all,
        Revoked: records.cancel_all,
    },
    orders=[records.pending_at_site],
    deadlines=[
        Deadline(commands.c.expires, commands.c.created, _PENDING, expire=records.expire_commands),
        Deadline(commands.c.created, where=_PENDING),
    ],
    dates=[commands.c.created],
)
