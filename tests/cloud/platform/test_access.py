"""Every route and page, whoever wrote it, refuses a caller who lacks its role."""

import re
from pathlib import Path

import pytest
from fastapi.routing import APIRoute

import sixc_cloud
from sixc_cloud import app
from sixc_cloud.platform.auth.caller import Role
from sixc_cloud.platform.web.dependencies import Requires
from sixc_cloud.platform.web.middleware import MAX_BODY_BYTES, SAFE_METHODS

from support.cloud_app import CloudApp

PUBLIC = {
    "GET /healthz",
    "GET /ca.pem",
    "GET /login",
    "POST /login",
    "GET /login/{secret}",
    "POST /api/login",
    # These check a join token or a gateway's secret.
    "POST /join/gateway",
    "POST /join/device",
}
OWN_AFFAIRS = {
    "PUT /api/me/password",
    "POST /api/logout",
    "POST /api/tokens",
    "DELETE /api/tokens/{token_id}",
}
ADMINS_ALONE = re.compile(
    r"\w+ /(api|settings)/(users|audit|sign-in-links).*|(POST|PUT|PATCH|DELETE) /api/(tags|gateways).*"
    r"|(POST|PUT|PATCH|DELETE) /api/devices(/\{name\}(/config|/revoke)?)?"
)


def required_role(dependant):
    own = dependant.call.role if isinstance(dependant.call, Requires) else 0
    return max([own, *map(required_role, dependant.dependencies)])


ROUTES = {
    f"{method} {route.path_format}": required_role(route.dependant)
    for router in app.routers_of(app.FEATURES)
    for route in router.routes
    if isinstance(route, APIRoute)
    for method in route.methods
}
GUARDED = {route: role for route, role in ROUTES.items() if route not in PUBLIC and " /static/" not in route}


@pytest.fixture(scope="module")
def cloud_app(tmp_path_factory):
    with CloudApp(tmp_path_factory.mktemp("cloud")) as cloud_app:
        yield cloud_app


def attempt(client, route, **options):
    method, path = route.split()
    return client.request(method, re.sub(r"{\w+}", "1", path), **options)


def test_every_operation_of_the_openapi_document_is_among_those_tried(cloud_app):
    paths = cloud_app.admin.get("/openapi.json").json()["paths"]
    documented = {f"{method.upper()} {path}": paths[path][method] for path in paths for method in paths[path]}
    assert set(documented) <= set(ROUTES)
    assert {route for route, operation in documented.items() if not operation.get("security")} <= PUBLIC


def test_every_route_names_a_role_and_viewers_change_only_their_own_affairs():
    assert [route for route, role in GUARDED.items() if not role] == []
    changing = {route: role for route, role in GUARDED.items() if route.split()[0] not in SAFE_METHODS}
    assert {route for route, role in changing.items() if role < Role.OPERATOR} == OWN_AFFAIRS
    assert {role for route, role in GUARDED.items() if ADMINS_ALONE.fullmatch(route)} == {Role.ADMIN}


def test_stranger_is_refused_or_led_to_the_sign_in_page(cloud_app):
    stranger = cloud_app.client()
    for route in GUARDED:
        reply = attempt(stranger, route)
        if route.startswith("GET") and not re.match("GET /(api/|metrics|openapi)", route):
            assert (route, reply.status_code, reply.headers["Location"][:6]) == (route, 303, "/login")
        else:
            assert (route, reply.status_code) == (route, 401)


def test_wrong_token_is_refused_everywhere(cloud_app):
    impostor = cloud_app.client(cloud_app.cloud.admin_token[:-1] + "!")
    assert {attempt(impostor, route).status_code for route in GUARDED} == {401}


@pytest.mark.parametrize("role", [Role.VIEWER, Role.OPERATOR])
def test_lower_role_is_refused_with_a_token_and_with_a_session(cloud_app, role):
    token = cloud_app.token(role.label)
    for client in cloud_app.client(token), cloud_app.browser(token=token):
        for route in (route for route, needed in GUARDED.items() if needed > role):
            reply = attempt(client, route)
            assert (route, reply.status_code, "needs the role" in reply.text) == (route, 403, True)


def test_session_changes_nothing_without_its_own_csrf_token(cloud_app):
    browser, other = (cloud_app.browser(token=cloud_app.cloud.admin_token) for _ in range(2))
    del browser.headers["X-CSRF-Token"]
    for route in (route for route in GUARDED if route.split()[0] not in SAFE_METHODS):
        for headers in {}, {"X-CSRF-Token": other.headers["X-CSRF-Token"]}:
            reply = attempt(browser, route, headers=headers)
            assert (route, reply.status_code, "CSRF" in reply.text) == (route, 403, True)


@pytest.mark.parametrize("headers", [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:81"}])
def test_another_site_cannot_sign_a_browser_in(cloud_app, headers):
    reply = cloud_app.client().post("/login", data={"token": cloud_app.cloud.admin_token}, headers=headers)
    assert (reply.status_code, dict(reply.cookies)) == (403, {})


@pytest.mark.parametrize("path", ["/login", "/api/me", "/nowhere"])
def test_every_answer_has_a_policy_that_allows_no_inline_script(cloud_app, path):
    headers = cloud_app.client().get(path).headers
    policy = dict(part.strip().split(" ", 1) for part in headers["Content-Security-Policy"].split(";"))
    assert policy.get("script-src", policy["default-src"]) == "'self'"
    assert policy["frame-ancestors"] == "'none'"
    assert (headers["X-Content-Type-Options"], headers["Cache-Control"]) == ("nosniff", "no-store")


def test_no_template_has_a_script_that_the_policy_would_block():
    inline = re.compile(r"<script(?![^>]*(\bsrc=|application/json))|\son[a-z]+=[\"']")
    templates = list(Path(sixc_cloud.__file__).parent.rglob("*.html"))
    assert templates
    assert [file.name for file in templates if inline.search(file.read_text())] == []


@pytest.mark.parametrize("path", ["/login", "/api/login"])
@pytest.mark.parametrize("announced", [True, False])
def test_oversized_body_is_refused(cloud_app, path, announced):
    body = b"name=" + b"x" * MAX_BODY_BYTES
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = cloud_app.client().post(path, content=body if announced else iter([body]), headers=headers)
    assert (reply.status_code, reply.json()["detail"]) == (413, "this request may have at most 1.0 MB")


def test_every_link_of_the_navigation_leads_to_a_page(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        cloud_app.join("gateway", "plant")
        cloud_app.join("device", "pump")
        for link in (link for feature in app.FEATURES for link in feature.navigation):
            path = "/devices/pump" * (link.menu == "device") + link.path
            assert cloud_app.admin.get(path, follow_redirects=True).status_code == 200, path
