from sixc_cloud.features.charts import alert_page, api, pages
from sixc_cloud.platform.feature import Feature, Link

FEATURE = Feature(
    __file__,
    routers=[api.router, alert_page.router, pages.router],
    navigation=[
        Link("device", 10, "Charts", ""),
        Link("device", 20, "Analysis", "/analysis"),
        Link("device", 40, "Health", "/health"),
    ],
)
