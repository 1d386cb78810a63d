"""What stands in for the report of an uploaded file: a page of what its metadata says."""

from html import escape

from sixc_cloud.features.registry.summary import ModelInput
from sixc_cloud.features.registry.versions import Version
from sixc_core.data.durations import spell
from sixc_core.data.instants import iso

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }}
th {{ text-align: left; vertical-align: top; padding-right: 1.5em; min-width: 6em }}
</style>
<h1>{title}</h1>
<p>This model was not trained here, so it has no report. Its file says:</p>
<table>{rows}</table></html>
"""


def factsheet(version: Version) -> str:
    rows = (f"<tr><th>{escape(name)}<td>{escape(fact)}" for name, fact in _facts(version) if fact)
    return _PAGE.format(title=escape(f"{version.name} {version.id}"), rows="".join(rows))


def _facts(version: Version) -> list[tuple[str, str]]:
    model, moments = version.summary, (version.first_time, version.last_time)
    return [
        ("Task", model.task),
        *(("Input", _input(each)) for each in model.inputs),
        ("Window", f"{model.window:,} rows, one every {spell(model.period_s)}"),
        ("Decides", f"every {spell(model.decides_every_s)}"),
        ("Classes", ", ".join(model.labels)),
        ("Method", model.method),
        ("Trained on", f"{model.rows:,} rows of {', '.join(model.files)}" if model.rows else ""),
        ("Recorded", " to ".join(iso(each) for each in moments if each is not None)),
        *(("Held out", f"{name} {value:.4g}") for name, value in model.figures.items()),
    ]


def _input(each: ModelInput) -> str:
    seen = "" if each.lowest is None else f", {each.lowest:.5g} to {each.highest:.5g} in training"
    return each.name + f" ({each.unit})" * bool(each.unit) + seen
