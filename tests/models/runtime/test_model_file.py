import msgspec
import numpy as np
import pytest
from ai_edge_litert import interpreter, schema_py_generated
from msgspec.structs import replace

from sixc_core.errors import DataError, NewerFormatError
from sixc_models import Model
from sixc_models.runtime.container import attach_metadata
from sixc_models.runtime.metadata import Features
from sixc_models.training import Recording, predict, train_anomaly

from support.signals import machine


def rewritten(model, **changes):
    return attach_metadata(model.content, msgspec.json.encode(replace(model.metadata, **changes)))


def test_a_model_is_a_small_full_int8_tflite_file(each_example):
    content = each_example[0].content
    plain = interpreter.Interpreter(model_content=content)
    plain.allocate_tensors()
    plain.invoke()
    assert {tensor["dtype"] for tensor in plain.get_tensor_details()} == {np.int8, np.int32}
    parsed = schema_py_generated.ModelT.InitFromPackedBuf(content)
    assert [entry.name for entry in parsed.metadata] == [b"sixc", b"sixc_checksum"]
    assert len(content) < 100_000
    Model(content).self_test()


def test_the_metadata_describes_the_training_data(example):
    metadata = example("anomaly")[0].model.metadata
    assert metadata.training.rows == 3000
    draught = metadata.inputs[2]
    assert (draught.mean, draught.deviation, draught.quantiles[10]) == pytest.approx((5, 1, 5), abs=0.1)


def test_every_cut_and_every_flipped_byte_is_refused(example):
    content = example("cluster")[0].content
    for place in range(0, len(content), 3):
        for broken in (
            content[:place],
            content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :],
        ):
            with pytest.raises(DataError):
                Model(broken)


def test_errors_name_the_file(tmp_path):
    with pytest.raises(DataError, match=r"absent\.tflite: No such file"):
        Model.load(tmp_path / "absent.tflite")
    (tmp_path / "notes.tflite").write_text("not a model at all")
    with pytest.raises(DataError, match=r"notes\.tflite: it is not a TFLite model"):
        Model.load(tmp_path / "notes.tflite")


def test_a_newer_format_asks_for_an_upgrade(example):
    with pytest.raises(NewerFormatError, match="upgrade"):
        Model(attach_metadata(example("anomaly")[0].content, b'{"format": 2, "inputs": "anything"}'))


@pytest.mark.parametrize("kinds", [("mean",), ("unheard of",), ("bands",)])
def test_metadata_that_does_not_fit_the_network_is_refused(example, kinds):
    with pytest.raises(DataError, match="does not fit"):
        Model(rewritten(example("anomaly")[0].model, features=Features(kinds)))


@pytest.mark.parametrize("part", ["features", "outputs"])
def test_the_self_test_notices_other_results(example, part):
    model = example("forecast")[0].model
    expected = model.metadata.self_test
    shifted = replace(expected, **{part: [1.5 * value for value in getattr(expected, part)]})
    with pytest.raises(DataError, match="self-test failed"):
        Model(rewritten(model, self_test=shifted)).self_test()


def test_a_model_trained_on_an_export_fits_any_sensor():
    def export(*headings):
        source = machine()
        return Recording(
            [each.replace(".", "_") for each in headings], source.times, source.values, headings=headings
        )

    model = train_anomaly([export("pump.current", "pump.flow", "pump.draught")]).model
    assert model.inputs == ("current", "flow", "draught")
    other = export("spare.current", "spare.flow", "spare.draught")
    np.testing.assert_array_equal(predict(model, other).values, predict(model, machine()).values)


def test_the_widest_recording_still_gives_a_small_model():
    names = [f"a_rather_long_sensor_name_{n}" for n in range(64)]
    values = np.random.default_rng(0).normal(size=(64, 600))
    assert len(train_anomaly([Recording(names, np.arange(600) * 10**9, values)]).content) < 100_000
