from sixc_cloud.features.charts import alert_page, api, pages
from sixc_cloud.platform.feature import Feature, MenuLink

FEATURE = Feature(
    __file__,
    routers=[api.router, alert_page.router, pages.router],
    navigation=[
        MenuLink("device", 10, "Charts", ""),
        MenuLink("device", 20, "Analysis", "/analysis"),
        MenuLink("device", 40, "Health", "/health"),
    ],
)
