import numpy as np
import pytest
from ai_edge_litert import schema_py_generated
from ai_edge_litert.interpreter import Interpreter

from sixc_core.errors import ConfigError, DataError
from sixc_models.runtime import inspection
from sixc_models.runtime.container import Builder
from sixc_models.training import Wrapping, wrap
from sixc_models.training.export import Dense, Layer

from support.signals import START_NS

RUNNABLE = [
    "coral/keras_lstm_mnist_ptq",
    "coral/mobilenet_v1_0.25_128_quant",
    "coral/split_concat",
    "mlperf-tiny/ad01_int8",
    "mlperf-tiny/kws_ref_model",
    "mlperf-tiny/kws_ref_model_float32",
    "mlperf-tiny/model_ToyCar_quant_fullint",
    "mlperf-tiny/pretrainedResnet_quant",
    "mlperf-tiny/vww_96_int8",
    "tflite-micro/hello_world_float",
    "tflite-micro/hello_world_int8",
    "tflite-micro/micro_speech_quantized",
    "tflite-micro/simple_add_model",
    "tflite-micro/trained_lstm_int8",
    "tflite-support/coco_ssd_mobilenet_v1_quant",
]


@pytest.fixture
def foreign(recordings):
    return lambda name: (recordings / f"tflite/{name}.tflite").read_bytes()


def passing_through(size):
    return Dense([Layer(np.eye(size), np.zeros(size))]).quantise([(-12.8, 12.7)] * 2)


def results(model, values):
    values = np.array(values, float)
    return model.stream().push(START_NS + np.arange(values.shape[1]) * model.period_ns, values)[1]


@pytest.mark.parametrize("name", RUNNABLE)
def test_any_model_can_be_wrapped_shown_and_timed(foreign, name):
    model = wrap(foreign(name), Wrapping(inputs=["x"], outputs=["first"]))
    assert np.isfinite(results(model, np.ones((1, model.window)))).all()
    assert dict(inspection.describe(model.content))["self-test"] == "passed"
    assert "µs median" in dict(inspection.measure(foreign(name), seconds=0))["network"]


@pytest.mark.parametrize("name", ["hello_world_int8", "hello_world_float"])
def test_inputs_and_outputs_are_scaled(foreign, name):
    model = wrap(
        foreign(f"tflite-micro/{name}"), Wrapping(inputs=["degrees"], std=[180 / np.pi], outputs=["sine"])
    )
    np.testing.assert_allclose(results(model, [[0, 30, 90, 270]]), [[0, 0.5, 1, -1]], atol=0.13)


def test_a_classifier_gives_what_the_interpreter_does(foreign):
    content, labels = foreign("mlperf-tiny/kws_ref_model_float32"), list("abcdefghijkl")
    rows = np.random.default_rng(0).normal(0, 5, (49, 10)).astype(np.float32)
    plain = Interpreter(model_content=content)
    plain.allocate_tensors()
    plain.set_tensor(plain.get_input_details()[0]["index"], rows[None, ..., None])
    plain.invoke()
    expected = plain.get_tensor(plain.get_output_details()[0]["index"])[0]
    model = wrap(content, Wrapping(inputs=[f"band {n}" for n in range(10)], labels=labels))
    np.testing.assert_allclose(results(model, rows.T)[:, 0], [expected.argmax(), expected.max()], atol=1e-5)


def test_logits_become_probabilities():
    model = wrap(passing_through(3), Wrapping(inputs=["a", "b", "c"], labels=["p", "q", "r"]))
    np.testing.assert_allclose(results(model, [[0], [np.log(3)], [0]]), [[1], [0.6]], atol=0.01)


@pytest.mark.parametrize(("layout", "expected"), [("rows", [1, 2, 3, 4]), ("channels", [1, 3, 2, 4])])
def test_layout_and_scaling_per_input(layout, expected):
    model = wrap(passing_through(4), Wrapping(inputs=["a", "b"], layout=layout, mean=[0, 100], std=[1, 10]))
    np.testing.assert_allclose(results(model, [[1, 3], [120, 140]])[:, 0], expected, atol=0.01)


def test_an_autoencoder_alarms_on_what_it_cannot_reproduce():
    model = wrap(passing_through(2), Wrapping(inputs=["a", "b"], threshold=0.5))
    stream = model.stream()
    assert stream.push(np.array([0, 1]), np.array([[1.0, 1], [2, 50]]))[1][1].tolist() == [0, 1]
    assert stream.causes() == ["b"]


def test_an_lstm_keeps_its_state_only_if_asked_and_never_across_a_gap(foreign):
    window = np.random.default_rng(0).uniform(0, 1, (28, 28)) * (np.arange(28) > 22)
    names, twice = [f"p{n}" for n in range(28)], np.hstack([window, window])
    forgetful, stateful = (
        wrap(foreign("tflite-micro/trained_lstm_int8"), Wrapping(inputs=names, hop=28, stateful=each))
        for each in (False, True)
    )
    first, second = results(forgetful, twice).T
    assert first.tolist() == second.tolist()
    assert results(stateful, twice)[:, 1].tolist() != first.tolist()
    times = np.r_[:28, 1000:1028] * stateful.period_ns
    assert stateful.stream().push(times, twice)[1][:, 1].tolist() == first.tolist()


def test_an_output_can_feed_an_input(foreign):
    content = foreign("coral/split_concat")
    plain = wrap(content, Wrapping(inputs=["x"], outputs=["first"]))
    fed = wrap(content, Wrapping(inputs=["x"], feedback=[(0, 1)]))
    assert fed.window == plain.window - 64
    outputs = results(fed, np.full((1, 2 * fed.window), 0.5))
    assert outputs[:, 0].tolist() != outputs[:, 1].tolist()


def test_weights_that_a_converter_appended_to_the_file_survive():
    parsed = schema_py_generated.ModelT.InitFromPackedBuf(passing_through(4))
    weights, builder = parsed.buffers[1].data.tobytes(), Builder()
    parsed.buffers[1] = schema_py_generated.BufferT(offset=4096, size=len(weights))
    model = wrap(builder.finish(parsed.Pack(builder)).ljust(4096, b"\0") + weights, Wrapping(inputs=["a"]))
    np.testing.assert_allclose(results(model, [[1, 2, 3, 4]])[:, 0], [1, 2, 3, 4], atol=0.01)


def test_wrapping_again_replaces_the_description():
    first = wrap(passing_through(2), Wrapping(inputs=["a", "b"]))
    assert wrap(first.content, Wrapping(inputs=["c"])).inputs == ("c",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["a", "b", "c"]}, "takes 4 values.*--inputs or --window"),
        ({"inputs": ["a", "b"]}, "--layout"),
        ({"inputs": ["a"], "labels": ["p", "q", "r"]}, "--labels has 3 names"),
        ({"inputs": ["a"], "mean": [1, 2]}, "--mean"),
        ({"inputs": ["a"], "outputs": list("pqrst")}, "gives 4 values"),
        ({"inputs": ["a"], "feedback": [(0, 3)]}, "--feedback"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        wrap(passing_through(4), Wrapping(**options))


def test_unusable_files_get_a_clear_error(foreign):
    whole = foreign("mlperf-tiny/kws_ref_model")
    for content, message in (
        (foreign("tflite-micro/audio_preprocessor_int8"), "SignalWindow.*built-in operators"),
        (whole[: len(whole) // 2], "cut short|copy or convert"),
        (b"time,a\n1,2\n", "not a TFLite model"),
    ):
        for use in (
            inspection.describe,
            inspection.measure,
            lambda given: wrap(given, Wrapping(inputs=["x"])),
        ):
            with pytest.raises(DataError, match=message):
                use(content)
