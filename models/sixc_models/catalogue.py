"""The one list of model tasks. Commands, the cloud's API and its form are made from it."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from sixc_core.errors import ConfigError


@dataclass(frozen=True)
class Setting:
    """A keyword of a task's training function, and the option of the same name."""

    name: str
    metavar: str
    help: str
    title: str = ""
    """In the dashboard. One without a title is about files, so the cloud does not offer it."""
    limits: tuple[int, int] | None = None
    """For a number. Any other setting names a column."""
    required: bool = False
    suggested: int | None = None
    advanced: bool = False

    @property
    def annotation(self) -> Any:
        return (int | None) if self.limits else str

    @property
    def unset(self) -> str | None:
        return None if self.limits else ""

    def check(self, value: int | None) -> None:
        if value is not None and self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise ConfigError(
                "--{} {} is out of range: give {:,} to {:,}".format(self.name, value, *self.limits)
            )


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    role: str
    """What the dashboard says of such a model."""
    learns_from: Literal["healthy", "labelled", "all"] | None = None
    """Which stored readings. None if such models are only wrapped."""
    help: str = ""
    """Of `sixc model train NAME`."""
    title: str = ""
    hint: str = ""
    """Both of its choice in the dashboard's form."""
    usual_name: str = ""
    outputs: tuple[str, ...] = ()
    """By these, its results are recognised among stored channels."""
    settings: tuple[Setting, ...] = ()
    wrap_option: str = ""
    """The option of `sixc model wrap` that makes such a model."""

    def load(self, module: Literal["head", "training"]) -> Any:
        """Each only when it is needed: a head takes NumPy, and training takes pandas too."""
        return import_module(f"sixc_models.tasks.{self.name}.{module}")


MAX_HORIZON = 10_000
FAULT_LABEL = Setting("label", "COLUMN", "Leave out the rows that this column marks as faulty.")
CLASS_LABEL = Setting("label", "COLUMN", "Each row's class.", required=True)
TARGET = Setting(
    "target", "COLUMN", "The column or channel to forecast.", "Channel to forecast", required=True
)
HORIZON = Setting(
    "horizon",
    "STEPS",
    "How many rows ahead.",
    "Readings ahead",
    (1, MAX_HORIZON),
    required=True,
    suggested=30,
)
PATIENCE = Setting(
    "patience",
    "WINDOWS",
    "How many windows must look odd for an alarm; 1 is instant.",
    "Odd windows before an alarm",
    (1, 10_000),
    advanced=True,
)
STATES = Setting("states", "N", "How many states. [default: found in the data]", "Number of states", (2, 32))

_TASKS = (
    Task(
        name="anomaly",
        role="Notices the unusual",
        learns_from="healthy",
        help="Learn what healthy looks like, from recordings without faults.",
        title="Notice anything unusual",
        hint="It learns from a healthy time. No labels and no faults are needed.",
        usual_name="health",
        outputs=("score", "anomaly"),
        settings=(FAULT_LABEL, PATIENCE),
        wrap_option="threshold",
    ),
    Task(
        name="classify",
        role="Tells classes apart",
        learns_from="labelled",
        help="Learn to name what is going on, from labelled recordings.",
        title="Tell classes apart",
        hint="It learns the spans that you have labelled, such as normal and worn bearing.",
        usual_name="condition",
        outputs=("label", "confidence"),
        settings=(CLASS_LABEL,),
        wrap_option="labels",
    ),
    Task(
        name="forecast",
        role="Forecasts",
        learns_from="all",
        help="Learn where one column is heading, with an error band.",
        title="Forecast a channel",
        hint="It says where a reading is heading, before it gets there.",
        usual_name="outlook",
        outputs=("value", "min", "max", "low", "high"),
        settings=(TARGET, HORIZON),
    ),
    Task(
        name="cluster",
        role="Finds states",
        learns_from="all",
        help="Find a machine's operating states, without labels.",
        title="Find states",
        hint="It finds the ways of running by itself, such as off, idle and full load.",
        usual_name="mode",
        outputs=("state",),
        settings=(STATES,),
    ),
    Task(name="custom", role="Custom", wrap_option="outputs"),
)
TASKS = {task.name: task for task in _TASKS}
TRAINABLE = {task.name: task for task in _TASKS if task.learns_from}
DEFAULT_TASK = _TASKS[0].name
CLOUD_SETTINGS = {each.name: each for task in _TASKS for each in task.settings if each.title}

if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal[tuple(TRAINABLE)]
