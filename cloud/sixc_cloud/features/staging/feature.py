from sixc_cloud.features.staging import job
from sixc_cloud.platform.feature import Feature

FEATURE = Feature(__file__, jobs={"staging": job.stage_changes}, surveys=[job.survey_canaries])
