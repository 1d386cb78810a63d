"""A gateway that is stopped may be replaced by an old copy, so it first delivers what it can."""

from contextlib import closing

from sixc_core.data.durations import Duration

from support.chain import Chain


def test_stopped_gateway_delivers_what_waited_for_its_flush_and_takes_no_more(tmp_path):
    with closing(Chain(tmp_path, flush=Duration(60))) as chain:
        chain.connect_gateway()
        chain.connect_device()
        for _ in range(2):
            chain.flow(2)
            chain.measure()
        chain.flow(2)
        assert len(chain.stored()) < 2
        chain.gateway.stop()
        chain.flow(0.25)
        chain.measure()
        chain.flow(2)
        assert [value for value, _ in chain.stored()] == [0, 1]
        assert chain.device.outbox.queue().size_bytes
