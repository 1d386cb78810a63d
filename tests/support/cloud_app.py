"""The cloud's application in this process, on a clock that the test moves. No gateway is connected."""

import re
import time

from starlette.testclient import TestClient

from sixc_cloud.app import FEATURES, build_app
from sixc_cloud.features.staging.job import move_on
from sixc_cloud.features.staging.steps import Timers
from sixc_cloud.machines.enrolment import admit
from sixc_cloud.machines.presence import record_hello
from sixc_cloud.machines.records import find
from sixc_cloud.platform.cloud import Cloud
from sixc_core.data.durations import SECOND
from sixc_core.protocol import wire
from sixc_core.runtime.clock import UTC, Anchor
from sixc_core.trust.identity import JoinRequest
from sixc_core.trust.tokens import JoinToken, verifier

from support.postgres import chosen_database

PASSWORD = "correct horse battery"
URL = "http://127.0.0.1"


class CloudApp:
    def __init__(self, folder):
        self.now = time.time_ns()
        self.ticks = 0
        self.cloud = self._open_cloud(folder)
        self.timers = Timers(self.cloud.ticks)
        self.app = build_app(self.cloud)
        self.admin = self.client(self.cloud.admin_token)

    def _open_cloud(self, folder):
        return Cloud(FEATURES, folder, (URL,), chosen_database(folder), lambda: self.now, lambda: self.ticks)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cloud.database.close()

    def wait(self, seconds):
        self.now += round(seconds * SECOND)
        self.ticks += round(seconds * SECOND)

    def move_on(self):
        """One round of the job that stages changes."""
        move_on(self.cloud, self.timers)

    def client(self, token=None, address="127.0.0.1"):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return TestClient(self.app, URL, headers=headers, follow_redirects=False, client=(address, 1))

    def call(self, method, path, body=None, **query):
        reply = self.admin.request(method, f"/api/{path}", json=body, params=query)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def add_user(self, name, role):
        self.call("POST", "users", {"name": name, "role": role, "password": PASSWORD})

    def token(self, role, **fields):
        return self.call("POST", "tokens", {"name": f"{role} script", "role": role, **fields})["token"]

    def browser(self, **form):
        """Signed in, and sending the CSRF token as a page's script does."""
        client = self.client()
        assert client.post("/login", data=form).status_code == 303
        return with_csrf(client)

    def join(self, kind, name, gateway="plant"):
        token = self.call("POST", f"{kind}s", {"name": name, "gateway": gateway})["token"]
        request = JoinRequest(JoinToken.parse(token, kind).secret, verifier(token))
        with self.cloud.transaction() as context:
            site = find(context.connection, "gateway", gateway).id if kind == "device" else None
            machine = admit(context, request, site)
        if kind == "gateway":
            self.hello(name, wire.Site(wire.Entrance(("127.0.0.1",), 1, 2)))
        return machine

    def hello(self, gateway, site, queue_bytes=0, **fields):
        health = wire.Health(1, "1", 1, True, wire.Queue(queue_bytes), **fields)
        with self.cloud.transaction() as context:
            hello, until = wire.Hello(0, Anchor(1, 0, UTC), health, site), self.now + 60 * SECOND
            machine = find(context.connection, "gateway", gateway)
            record_hello(context, machine, hello, until=until, clash=False)


def with_csrf(client):
    page = client.get("/settings/account").text
    client.headers["X-CSRF-Token"] = re.search(r'name="csrf-token" content="(\w+)"', page)[1]
    return client
