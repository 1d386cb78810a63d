from sixc_cloud.features.upgrades import api, pages, records
from sixc_cloud.platform.feature import Feature, MenuLink

FEATURE = Feature(
    __file__,
    routers=[api.router, pages.router],
    navigation=[MenuLink("settings", 40, "Upgrades", "/settings/upgrades")],
    staged_changes=[records.UPGRADES],
    desired={"release": records.wanted_at_site},
)
