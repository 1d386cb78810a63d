"""An entry of the catalogue must say what its task's code does."""

import inspect

import pytest

from sixc_core.errors import ConfigError
from sixc_models import training
from sixc_models.catalogue import CLOUD_SETTINGS, HORIZON, TASKS, TRAINABLE


@pytest.mark.parametrize("name", TRAINABLE)
def test_settings_are_the_keywords_of_the_training_function(name):
    keywords = inspect.signature(getattr(training, f"train_{name}")).parameters
    own = keywords.keys() - {"recordings", "window", "seed", "progress"}
    required = {each: keywords[each].default is inspect.Parameter.empty for each in own}
    assert required == {each.name: each.required for each in TASKS[name].settings}


@pytest.mark.parametrize("name", TRAINABLE)
def test_outputs_are_the_channels_of_a_trained_model(example, name):
    model = example(name)[0].model
    assert (model.task, tuple(each.name for each in model.outputs)) == (name, TASKS[name].outputs)


def test_tasks_that_share_a_field_of_the_api_share_its_setting():
    offered = {each for task in TASKS.values() for each in task.settings if each.title}
    assert offered == set(CLOUD_SETTINGS.values())


@pytest.mark.parametrize("horizon", [0, 10_001])
def test_a_number_beyond_its_limits_is_refused(horizon):
    with pytest.raises(ConfigError, match=f"--horizon {horizon} is out of range: give 1 to 10,000"):
        HORIZON.check(horizon)
