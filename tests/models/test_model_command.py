import csv
import io
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from sixc_models import Model
from sixc_models.training import Recording, predict, read_recording, train_classify
from sixc_models.training.predictions import predictions_csv
from sixc_models.training.rendering import html_report

from support.browser import MARKUP, PHONE, chromium, fits_the_window
from support.signals import machine, recording, write_csv

TASKS = {
    "anomaly": (["--ignore", "state"], ["score", "anomaly"], "alarm_rate"),
    "classify": (["--label", "State", "--columns", "current,flow"], ["label", "confidence"], "accuracy"),
    "forecast": (["--target", "flow", "--horizon", 3, "--window", 9], ["step_1", "step_2", "step_3"], "mse"),
    "cluster": (["--ignore", "state"], ["state"], "states"),
}


def parsed(content):
    return list(csv.reader(io.StringIO(content if isinstance(content, str) else b"".join(content).decode())))


@pytest.mark.parametrize("task", TASKS)
def test_from_a_recording_to_predictions(sixc_model, tmp_path, task):
    options, columns, metric = TASKS[task]
    path = write_csv(tmp_path / "pump.csv", machine(900, labelled=True))
    printed = sixc_model("train", task, path, "-o", "pump.tflite", *options)
    assert "Results" in printed
    assert (
        next(iter(tomllib.loads(printed.partition("device.toml:")[2])["models"].values()))["file"]
        == "pump.tflite"
    )
    assert "Size, bytes" in (tmp_path / "pump.report.html").read_text()
    model = Model.load(tmp_path / "pump.tflite")
    header, *rows = parsed(sixc_model("predict", "pump.tflite", path))
    assert header == ["time", *columns]
    assert [len(rows), rows[0][0]] == [900, "2024-03-09T16:00:00Z"]
    windows = model.metadata.head.patience if task == "anomaly" else 1
    assert [n for n, row in enumerate(rows) if not all(row)] == list(range(model.window + windows - 2))
    expected = predict(model, read_recording(path))[columns[-1]]
    np.testing.assert_allclose([float(row[-1] or "nan") for row in rows], expected, atol=0.01)
    assert metric in json.loads(sixc_model("eval", "pump.tflite", path, "--json"))["metrics"]
    assert re.search(f"task +{task}", sixc_model("show", "pump.tflite"))


def test_a_file_without_times_is_read_at_the_models_rate(sixc_model, example, tmp_path):
    trained, healthy = example("vibration")
    trained.save(tmp_path / "m.tflite")
    np.savetxt(tmp_path / "raw.txt", healthy.values.T[:, ::-1], header="z y x")
    rows = parsed(sixc_model("predict", "m.tflite", "raw.txt"))
    assert (rows[2][0], rows[-1][2]) == ("1970-01-01T00:00:00.001250Z", "0")


def test_detail_adds_the_band_of_a_forecast(example):
    trained, unseen = example("forecast")
    header, *_, last = parsed(predictions_csv(trained.model, unseen, detail=True))
    cells = dict(zip(header, last, strict=True))
    assert float(cells["low_8"]) < float(cells["step_8"]) < float(cells["high_8"])


def test_a_long_forecast_is_printed_as_computed(example):
    trained, unseen = example("forecast")
    values = np.tile(unseen.values, 8)
    long = Recording(unseen.names, np.arange(values.shape[1]) * unseen.period_ns, values)
    printed = [
        [float(cell or "nan") for cell in row[1:]] for row in parsed(predictions_csv(trained.model, long))[1:]
    ]
    np.testing.assert_allclose(np.array(printed).T, predict(trained.model, long).values, atol=0.00051)


def test_wrap_show_and_bench(sixc_model, recordings):
    original = recordings / "tflite/tflite-micro/micro_speech_quantized.tflite"
    assert "int8[1, 1960]" in sixc_model("show", original)
    assert "2 = yes" in sixc_model(
        "wrap", original, "-o", "m.tflite", "--inputs", "x", "--labels", "quiet,other,yes,no"
    )
    assert "rows to decision" in sixc_model("bench", "m.tflite")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "anomaly", "absent.csv", "-o", "m.tflite"], "absent.csv: cannot read it"),
        (["train", "anomaly", "pump.csv", "-o", "pump.csv"], "would overwrite"),
        (["train", "anomaly", "pump.csv", "-o", "pump.csv/m.tflite"], "cannot write"),
        (["show", "pump.csv"], "not a TFLite model"),
    ],
)
def test_a_users_error_is_one_line(sixc_model, tmp_path, arguments, message):
    write_csv(tmp_path / "pump.csv", machine(300))
    (line,) = sixc_model(*arguments, fails=True).splitlines()
    assert message in line


def test_help_imports_no_numpy():
    script = "import sys, sixc.commands.model; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_labels_stay_text_in_the_page_and_in_the_csv(example):
    level = np.arange(400) // 20 % 2
    source = recording(
        a=level + np.sin(np.arange(400)) / 9, texts={"y": np.array(["a,b", MARKUP], object)[level]}
    )
    trained = train_classify([source], label="y")
    assert {row[1] for row in parsed(predictions_csv(trained.model, source))[1:]} == {"a,b", f"'{MARKUP}"}
    with chromium() as browser:
        page, requests = browser.new_page(viewport=PHONE), []
        page.on("request", lambda sent: requests.append(sent.url))
        for report in (*(example(task)[0].report for task in TASKS), trained.report):
            page.set_content(html_report(report, MARKUP))
            assert fits_the_window(page)
            assert page.inner_text("h1") == MARKUP
            assert page.locator("svg path.c0").first.bounding_box()["width"] > 100
        assert page.locator("img, b, script").count() == 0
        assert page.get_by_role("rowheader", name=MARKUP).count() == 2
        assert not requests


def test_the_python_example_of_the_manual_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    for name, seed in (("healthy.csv", 0), ("today.csv", 1)):
        write_csv(tmp_path / name, machine(900, seed, labelled=True))
    script = re.search(r"```python\n(from sixc_models .*?)```", manual, re.DOTALL)[1]
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "raised 0 incidents" in done.stdout
