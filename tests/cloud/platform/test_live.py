"""Open pages get their events, and cannot hold up the cloud or each other."""

import asyncio
import json

import numpy as np

from sixc_cloud.platform.live.events import Live
from sixc_cloud.platform.web.middleware import Pacing
from sixc_core.data.batch import Batch

from support.scripted_fleet import AIR


async def opened(live, *filters):
    stream = live.stream(*filters)
    assert b"event: hello" in await anext(stream)
    return stream


def events(chunk):
    lines = [event.split("\n") for event in chunk.decode().strip().split("\n\n")]
    return [(kind.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for kind, data in lines]


def test_a_page_gets_every_alert_but_only_the_readings_it_shows():
    async def scenario():
        live = Live()
        fleet, device = await opened(live, None, {"a"}), await opened(live, {"b"})
        for name in "ab":
            live.publish_readings(name, Batch.row(AIR, 0, [1]))
            live.publish("alert", name, {"device": name})
        return [
            [(kind, data["device"]) for kind, data in events(await anext(each))] for each in (fleet, device)
        ]

    assert asyncio.run(scenario()) == [
        [("readings", "a"), ("alert", "a"), ("alert", "b")],
        [("readings", "b"), ("alert", "b")],
    ]


def test_thinning_keeps_the_spike_and_the_last_reading():
    async def scenario():
        live, values = Live(), np.zeros((1, 5000))
        stream = await opened(live)
        values[0, [1234, 4999]] = 9, 2
        live.publish_readings("a", Batch(AIR, np.arange(5000), values))
        return events(await anext(stream))[0][1]["values"]["air.temperature"]

    shown = asyncio.run(scenario())
    assert (len(shown) < 250, max(shown), shown[-1]) == (True, 9, 2)


def test_stalled_page_is_cut_off_while_the_others_miss_nothing():
    async def scenario():
        live, received = Live(), 0
        stalled, attentive = await opened(live), await opened(live)
        for _ in range(50):
            live.publish("status", None, "x" * 100_000)
            received += len(events(await anext(attentive)))
        return received, sum([len(chunk) async for chunk in stalled])

    received, held_bytes = asyncio.run(scenario())
    assert (received, held_bytes < 2_500_000) == (50, True)


def test_background_requests_take_turns_and_a_stalled_reader_holds_up_nobody():
    async def scenario():
        started, work_done, never = [], asyncio.Event(), asyncio.Event()

        async def app(scope, _receive, send):
            started.append(scope["path"])
            await work_done.wait()
            await send({})

        def request(path, *headers):
            scope = {"type": "http", "method": "GET", "path": path, "headers": headers}
            return asyncio.create_task(pacing(scope, None, lambda _: never.wait()))

        pacing, background = Pacing(app), (b"x-background", b"1")
        tasks = [request("first", background), request("second", background), request("click")]
        await asyncio.sleep(0)
        assert started == ["first", "click"]
        work_done.set()
        async with asyncio.timeout(30):
            while "second" not in started:
                await asyncio.sleep(0.001)
        assert not any(task.done() for task in tasks)

    asyncio.run(scenario())
