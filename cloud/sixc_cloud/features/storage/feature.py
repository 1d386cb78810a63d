from sixc_cloud.features.storage import api, job
from sixc_cloud.platform.auth.caller import Role
from sixc_cloud.platform.feature import Feature, MenuLink

FEATURE = Feature(
    __file__,
    routers=[api.router, api.pages],
    navigation=[MenuLink("settings", 60, "Data", "/settings/data", Role.ADMIN)],
    jobs={"storage": job.maintain_store},
)
