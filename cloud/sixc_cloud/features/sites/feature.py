from sixc_cloud.features.sites import api, reports
from sixc_cloud.features.sites.reports import sites
from sixc_cloud.platform.clock.deadlines import Deadline
from sixc_cloud.platform.feature import Feature
from sixc_core.protocol.wire import Site

FEATURE = Feature(
    __file__,
    routers=[api.router],
    handlers={Site: reports.record_report},
    orders=[reports.watched],
    deadlines=[Deadline(sites.c.watched_until, longest_ns=reports.WATCH_NS)],
)
