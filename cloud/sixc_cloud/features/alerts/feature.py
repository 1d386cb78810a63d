from sixc_cloud.features.alerts import (
    api,
    incidents,
    mutes_api,
    notifications_api,
    pages,
    rules_api,
    stale,
    tables,
)
from sixc_cloud.features.alerts.faults import survey_faults
from sixc_cloud.features.alerts.host import survey_clock, survey_disk
from sixc_cloud.features.alerts.job import watch_alerts
from sixc_cloud.features.alerts.rule_problems import survey_rules
from sixc_cloud.features.alerts.rules import rules_for_site
from sixc_cloud.features.alerts.silence import survey_silence
from sixc_cloud.features.alerts.tables import TO_ANY_TARGET
from sixc_cloud.machines.events import Admitted, Moved, Revoked
from sixc_cloud.platform.clock.deadlines import Deadline
from sixc_cloud.platform.feature import Feature, MenuLink
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert, RunStart
from sixc_core.protocol.wire import Site

_WAITING = TO_ANY_TARGET & tables.notifications.c.due.is_not(None)

FEATURE = Feature(
    __file__,
    routers=[api.router, mutes_api.router, notifications_api.router, rules_api.router, pages.router],
    navigation=[MenuLink("sections", 20, "Alerts", "/alerts")],
    jobs={"alerts": watch_alerts},
    surveys=[survey_silence, survey_disk, survey_faults, survey_clock, survey_rules],
    handlers={
        Alert: incidents.take_alert,
        RunStart: stale.resolve_forgotten,
        Site: stale.resolve_forgotten_at_site,
        Admitted: stale.reopen_revoked,
        Moved: stale.resolve_left_behind,
        Revoked: stale.resolve_revoked,
    },
    orders=[rules_for_site],
    deadlines=[
        Deadline(tables.mutes.c.ends, tables.mutes.c.starts, tables.mutes.c.from_now),
        Deadline(tables.mutes.c.starts, where=tables.mutes.c.from_now),
        Deadline(tables.notifications.c.due, where=_WAITING, longest_ns=600 * SECOND),
        Deadline(tables.notifications.c.queued, where=_WAITING, longest_ns=0),
        Deadline(tables.notification_targets.c.retry_at, longest_ns=900 * SECOND),
        Deadline(tables.notification_targets.c.claimed_until, longest_ns=60 * SECOND),
    ],
    dates=[
        *tables.alerts.c["fired_at", "resolved_at", "acknowledged_at", "verdict_at"],
        tables.notification_targets.c.sent_at,
    ],
)
