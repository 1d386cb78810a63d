from sixc_cloud.features.fleet import api, pages
from sixc_cloud.features.fleet.notices import notices, record_notice
from sixc_cloud.machines.records import machines
from sixc_cloud.platform.clock.deadlines import Deadline
from sixc_cloud.platform.feature import Feature, MenuLink
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Notice

FEATURE = Feature(
    __file__,
    routers=[api.router, pages.router],
    navigation=[MenuLink("sections", 10, "Fleet", "/")],
    handlers={Notice: record_notice},
    deadlines=[
        Deadline(machines.c.online_until, where=machines.c.kind == "gateway", longest_ns=121 * 60 * SECOND)
    ],
    dates=[machines.c.seen_at, notices.c.time],
)
