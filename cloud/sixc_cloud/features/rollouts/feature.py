from sixc_cloud.features.rollouts import api, pages, placements, progress, records
from sixc_cloud.platform.feature import Feature, MenuLink
from sixc_core.protocol.wire import Site

FEATURE = Feature(
    __file__,
    routers=[api.router, pages.router],
    navigation=[MenuLink("models", 30, "Roll-outs", "/models/rollouts")],
    template_globals={"rollout_stages": progress.rollout_stages},
    staged_changes=[records.ROLLOUTS],
    handlers={Site: records.reopen_refused},
    desired={"models": placements.wanted_at_site},
)
