import queue
import threading
from contextlib import closing
from types import SimpleNamespace

from sixc_core.forwarding.mqtt import Login, MqttLink

from support.neighbours import OwnBroker
from support.proxy import Proxy


def test_what_the_socket_cannot_take_at_once_follows_whole_and_in_order(tmp_path):
    events = queue.SimpleQueue()
    listener = SimpleNamespace(
        link_up=lambda: events.put("up"),
        link_down=lambda: events.put("down"),
        link_message=lambda _, payload: events.put(payload),
    )
    payloads = [bytes([number]) * 500_000 for number in range(40)]
    with OwnBroker(tmp_path) as broker, closing(Proxy(broker.port)) as proxy:
        login = Login("127.0.0.1", proxy.port, None, "echo", "", "echo", "echo")
        with closing(MqttLink("the broker", lambda: login)) as link:
            threading.Thread(target=link.run, args=[listener], daemon=True).start()
            assert events.get(timeout=60) == "up"
            for payload in payloads:
                link.send(payload)
            assert all(events.get(timeout=60) == payload for payload in payloads)
        assert events.get(timeout=60) == "down"
