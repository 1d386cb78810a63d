import pytest

from chaos.faults import CARD_FAULTS
from chaos.run import run


@pytest.mark.timeout(900)
def test_promise_holds_under_one_fault_of_each_kind(tmp_path):
    verdict, faults = run(tmp_path, seed=1, faults=36, devices=1, longest=1)
    assert len(faults.keys() - CARD_FAULTS) == 20
    assert verdict.times_an_output_had_to_be_off > 0
    assert verdict.holds, verdict
