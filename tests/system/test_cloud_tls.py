"""A cloud that serves HTTPS: with the fleet's own CA, and with a public certificate."""

import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Thread

import httpx2
import pytest

from sixc.client import Client
from sixc_cloud.platform.auth.authority import Authority
from sixc_cloud.server import CloudOptions
from sixc_core.errors import UnreachableError
from sixc_core.runtime.addresses import Address
from sixc_core.trust.https import Peer
from sixc_core.trust.tls import cloud_context
from sixc_core.trust.tokens import api_token

from support.site import Site


def start_with_certificate(site, issuer):
    """On loopback the cloud uses TLS only when it is given a certificate."""
    certificate, key = issuer.certify_cloud(["127.0.0.1"])
    site.url = f"https://127.0.0.1:{site.port}"
    site.api = httpx2.Client(base_url=site.url, verify=cloud_context(issuer.pem), trust_env=False)
    site.start_cloud("--certificate", certificate, "--key", key)


def test_command_line_and_gateway_trust_the_fleets_ca_with_no_set_up(tmp_path):
    (tmp_path / "cloud").mkdir()
    with Site(tmp_path) as site:
        start_with_certificate(site, Authority(tmp_path / "cloud"))
        site.start_gateway()
        assert "online" in site.sixc("status").stdout
        assert "Logged in" in site.sixc("login", site.url, input=site.token).stdout
        by_password = site.sixc("login", site.url, "--user", "ann", input="a password", check=False)
        assert "log in without --user" in by_password.stderr
        with pytest.raises(UnreachableError, match="certificate is not accepted"):
            Client(site.url, api_token(b"another fleet's fingerprint 0000", b"secret")).call("GET", "devices")


def test_public_certificate_is_verified_as_usual(tmp_path):
    (tmp_path / "public").mkdir()
    with Site(tmp_path) as site:
        start_with_certificate(site, Authority(tmp_path / "public"))
        assert "certificate is not accepted" in site.sixc("status", check=False).stderr
        site.environment["SSL_CERT_FILE"] = str(tmp_path / "public" / "ca.pem")
        site.start_gateway()
        assert "online" in site.sixc("status").stdout


def test_certificate_from_the_future_makes_the_error_name_the_clock(tmp_path):
    issuer = Authority(tmp_path, valid_from=datetime.now(UTC) + timedelta(days=365))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*issuer.certify_cloud(["127.0.0.1"]))
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def shake_hands():
            with listener.accept()[0] as connection, suppress(OSError):
                tls.wrap_socket(connection, server_side=True)

        Thread(target=shake_hands, daemon=True).start()
        with pytest.raises(UnreachableError, match="this machine's clock says"):
            Peer(f"https://127.0.0.1:{listener.getsockname()[1]}", cloud_context(issuer.pem)).call("GET", "/")


@pytest.mark.parametrize(
    ("host", "encrypted"), [("127.0.0.1", False), ("localhost", False), ("0.0.0.0", True), ("::", True)]
)
def test_only_loopback_is_plain(tmp_path, host, encrypted):
    assert CloudOptions(tmp_path, Address(host, 1)).uses_tls == encrypted
