"""The accuracy that docs/models.md promises, by the protocols of the benchmarks."""

import pytest
from bench.models import accuracy, public, weeks
from bench.models.simulated import MACHINES
from bench.models.simulated import weeks as simulate

from sixc_models.training import read_recording, train_classify


@pytest.mark.usefixtures("recordings")
def test_skab_files_that_were_held_out():
    counts = accuracy.skab_counts(held_out=True)
    f1, false_alarms = accuracy.f1_and_false_alarms(counts["int8"])
    assert f1 >= 0.76
    assert false_alarms <= 0.15
    assert f1 >= accuracy.f1_and_false_alarms(counts["float"])[0] - 0.01


def test_occupancy(recordings):
    model = train_classify(
        [read_recording(recordings / "occupancy/datatraining.txt")], label="Occupancy"
    ).model
    for name, required in (("datatest", 0.975), ("datatest2", 0.98)):
        test = read_recording(recordings / f"occupancy/{name}.txt")
        assert accuracy.accuracy(model, [test], "occupancy", slice(None)) >= required


@pytest.mark.usefixtures("recordings")
def test_hapt():
    models, test = (
        accuracy.both(train_classify(public.hapt(test=False), label="activity")),
        public.hapt(test=True),
    )
    int8, exact = (
        accuracy.accuracy(model, test, "activity", slice(127, None, 64)) for model in models.values()
    )
    assert int8 >= max(0.94, exact - 0.01)


@pytest.mark.usefixtures("recordings")
def test_oil_temperature():
    errors = accuracy.ett_errors("ETTh1", 8640)
    assert errors["int8"] <= min(0.055, 1.01 * errors["float"])


@pytest.mark.parametrize("kind", MACHINES)
def test_simulated_weeks_raise_under_one_false_incident_each(kind):
    tally = weeks.Tally()
    for seed in weeks.FRESH_SEEDS[:2]:
        weeks.watch(simulate(kind, seed), tally)
    assert tally.false_incidents < tally.weeks
    assert not tally.missed
