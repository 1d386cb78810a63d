from sixc_cloud.features.training import api, job, labels_api, pages, records
from sixc_cloud.features.training.schedules import retrainings
from sixc_cloud.platform.clock.deadlines import Deadline
from sixc_cloud.platform.feature import Feature, MenuLink
from sixc_core.data.durations import SECOND

FEATURE = Feature(
    __file__,
    routers=[api.router, labels_api.router, pages.router],
    navigation=[
        MenuLink("models", 20, "Trainings", "/models/trainings"),
        MenuLink("models", 40, "Schedules", "/models/schedules"),
        MenuLink("device", 30, "Models", "/models"),
    ],
    template_globals={"FEWEST_ROWS": records.FEWEST_ROWS},
    jobs={"trainings": job.run_trainings},
    deadlines=[Deadline(retrainings.c.due, longest_ns=retrainings.c.every_s * SECOND)],
)
