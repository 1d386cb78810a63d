import pytest

from sixc_cloud.platform.db.tables import metadata

from support.cloud_app import PASSWORD, URL, CloudApp, with_csrf


@pytest.fixture
def cloud_app(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        yield cloud_app


def works(client):
    return client.get("/api/me").status_code == 200


def sign_in(client, name="ann", password=PASSWORD):
    return client.post("/login", data={"name": name, "password": password})


def test_first_admin_is_led_to_make_an_account_and_goes_on_as_it(cloud_app):
    browser = cloud_app.client()
    assert "Admin token" in browser.get("/login").text
    reply = browser.post("/login", data={"token": f" {cloud_app.cloud.admin_token}\n"})
    assert reply.headers["Location"] == "/welcome"
    assert {"HttpOnly", "SameSite=lax"} <= set(reply.headers["Set-Cookie"].split("; "))
    with_csrf(browser).post("/welcome", json={"name": "Ann", "password": PASSWORD, "role": "admin"})
    assert browser.get("/api/me").json() == {"name": "ann", "role": "admin"}


def test_cookie_of_an_encrypted_cloud_stays_off_plain_http(cloud_app):
    cloud_app.cloud.urls = ("https://cloud.example",)
    reply = cloud_app.client().post("/login", data={"token": cloud_app.cloud.admin_token})
    assert "Secure" in reply.headers["Set-Cookie"].split("; ")


def test_password_is_accepted_as_other_keyboards_type_it_and_its_name_too(cloud_app):
    cloud_app.call("POST", "users", {"name": "ann", "password": "caf\u00e9 au lait"})
    assert sign_in(cloud_app.client(), " Ann ", "cafe\u0301 au lait").status_code == 303


def test_wrong_password_and_unknown_name_get_the_same_answer(cloud_app):
    cloud_app.add_user("ann", "viewer")
    for name, password in ("ann", "wrong"), ("bob", PASSWORD), ("bob", ""):
        reply = sign_in(cloud_app.client(), name, password)
        assert (reply.status_code, dict(reply.cookies)) == (403, {})
        assert "The name or the password is wrong" in reply.text


def test_guessing_is_throttled_without_locking_the_user_out_elsewhere(cloud_app):
    cloud_app.add_user("ann", "viewer")
    guesser = cloud_app.client(address="127.0.0.2")
    assert [sign_in(guesser, password="guess").status_code for _ in range(6)] == [403] * 5 + [429]
    assert guesser.post("/api/login", json={"name": "ANN", "password": PASSWORD}).status_code == 429
    assert sign_in(cloud_app.client()).status_code == 303
    cloud_app.wait(31)
    assert sign_in(guesser).status_code == 303


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/alerts?a=1", "/alerts?a=1"), ("//b.example", "/"), ("/\\b.example", "/"), ("/\t/b.example", "/")],
)
def test_sign_in_leads_on_to_own_pages_only(cloud_app, wanted, reached):
    reply = cloud_app.client().post(
        "/login", params={"next": wanted}, data={"token": cloud_app.token("viewer")}
    )
    assert reply.headers["Location"] == reached


def test_link_signs_in_many_until_it_expires_and_is_no_bearer_token(cloud_app):
    url = cloud_app.call("POST", "sign-in-links", {"valid_s": 60, "role": "viewer"})["url"]
    first, second, late = (cloud_app.client() for _ in range(3))
    for browser in first, second:
        browser.get(url)
        assert browser.get("/api/me").json() == {"name": "sign-in link", "role": "viewer"}
    assert not works(cloud_app.client(url.removeprefix(f"{URL}/login/")))
    cloud_app.wait(61)
    assert "expired" in late.get(url).text
    assert not any(map(works, (first, second, late)))


def test_session_ends_at_sign_out_and_after_thirty_days(cloud_app):
    leaving, staying = (cloud_app.browser(token=cloud_app.cloud.admin_token) for _ in range(2))
    assert leaving.post("/api/logout").status_code == cloud_app.admin.post("/api/logout").status_code == 204
    assert (works(leaving), works(staying), works(cloud_app.admin)) == (False, True, True)
    cloud_app.wait(30 * 86_400 + 1)
    assert not works(staying)


def test_revoking_a_token_ends_all_that_was_made_with_it(cloud_app):
    token = cloud_app.token("admin")
    browser, linked = cloud_app.browser(token=token), cloud_app.client()
    child = cloud_app.client(browser.post("/api/tokens", json={"name": "child"}).json()["token"])
    linked.get(cloud_app.client(token).post("/api/sign-in-links").json()["url"])
    everyone = [cloud_app.client(token), browser, child, linked]
    assert all(map(works, everyone))
    cloud_app.call("DELETE", f"tokens/{cloud_app.call('GET', 'tokens')[-1]['id']}")
    assert not any(map(works, everyone))


def test_token_cannot_make_one_that_is_stronger_or_lasts_longer(cloud_app):
    script = cloud_app.client(cloud_app.token("operator", valid_s=60))
    assert script.post("/api/tokens", json={"name": "more", "role": "admin"}).status_code == 403
    child = cloud_app.client(script.post("/api/tokens", json={"name": "longer"}).json()["token"])
    assert works(child)
    cloud_app.wait(61)
    assert (works(script), works(child)) == (False, False)


def test_user_sees_and_revokes_only_their_own_tokens(cloud_app):
    cloud_app.add_user("ann", "viewer")
    ann, others = (
        cloud_app.browser(name="ann", password=PASSWORD),
        cloud_app.client(cloud_app.token("viewer")),
    )
    ann.post("/api/tokens", json={"name": "hers"})
    hers, theirs = cloud_app.call("GET", "tokens")
    assert (ann.get("/api/tokens").json(), others.get("/api/tokens").json()) == ([hers], [])
    assert ann.delete(f"/api/tokens/{theirs['id']}").status_code == 404
    assert ann.delete(f"/api/tokens/{hers['id']}").status_code == 204


def test_new_role_and_removal_reach_a_users_sessions_and_tokens(cloud_app):
    cloud_app.add_user("ann", "admin")
    browser = cloud_app.browser(name="ann", password=PASSWORD)
    script = cloud_app.client(browser.post("/api/tokens", json={"name": "backup"}).json()["token"])
    assert browser.delete("/api/users/ann").status_code == 409
    cloud_app.call("PATCH", "users/ann", {"role": "viewer"})
    assert script.get("/api/me").json() == {"name": "ann (backup)", "role": "viewer"}
    assert browser.get("/api/users").status_code == 403
    cloud_app.call("DELETE", "users/ann")
    assert (works(browser), works(script)) == (False, False)


def test_new_password_needs_the_current_one_and_signs_other_browsers_out(cloud_app):
    cloud_app.add_user("ann", "viewer")
    here, elsewhere = (cloud_app.browser(name="ann", password=PASSWORD) for _ in range(2))
    change = {"current": PASSWORD, "password": "another long one"}
    assert here.put("/api/me/password", json=change | {"current": "guess"}).status_code == 403
    assert here.put("/api/me/password", json=change).status_code == 204
    assert (works(here), works(elsewhere)) == (True, False)
    cloud_app.call("PATCH", "users/ann", {"password": PASSWORD})
    assert not works(here)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"name": "ann", "password": "short"}, "at least 10 characters"),
        ({"name": "admin token", "password": PASSWORD}, "cannot be a user's name"),
        ({"name": "ann", "password": PASSWORD, "role": "root"}, "role: "),
    ],
)
def test_bad_user_is_refused_without_echoing_the_password(cloud_app, user, cause):
    reply = cloud_app.admin.post("/api/users", json=user)
    assert reply.is_client_error
    assert cause in reply.json()["detail"]
    assert user["password"] not in reply.text


def test_new_admin_token_ends_the_old_ones_sessions_and_keeps_scripts_working(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        old, script = cloud_app.cloud.admin_token, cloud_app.token("viewer")
        cookies = cloud_app.browser(token=old).cookies
    for replaced in False, True:
        if replaced:
            (tmp_path / "admin-token").unlink()
        with CloudApp(tmp_path) as cloud_app:
            browser = cloud_app.client()
            browser.cookies = cookies
            assert works(browser) == works(cloud_app.client(old)) == (not replaced)
            assert works(cloud_app.client(script))


def test_database_holds_no_secret(cloud_app, tmp_path):
    cloud_app.add_user("ann", "viewer")
    link = cloud_app.call("POST", "sign-in-links")["url"].rpartition("/")[2]
    cookies = cloud_app.browser(name="ann", password=PASSWORD).cookies.values()
    secrets = [PASSWORD, link, cloud_app.token("viewer"), cloud_app.cloud.admin_token, *cookies]
    # Not `shared_secrets`, where the processes of a cloud on PostgreSQL find their CA and admin token.
    with cloud_app.cloud.database.read() as connection:
        tables = [table for table in metadata.tables.values() if table.name != "shared_secrets"]
        stored = repr([tuple(row) for table in tables for row in connection.execute(table.select())]).encode()
    stored += b"".join(file.read_bytes() for file in tmp_path.glob("cloud.sqlite*"))
    assert b"$argon2id$" in stored
    assert [secret for secret in secrets if secret.encode() in stored] == []


def test_audit_log_says_who_changed_what_and_not_what_was_refused(cloud_app):
    cloud_app.add_user("ann", "admin")
    ann = cloud_app.browser(name="ann", password=PASSWORD)
    for name in "plant", "other":
        ann.post("/api/gateways", json={"name": name})
    assert ann.patch("/api/gateways/plant", json={"name": "other", "tags": ["a"]}).status_code == 409
    ann.patch("/api/gateways/plant", json={"name": "north"})
    found = cloud_app.call("GET", "audit", search="ANN plant")
    assert [" ".join(list(entry.values())[2:]).strip() for entry in found] == [
        "ann renamed gateway plant to north",
        "ann made a join token for gateway plant",
    ]
    assert cloud_app.call("GET", "audit", search="plant", before=found[0]["id"]) == found[1:]
    assert cloud_app.call("GET", "audit", search="%") == []
