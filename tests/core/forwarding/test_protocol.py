"""The delivery protocol from send buffer to store, under a schedule that Hypothesis chooses."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from sixc_cloud.readings.compaction import compact
from sixc_core.data.durations import SECOND
from sixc_core.protocol.parcel import Lane

from support.chain import Chain

LINKS = st.sampled_from(["to_gateway", "to_device", "to_cloud", "from_cloud"])
POSITIONS = st.integers(0, 5)


class Delivery(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.chain = Chain(Path(self.folder.name))
        self.chain.connect_gateway()
        self.chain.connect_device()
        self.chain.flow(0.5)
        self.may_be_lost = set()

    @rule(
        rows=st.sampled_from([1, 1, 2, 15, 5000]), lane=st.sampled_from(Lane), seconds=st.sampled_from([0, 1])
    )
    def measure(self, rows, lane, seconds):
        self.chain.measure(rows, lane)
        self.chain.wait(seconds)

    @rule(seconds=st.sampled_from([0.05, 1, 20]))
    def wait(self, seconds):
        self.chain.wait(seconds)

    @rule(
        name=LINKS, position=POSITIONS, fate=st.sampled_from(["arrives", "arrives", "is repeated", "is lost"])
    )
    def message(self, name, position, fate):
        link = getattr(self.chain, name)
        if link.messages:
            payload = link.messages.pop(position % len(link.messages))
            if fate == "is repeated":
                link.messages.append(payload)
            if fate != "is lost":
                self.chain.deliver(link, payload)

    @rule(site=st.booleans(), uplink=st.booleans())
    def links_work(self, site, uplink):
        self.chain.flow(0.5, site=site, uplink=uplink)

    @rule()
    def device_reconnects(self):
        self.chain.connect_device()

    @rule()
    def gateway_reconnects(self):
        self.chain.connect_gateway()

    @rule(reboot=st.booleans())
    def gateway_is_killed(self, reboot):
        self.chain.crash_gateway(reboot=reboot)
        self.chain.connect_gateway()

    @rule()
    def device_is_killed(self):
        """It may lose its last flush + 1 seconds, and nothing before."""
        now = self.chain.device_system.true_time()
        self.may_be_lost |= {value for value, time in self.chain.taken.items() if now - time < 2 * SECOND}
        self.chain.crash_device()
        self.chain.connect_device()

    @rule()
    def chunks_are_merged(self):
        list(compact(self.chain.database, everything=True))

    @invariant()
    def nothing_is_stored_twice(self):
        assert max(Counter(value for value, _ in self.chain.stored()).values(), default=1) == 1

    def teardown(self):
        try:
            self.chain.wait(2)
            self.chain.connect_gateway()
            self.chain.connect_device()
            self.chain.flow(6)
            self.nothing_is_stored_twice()
            stored = {value for value, _ in self.chain.stored()}
            assert set(self.chain.taken) - self.may_be_lost <= stored <= set(self.chain.taken)
            assert (
                self.chain.device.outbox.queue().size_bytes
                == self.chain.gateway.outbox.queue().size_bytes
                == 0
            )
            assert self.may_be_lost or self.chain.losses().missing == 0
        finally:
            self.chain.close()
            self.folder.cleanup()


TestDelivery = Delivery.TestCase
TestDelivery.settings = settings(max_examples=60, stateful_step_count=40)
