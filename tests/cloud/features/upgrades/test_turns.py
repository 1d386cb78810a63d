"""Whose turn it is in an upgrade."""

from msgspec.structs import replace

from sixc_cloud.features.staging.stages import advance, holdups
from sixc_cloud.features.staging.steps import Timers
from sixc_cloud.features.upgrades.steps import UpgradeStep
from sixc_core.protocol.wire import Applied, Health

OLD = Health(run=1, version="1.0", started=0, clock_exact=True)
ON_TRIAL = replace(OLD, version="2.0", release=Applied(reason="on trial"))
NEW = replace(OLD, version="2.0", release=Applied("2.0#7"))
WENT_BACK = replace(OLD, release=Applied("", "2.0#7", "it crashed"))


class Fleet:
    """Gateways are named in capitals, and a device after its gateway."""

    def __init__(self, names, offline=""):
        self.steps = {
            name: UpgradeStep(
                change_id=7,
                version="2.0",
                machine_id=hash(name),
                kind="gateway" if name.isupper() else "device",
                machine=name,
                gateway_id=None if name.isupper() else hash(name[0].upper()),
                revoked=False,
                online=name not in offline.split(),
                health=OLD,
            )
            for name in names.split()
        }

    def asked(self, **reports):
        for name, health in reports.items():
            self.steps[name].health = health
        advance(list(self.steps.values()), 0, Timers())
        return " ".join(name for name, step in self.steps.items() if step.state == "watched")


def test_one_gateway_and_one_device_go_first_and_devices_follow_their_gateway():
    fleet = Fleet("A B a1 a2 b1")
    assert fleet.asked() == "A"
    assert fleet.asked(A=ON_TRIAL) == "A"
    assert fleet.asked(A=NEW) == "B a1"
    assert sorted(holdups(list(fleet.steps.values())).values()) == [
        "a1 goes first",
        "its gateway B goes before it",
    ]
    assert fleet.asked(a1=NEW) == "B a2"
    assert fleet.asked(B=NEW) == "a2 b1"


def test_the_first_is_an_online_one_and_offline_ones_are_asked_after_it():
    fleet = Fleet("a1 a2 a3", offline="a1")
    assert fleet.asked() == "a2"
    assert fleet.asked(a2=NEW) == "a1 a3"


def test_a_first_one_that_falls_silent_holds_up_the_rest():
    fleet = Fleet("a1 a2")
    assert fleet.asked() == "a1"
    fleet.steps["a1"].online = False
    assert fleet.asked() == "a1"
    fleet.steps["a1"].revoked = True
    assert fleet.asked() == "a2"


def test_only_a_failure_of_the_first_stops_the_others():
    fleet = Fleet("A a1")
    fleet.asked()
    assert fleet.asked(A=WENT_BACK) == ""
    assert [(step.state, step.reason) for step in fleet.steps.values()] == [
        ("failed", "it crashed"),
        ("halted", "A went first and failed"),
    ]
    fleet = Fleet("a1 a2 a3")
    fleet.asked()
    fleet.asked(a1=NEW)
    assert fleet.asked(a2=WENT_BACK) == "a3"


def test_neither_an_earlier_refusal_nor_a_machine_that_had_the_version_counts():
    fleet = Fleet("a1 a2 a3")
    assert fleet.asked(a1=NEW, a2=replace(OLD, release=Applied("", "2.0#6", "no network"))) == "a2"


def test_a_released_machine_says_what_it_does_in_its_reason():
    old = Applied(reason="installing: it tries again, as: no network")
    assert (old.activity, old.delay) == ("installing", "it tries again, as: no network")
    assert not Applied("", "2.0#7", "installing it took too long").activity
