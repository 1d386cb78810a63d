from sixc_cloud.features.backtest import api
from sixc_cloud.platform.feature import Feature

FEATURE = Feature(__file__, routers=[api.router])
