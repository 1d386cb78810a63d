from sixc_cloud.features.accounts import api, pages, sign_in
from sixc_cloud.platform.auth.caller import Role
from sixc_cloud.platform.auth.tables import credentials
from sixc_cloud.platform.clock.deadlines import Deadline
from sixc_cloud.platform.feature import Feature, MenuLink

FEATURE = Feature(
    __file__,
    routers=[api.router, pages.router, sign_in.router],
    navigation=[
        MenuLink("sections", 90, "Settings", "/settings"),
        MenuLink("settings", 10, "Your account", "/settings/account"),
        MenuLink("settings", 20, "API tokens", "/settings/tokens"),
        MenuLink("settings", 50, "Users", "/settings/users", Role.ADMIN),
        MenuLink("settings", 90, "Audit log", "/settings/audit", Role.ADMIN),
    ],
    deadlines=[Deadline(credentials.c.expires, credentials.c.created)],
    dates=[*credentials.c["created", "used"]],
)
