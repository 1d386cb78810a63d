"""`sixc model`: train, inspect and try int8 models. It also gathers the commands that call the cloud."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer
from typer import Argument, Option

from sixc.commands import backtest, drift, learning, registry, rollouts
from sixc.read_options import list_option, option_group, reads_recordings, setting_options, split_list
from sixc_core.errors import ConfigError
from sixc_models.catalogue import TRAINABLE, Task
from sixc_models.recordings.read_options import ReadOptions

if TYPE_CHECKING:
    from sixc_models.training import Report

model = typer.Typer(rich_markup_mode=None)
train = typer.Typer(rich_markup_mode=None)
model.add_typer(train, name="train", help="Train a model on recordings.", no_args_is_help=True)
model.add_typer(learning.commands)
model.add_typer(rollouts.commands)
model.add_typer(registry.commands)
model.add_typer(drift.commands)
model.add_typer(backtest.commands)

ModelFile = Annotated[Path, Argument(metavar="MODEL.tflite", help="The model's file.")]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="CSV or other text, xlsx or Parquet.")]
Output = Annotated[Path, Option("--output", "-o", metavar="MODEL.tflite", help="The model file to write.")]


class Job(NamedTuple):
    files: list[Path]
    output: Path
    window: int | None
    report: Path
    seed: int


def _job(
    files: Files,
    output: Output,
    window: Annotated[
        int | None, Option(metavar="SAMPLES", help="Rows in a window. [default: chosen from the data]")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="PAGE.html", help="The report to write. [default: MODEL.report.html]")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed and data give the same model.")] = 0,
) -> Job:
    report = report or output.parent / f"{output.stem}.report.html"
    _refuse_overwriting(files, output, report)
    return Job(files, output, window, report, seed)


def _add_training_command(task: Task) -> None:
    @train.command(task.name, help=task.help)
    @reads_recordings
    @option_group("job", _job)
    @option_group("settings", setting_options(task.settings, required=True))
    def command(job: Job, reading: ReadOptions, settings: dict[str, Any]) -> None:
        _train(task, job, reading, settings)


for _task in TRAINABLE.values():
    _add_training_command(_task)


@model.command()
@reads_recordings
def predict(
    model_file: ModelFile,
    file: Annotated[Path, Argument(metavar="FILE", help="CSV or other text, xlsx or Parquet.")],
    reading: ReadOptions,
    detail: Annotated[
        bool, Option("--detail", help="Add class probabilities, or a forecast's band.")
    ] = False,
) -> None:
    """Write a decision for each row of a recording, as CSV."""
    from sixc_models import Model
    from sixc_models.training.predictions import predictions_csv, read_for

    loaded = Model.load(model_file)
    sys.stdout.buffer.writelines(predictions_csv(loaded, read_for(loaded, file, reading), detail=detail))
    sys.stdout.buffer.flush()


@model.command("eval")
@reads_recordings
def eval_(
    model_file: ModelFile,
    files: Files,
    reading: ReadOptions,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The true class, or 1 for a fault.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
    report: Annotated[
        Path | None, Option(metavar="PAGE.html", help="Also write the report as a page.")
    ] = None,
) -> None:
    """Say how well a model does on new recordings."""
    from sixc_models import Model
    from sixc_models.training import evaluate
    from sixc_models.training.predictions import read_for
    from sixc_models.training.rendering import print_report

    loaded = Model.load(model_file)
    label = label or getattr(loaded.metadata.head, "column", None)
    results = evaluate(loaded, [read_for(loaded, file, reading, label) for file in files], label=label)
    if report:
        _refuse_overwriting([model_file, *files], report)
        _write_page(results, f"{model_file.name} on {files[0].name}" + " and more" * (len(files) > 1), report)
    if as_json:
        print(results.to_json().decode())
    else:
        print_report(results)


@model.command()
def show(model_file: ModelFile) -> None:
    """Say what any TFLite file reads and gives."""
    from sixc_models.runtime.inspection import describe

    _print_facts(model_file, describe)


@model.command()
def bench(model_file: ModelFile) -> None:
    """Time any TFLite file on this computer."""
    from sixc_models.runtime.inspection import measure

    _print_facts(model_file, measure)


@model.command()
def wrap(
    model_file: ModelFile,
    output: Output,
    inputs: Annotated[
        str, Option("--inputs", "--columns", metavar="A,B", help="The channels it reads, in order.")
    ],
    rate: Annotated[float, Option(metavar="HZ", help="Rows per second.")] = 1.0,
    window: Annotated[
        int | None, Option(metavar="SAMPLES", help="Rows in a window. [default: what fits]")
    ] = None,
    hop: Annotated[int | None, Option(metavar="SAMPLES", help="Rows from one decision to the next.")] = None,
    layout: Annotated[
        Literal["rows", "channels"] | None, Option(help="[window, inputs] as in Keras, or [inputs, window].")
    ] = None,
    mean: Annotated[str, list_option("Subtracted from the inputs: one number, or one for each.", "X,Y")] = "",
    std: Annotated[str, list_option("What the inputs are then divided by.", "X,Y")] = "",
    labels: Annotated[str, list_option("For a classifier: its classes, in order.")] = "",
    threshold: Annotated[
        float | None, Option(help="For an autoencoder: the mean squared error that alarms.")
    ] = None,
    outputs: Annotated[
        str, list_option("For any other model: names for its output values; _ skips one.")
    ] = "",
    stateful: Annotated[bool, Option("--stateful", help="Keep an LSTM's state between windows.")] = False,
    feedback: Annotated[
        str, list_option("Output tensors that feed input tensors, from 0.", "OUT:IN,...")
    ] = "",
) -> None:
    """Make a sixc model of your own TFLite file."""
    from sixc_models import training
    from sixc_models.runtime.model import model_file as opened
    from sixc_models.training.trained import write_whole

    try:
        centres, spreads = ([float(number) for number in split_list(listed)] for listed in (mean, std))
        pairs = [(int(pair.partition(":")[0]), int(pair.partition(":")[2])) for pair in split_list(feedback)]
    except ValueError:
        raise ConfigError(
            "--mean and --std take numbers such as 0.5,9.8, and --feedback pairs such as 1:1"
        ) from None
    wrapping = training.Wrapping(
        inputs=split_list(inputs), rate_hz=rate, window=window, hop=hop, layout=layout
    )
    wrapping = replace(wrapping, mean=centres, std=spreads, stateful=stateful, feedback=pairs)
    wrapping = replace(wrapping, labels=split_list(labels), threshold=threshold, outputs=split_list(outputs))
    with opened(model_file) as content:
        write_whole(output, training.wrap(content, wrapping).content)
    show(output)


def _train(task: Task, job: Job, reading: ReadOptions, settings: dict[str, Any]) -> None:
    from sixc_models.runtime.inspection import example_config
    from sixc_models.training import read_recording
    from sixc_models.training.procedure import procedure_of
    from sixc_models.training.rendering import print_report, progress_bar

    if reading.columns:
        named = [value for value in settings.values() if value and isinstance(value, str)]
        reading = replace(reading, columns=[*reading.columns, *named])
    with progress_bar() as progress:
        progress("Reading", 0)
        recordings = [read_recording(file, reading) for file in job.files]
        learn = procedure_of(task.name).train
        trained = learn(recordings, window=job.window, seed=job.seed, progress=progress, **settings)
        trained.save(job.output)
        progress("Testing the model", 0.95)
        _write_page(trained.report, job.output.name, job.report)
    print_report(trained.report)
    print(f"\nWrote {job.output} and {job.report}. To use it, add this to device.toml:\n")
    print(example_config(trained.model, job.output.name))


def _write_page(report: "Report", title: str, path: Path) -> None:
    from sixc_models.training.rendering import html_report
    from sixc_models.training.trained import write_whole

    write_whole(path, html_report(report, title).encode())


def _refuse_overwriting(sources: Sequence[Path], *targets: Path) -> None:
    taken = {source.resolve() for source in sources}
    for target in targets:
        if target.resolve() in taken:
            raise ConfigError(
                f"writing {target} would overwrite another file of this command: give another name"
            )
        taken.add(target.resolve())


def _print_facts(path: Path, gather: Callable[[bytes], list[tuple[str, str]]]) -> None:
    from sixc_models.runtime.model import model_file

    with model_file(path) as content:
        facts = gather(content)
    width = max(len(name) for name, _ in facts)
    for name, fact in facts:
        print(f"{name:{width}}  {fact if fact.isprintable() else ascii(fact)}")
