"""The options of every command that reads recordings."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from sixc_models.catalogue import Setting
from sixc_models.recordings.read_options import DateOrder, DecimalMark, ReadOptions, TimeUnit

Command = Callable[..., None]


def list_option(explanation: str, metavar: str = "A,B") -> Any:
    return Option(metavar=metavar, help=explanation, show_default=False)


def split_list(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def option_group(name: str, build: Callable[..., object]) -> Callable[[Command], Command]:
    """Offer the parameters of `build` as a command's options. Its result becomes the parameter `name`."""

    def decorate(command: Command) -> Command:
        group = inspect.signature(build).parameters
        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]

        @wraps(command)
        def run(**given: Any) -> None:
            built = build(**{key: given.pop(key) for key in group})
            command(**given, **{name: built})

        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *group.values())]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def setting_options(settings: Iterable[Setting], *, required: bool) -> Callable[..., dict[str, Any]]:
    """For `option_group`: an option for each of a model task's settings. It gives those that were set."""

    def gather(**given: object) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value is not None}

    vars(gather)["__signature__"] = inspect.Signature(
        [
            inspect.Parameter(
                each.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if required and each.required else None,
                annotation=Annotated[each.annotation, Option(metavar=each.metavar, help=each.help)],
            )
            for each in settings
        ]
    )
    return gather


def _read_options(
    columns: Annotated[str, list_option("Use only these columns.")] = "",
    ignore: Annotated[str, list_option("Leave out these columns.")] = "",
    rate: Annotated[
        float | None, Option(metavar="HZ", help="Rows per second, for files without times.")
    ] = None,
    timezone: Annotated[str, Option(metavar="ZONE", help="The zone of times that name none.")] = "UTC",
    time_column: Annotated[str | None, Option(metavar="COLUMN", help="The column with the times.")] = None,
    time_unit: Annotated[TimeUnit | None, Option(help="What numeric times count.")] = None,
    date_order: Annotated[DateOrder | None, Option(help="How to read 01/02/2024.")] = None,
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark in 1,234.")] = None,
    missing: Annotated[str, list_option("Cells that mean no value.", "ERR,-999")] = "",
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
) -> ReadOptions:
    return ReadOptions(
        columns=split_list(columns),
        ignore=split_list(ignore),
        rate_hz=rate,
        timezone=timezone,
        time_column=time_column,
        time_unit=time_unit,
        date_order=date_order,
        decimal=decimal,
        missing=split_list(missing),
        sheet=sheet,
    )


reads_recordings = option_group("reading", _read_options)
"""Gives a command the options above, as its parameter `reading: ReadOptions`."""
