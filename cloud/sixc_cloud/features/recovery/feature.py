from sixc_cloud.features.recovery import api, kept
from sixc_cloud.features.recovery.report import survey_recovery, withheld_devices
from sixc_cloud.machines.events import Admitted, Inviting
from sixc_cloud.platform.auth.caller import Role
from sixc_cloud.platform.feature import Feature, MenuLink

FEATURE = Feature(
    __file__,
    routers=[api.router, api.pages],
    navigation=[MenuLink("settings", 70, "Recovery", "/settings/recovery", Role.ADMIN)],
    surveys=[survey_recovery],
    handlers={Inviting: kept.check_reachable, Admitted: kept.stop_withholding},
    overrides=[kept.override],
    withheld=withheld_devices,
)
