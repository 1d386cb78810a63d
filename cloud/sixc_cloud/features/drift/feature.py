from sixc_cloud.features.drift import api, reports
from sixc_cloud.platform.feature import Feature
from sixc_core.data.events import InputReport

FEATURE = Feature(__file__, routers=[api.router], handlers={InputReport: reports.record_report})
