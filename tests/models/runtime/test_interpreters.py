"""32-bit Arm has only tflite-runtime with NumPy 1. It runs here in an environment of its own."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from uv import find_uv_bin

from sixc_models.training import Wrapping, wrap

CHECKOUT = Path(__file__).parents[3]
PACKAGES = ["tflite-runtime==2.14.0", "numpy==1.24.4", "msgspec", "flatbuffers"]
RUN = """
import numpy as np
from sixc_models import Model
from sixc_models.runtime.network import runtime
assert runtime().__package__ == "tflite_runtime"
model, given = Model.load("m.tflite"), np.load("given.npz")
model.self_test()
np.save("found.npy", model.stream().push(given["times"], given["values"])[1])
"""


@pytest.fixture(scope="session")
def old_python():
    folder = CHECKOUT / "build/tflite-runtime"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp := folder / "packages.txt").exists() or stamp.read_text() != str(PACKAGES):
            base = sys.executable if sys.version_info < (3, 12) else "3.11"
            uv = [find_uv_bin(), "--quiet"]
            if subprocess.run(
                [*uv, "venv", "--clear", "--no-python-downloads", "-p", base, folder], check=False
            ).returncode:
                pytest.skip("tflite-runtime needs Python 3.11")
            subprocess.run([*uv, "pip", "install", "-p", folder, *PACKAGES], check=True)
            stamp.write_text(str(PACKAGES))
    environment = os.environ | {"PYTHONPATH": f"{CHECKOUT / 'core'}:{CHECKOUT / 'models'}"}

    def run(script, cwd):
        command = [folder / "bin/python", "-c", script]
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)

    return run


def compare(old_python, folder, model, times, values):
    (folder / "m.tflite").write_bytes(model.content)
    np.savez(folder / "given.npz", times=times, values=values)
    done = old_python(RUN, folder)
    assert done.returncode == 0, done.stderr
    return np.load(folder / "found.npy"), model.stream().push(times, values)[1]


def test_every_task_gives_the_same_results_in_both(old_python, each_example, tmp_path):
    model, recording = each_example[0].model, each_example[1]
    found, expected = compare(old_python, tmp_path, model, recording.times, recording.select(model.inputs))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("name", ["kws_ref_model", "ad01_int8", "vww_96_int8"])
def test_a_wrapped_model_passes_its_self_test_in_both(old_python, recordings, tmp_path, name):
    model = wrap((recordings / f"tflite/mlperf-tiny/{name}.tflite").read_bytes(), Wrapping(inputs=["x"]))
    found, expected = compare(
        old_python, tmp_path, model, np.arange(model.window), np.full((1, model.window), 0.5)
    )
    np.testing.assert_allclose(found, expected, atol=0.1 * np.abs(expected).max())


def test_a_cut_file_never_reaches_the_interpreter_that_it_would_crash(old_python, example, tmp_path):
    content = example("forecast")[0].content
    (tmp_path / "m.tflite").write_bytes(content[:-200])
    done = old_python(RUN, tmp_path)
    assert done.returncode == 1
    assert "DataError: cannot use the model m.tflite: it is cut short or damaged" in done.stderr


def test_a_cut_file_from_elsewhere_crashes_only_a_child(old_python, recordings, tmp_path):
    content = (recordings / "tflite/mlperf-tiny/ad01_int8.tflite").read_bytes()
    (tmp_path / "m.tflite").write_bytes(content[: len(content) // 2])
    done = old_python(
        "from sixc_models.runtime.probe import probe; probe(open('m.tflite', 'rb').read())", tmp_path
    )
    assert done.returncode == 1
    assert "DataError" in done.stderr


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ("import numpy; numpy.__version__ = '2.1.0'", "pip install 'numpy<2'"),
        ("import sys; sys.modules['tflite_runtime'] = None", "pip install ai-edge-litert"),
    ],
)
def test_an_interpreter_that_cannot_work_says_what_to_install(old_python, tmp_path, fault, advice):
    assert (
        advice
        in old_python(f"{fault}\nfrom sixc_models.runtime.network import runtime; runtime()", tmp_path).stderr
    )
