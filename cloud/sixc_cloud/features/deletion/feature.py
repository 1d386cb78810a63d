from sixc_cloud.features.deletion import api, job
from sixc_cloud.platform.feature import Feature

FEATURE = Feature(__file__, routers=[api.router], jobs={"deletions": job.run_deletions})
