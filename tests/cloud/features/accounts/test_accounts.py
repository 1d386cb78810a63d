import pytest

from sixc_cloud.platform.db.tables import metadata

from support.office import PASSWORD, URL, Office, with_csrf


@pytest.fixture
def office(tmp_path):
    with Office(tmp_path) as office:
        yield office


def works(client):
    return client.get("/api/me").status_code == 200


def sign_in(client, name="ann", password=PASSWORD):
    return client.post("/login", data={"name": name, "password": password})


def test_first_admin_is_led_to_make_an_account_and_goes_on_as_it(office):
    browser = office.client()
    assert "Admin token" in browser.get("/login").text
    reply = browser.post("/login", data={"token": f" {office.cloud.admin_token}\n"})
    assert reply.headers["Location"] == "/welcome"
    assert {"HttpOnly", "SameSite=lax"} <= set(reply.headers["Set-Cookie"].split("; "))
    with_csrf(browser).post("/welcome", json={"name": "Ann", "password": PASSWORD, "role": "admin"})
    assert browser.get("/api/me").json() == {"name": "ann", "role": "admin"}


def test_cookie_of_an_encrypted_cloud_stays_off_plain_http(office):
    office.cloud.urls = ("https://cloud.example",)
    reply = office.client().post("/login", data={"token": office.cloud.admin_token})
    assert "Secure" in reply.headers["Set-Cookie"].split("; ")


def test_password_is_accepted_as_other_keyboards_type_it_and_its_name_too(office):
    office.call("POST", "users", {"name": "ann", "password": "caf\u00e9 au lait"})
    assert sign_in(office.client(), " Ann ", "cafe\u0301 au lait").status_code == 303


def test_wrong_password_and_unknown_name_get_the_same_answer(office):
    office.add_user("ann", "viewer")
    for name, password in ("ann", "wrong"), ("bob", PASSWORD), ("bob", ""):
        reply = sign_in(office.client(), name, password)
        assert (reply.status_code, dict(reply.cookies)) == (403, {})
        assert "The name or the password is wrong" in reply.text


def test_guessing_is_throttled_without_locking_the_user_out_elsewhere(office):
    office.add_user("ann", "viewer")
    guesser = office.client(address="127.0.0.2")
    assert [sign_in(guesser, password="guess").status_code for _ in range(6)] == [403] * 5 + [429]
    assert guesser.post("/api/login", json={"name": "ANN", "password": PASSWORD}).status_code == 429
    assert sign_in(office.client()).status_code == 303
    office.wait(31)
    assert sign_in(guesser).status_code == 303


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/alerts?a=1", "/alerts?a=1"), ("//b.example", "/"), ("/\\b.example", "/"), ("/\t/b.example", "/")],
)
def test_sign_in_leads_on_to_own_pages_only(office, wanted, reached):
    reply = office.client().post("/login", params={"next": wanted}, data={"token": office.token("viewer")})
    assert reply.headers["Location"] == reached


def test_link_signs_in_many_until_it_expires_and_is_no_bearer_token(office):
    url = office.call("POST", "sign-in-links", {"valid_s": 60, "role": "viewer"})["url"]
    first, second, late = (office.client() for _ in range(3))
    for browser in first, second:
        browser.get(url)
        assert browser.get("/api/me").json() == {"name": "sign-in link", "role": "viewer"}
    assert not works(office.client(url.removeprefix(f"{URL}/login/")))
    office.wait(61)
    assert "expired" in late.get(url).text
    assert not any(map(works, (first, second, late)))


def test_session_ends_at_sign_out_and_after_thirty_days(office):
    leaving, staying = (office.browser(token=office.cloud.admin_token) for _ in range(2))
    assert leaving.post("/api/logout").status_code == office.admin.post("/api/logout").status_code == 204
    assert (works(leaving), works(staying), works(office.admin)) == (False, True, True)
    office.wait(30 * 86_400 + 1)
    assert not works(staying)


def test_revoking_a_token_ends_all_that_was_made_with_it(office):
    token = office.token("admin")
    browser, linked = office.browser(token=token), office.client()
    child = office.client(browser.post("/api/tokens", json={"name": "child"}).json()["token"])
    linked.get(office.client(token).post("/api/sign-in-links").json()["url"])
    everyone = [office.client(token), browser, child, linked]
    assert all(map(works, everyone))
    office.call("DELETE", f"tokens/{office.call('GET', 'tokens')[-1]['id']}")
    assert not any(map(works, everyone))


def test_token_cannot_make_one_that_is_stronger_or_lasts_longer(office):
    script = office.client(office.token("operator", valid_s=60))
    assert script.post("/api/tokens", json={"name": "more", "role": "admin"}).status_code == 403
    child = office.client(script.post("/api/tokens", json={"name": "longer"}).json()["token"])
    assert works(child)
    office.wait(61)
    assert (works(script), works(child)) == (False, False)


def test_user_sees_and_revokes_only_their_own_tokens(office):
    office.add_user("ann", "viewer")
    ann, others = office.browser(name="ann", password=PASSWORD), office.client(office.token("viewer"))
    ann.post("/api/tokens", json={"name": "hers"})
    hers, theirs = office.call("GET", "tokens")
    assert (ann.get("/api/tokens").json(), others.get("/api/tokens").json()) == ([hers], [])
    assert ann.delete(f"/api/tokens/{theirs['id']}").status_code == 404
    assert ann.delete(f"/api/tokens/{hers['id']}").status_code == 204


def test_new_role_and_removal_reach_a_users_sessions_and_tokens(office):
    office.add_user("ann", "admin")
    browser = office.browser(name="ann", password=PASSWORD)
    script = office.client(browser.post("/api/tokens", json={"name": "backup"}).json()["token"])
    assert browser.delete("/api/users/ann").status_code == 409
    office.call("PATCH", "users/ann", {"role": "viewer"})
    assert script.get("/api/me").json() == {"name": "ann (backup)", "role": "viewer"}
    assert browser.get("/api/users").status_code == 403
    office.call("DELETE", "users/ann")
    assert (works(browser), works(script)) == (False, False)


def test_new_password_needs_the_current_one_and_signs_other_browsers_out(office):
    office.add_user("ann", "viewer")
    here, elsewhere = (office.browser(name="ann", password=PASSWORD) for _ in range(2))
    change = {"current": PASSWORD, "password": "another long one"}
    assert here.put("/api/me/password", json=change | {"current": "guess"}).status_code == 403
    assert here.put("/api/me/password", json=change).status_code == 204
    assert (works(here), works(elsewhere)) == (True, False)
    office.call("PATCH", "users/ann", {"password": PASSWORD})
    assert not works(here)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"name": "ann", "password": "short"}, "at least 10 characters"),
        ({"name": "admin token", "password": PASSWORD}, "cannot be a user's name"),
        ({"name": "ann", "password": PASSWORD, "role": "root"}, "role: "),
    ],
)
def test_bad_user_is_refused_without_echoing_the_password(office, user, cause):
    reply = office.admin.post("/api/users", json=user)
    assert reply.is_client_error
    assert cause in reply.json()["detail"]
    assert user["password"] not in reply.text


def test_new_admin_token_ends_the_old_ones_sessions_and_keeps_scripts_working(tmp_path):
    with Office(tmp_path) as office:
        old, script = office.cloud.admin_token, office.token("viewer")
        cookies = office.browser(token=old).cookies
    for replaced in False, True:
        if replaced:
            (tmp_path / "admin-token").unlink()
        with Office(tmp_path) as office:
            browser = office.client()
            browser.cookies = cookies
            assert works(browser) == works(office.client(old)) == (not replaced)
            assert works(office.client(script))


def test_database_holds_no_secret(office, tmp_path):
    office.add_user("ann", "viewer")
    link = office.call("POST", "sign-in-links")["url"].rpartition("/")[2]
    cookies = office.browser(name="ann", password=PASSWORD).cookies.values()
    secrets = [PASSWORD, link, office.token("viewer"), office.cloud.admin_token, *cookies]
    # Not `shared_secrets`, where the processes of a cloud on PostgreSQL find their CA and admin token.
    with office.cloud.database.read() as connection:
        tables = [table for table in metadata.tables.values() if table.name != "shared_secrets"]
        stored = repr([tuple(row) for table in tables for row in connection.execute(table.select())]).encode()
    stored += b"".join(file.read_bytes() for file in tmp_path.glob("cloud.sqlite*"))
    assert b"$argon2id$" in stored
    assert [secret for secret in secrets if secret.encode() in stored] == []


def test_audit_log_says_who_changed_what_and_not_what_was_refused(office):
    office.add_user("ann", "admin")
    ann = office.browser(name="ann", password=PASSWORD)
    for name in "plant", "other":
        ann.post("/api/gateways", json={"name": name})
    assert ann.patch("/api/gateways/plant", json={"name": "other", "tags": ["a"]}).status_code == 409
    ann.patch("/api/gateways/plant", json={"name": "north"})
    found = office.call("GET", "audit", search="ANN plant")
    assert [" ".join(list(entry.values())[2:]).strip() for entry in found] == [
        "ann renamed gateway plant to north",
        "ann made a join token for gateway plant",
    ]
    assert office.call("GET", "audit", search="plant", before=found[0]["id"]) == found[1:]
    assert office.call("GET", "audit", search="%") == []
