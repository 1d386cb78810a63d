"""The entries of the top bar and of the settings area."""

from typing import NamedTuple

from sixc_cloud.platform.web.access import Role


class Entry(NamedTuple):
    label: str
    path: str
    role: Role = Role.VIEWER


SECTIONS = (
    Entry("Fleet", "/"),
    Entry("Alerts", "/alerts"),
    Entry("Models", "/models"),
    Entry("Settings", "/settings"),
)

MODEL_TABS = (
    Entry("Versions", "/models"),
    Entry("Trainings", "/models/trainings"),
    Entry("Roll-outs", "/models/rollouts"),
    Entry("Schedules", "/models/schedules"),
)

SETTINGS: tuple[Entry, ...] = (
    # `/settings` leads to the first that the caller may see.
    Entry("Your account", "/settings/account"),
    Entry("API tokens", "/settings/tokens"),
    Entry("Tags", "/settings/tags"),
    Entry("Upgrades", "/settings/upgrades"),
    Entry("Users", "/settings/users", Role.ADMIN),
    Entry("Data", "/settings/data", Role.ADMIN),
    Entry("Recovery", "/settings/recovery", Role.ADMIN),
    Entry("Audit log", "/settings/audit", Role.ADMIN),
)

DEVICE_TABS: tuple[Entry, ...] = (
    # Paths follow /devices/NAME.
    Entry("Charts", ""),
    Entry("Analysis", "/analysis"),
    Entry("Models", "/models"),
    Entry("Health", "/health"),
    Entry("Config", "/config", Role.OPERATOR),
    Entry("Settings", "/settings", Role.ADMIN),
)
