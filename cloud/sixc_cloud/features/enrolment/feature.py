from sixc_cloud.features.enrolment import api, lifecycle_api, pages
from sixc_cloud.machines.enrolment import join_tokens
from sixc_cloud.machines.records import machines
from sixc_cloud.platform.auth.caller import Role
from sixc_cloud.platform.clock.deadlines import Deadline
from sixc_cloud.platform.feature import Feature, MenuLink

# Nothing counts from a revocation until the next join, so a join in the future would drop all readings.
_JOIN = Deadline(machines.c.joined_at, longest_ns=0, moves=False)

FEATURE = Feature(
    __file__,
    routers=[api.router, lifecycle_api.router, pages.router],
    navigation=[MenuLink("device", 90, "Settings", "/settings", Role.ADMIN)],
    deadlines=[Deadline(join_tokens.c.expires), _JOIN],
    dates=[*machines.c["revoked_at", "joined_at", "void_from"]],
)
