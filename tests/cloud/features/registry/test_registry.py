"""The model registry, through the API and across a copy of the store."""

import subprocess
import sys
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_cloud.features.registry.pieces import PIECE_BYTES, content_of, read_piece
from sixc_cloud.features.registry.summary import metadata_of
from sixc_cloud.features.registry.versions import Origin, register
from sixc_cloud.platform.db.database import Database, local_url
from sixc_cloud.platform.db.transfer import copy_store
from sixc_core.errors import DataError
from sixc_core.protocol.deployment import MAX_DEPLOYED_BYTES
from sixc_models.runtime.container import Builder

from support.cloud_app import CloudApp
from support.model_fleet import digest_of, model_file


@pytest.fixture
def cloud_app(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        yield cloud_app


def upload(client, content, name="health"):
    return client.post("/api/models", params={"name": name}, content=content)


def test_a_version_is_named_by_its_content_and_never_changes(cloud_app):
    first = upload(cloud_app.admin, model_file(1)).json()
    assert (first["digest"], first["id"]) == (digest_of(1), digest_of(1)[:10])
    assert (first["summary"]["task"], first["has_report"]) == ("anomaly", False)
    cloud_app.wait(60)
    assert upload(cloud_app.admin, model_file(1), "other").json() == first
    assert (
        cloud_app.call("GET", "models")
        == [first]
        == [cloud_app.call("GET", f"models/{first['id'][:4].upper()}")]
    )
    assert cloud_app.admin.get(f"/api/models/{first['id']}/file").content == model_file(1)
    cloud_app.call("DELETE", f"models/{first['id']}")
    assert cloud_app.admin.get(f"/api/models/{first['id']}/file").status_code == 404


def test_a_bad_file_gives_its_reason_and_is_recorded_nowhere(cloud_app):
    builder, good = Builder(), model_file(1)
    for content, expected in [
        (good[: len(good) // 2], "cut short or damaged"),
        (good[:-1] + bytes([good[-1] ^ 1]), "cut short or damaged"),
        (b"", "not a TFLite model"),
        (b"time,current\n1,2\n", "not a TFLite model"),
        (builder.finish(builder.table((0, "Uint32", 3))), "sixc model wrap"),
        (bytes(MAX_DEPLOYED_BYTES + 1), "at most"),
    ]:
        reply = upload(cloud_app.admin, content)
        assert reply.is_client_error
        assert expected in reply.json()["detail"]
    assert upload(cloud_app.client(cloud_app.token("operator")), good).status_code == 403
    assert cloud_app.call("GET", "models") == []
    assert "uploaded" not in cloud_app.admin.get("/api/audit").text


@given(st.integers(0, len(model_file(1)) - 1), st.integers(1, 255), st.booleans())
def test_no_damaged_file_passes(position, bits, cut):
    damaged = bytearray(model_file(1))
    damaged[position] ^= bits
    with pytest.raises(DataError):
        metadata_of(bytes(damaged[:position] if cut else damaged))


def test_the_cloud_reads_a_model_without_the_interpreter_or_the_training_libraries():
    script = (
        "import sys, sixc_cloud.server; from sixc_cloud.features.registry.summary import metadata_of;"
        "metadata_of(sys.stdin.buffer.read());"
        "print({'ai_edge_litert', 'tflite_runtime', 'sklearn', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=model_file(1)).strip() == b"set()"


def test_reports_are_sandboxed_and_an_upload_shows_its_metadata_as_text(cloud_app):
    pump = cloud_app.join("gateway", "plant") and cloud_app.join("device", "pump")
    origin = Origin(pump.id, ["pump.current"], 10**18, 2 * 10**18, {"window": 8})
    with cloud_app.cloud.database.write() as connection:
        register(
            connection, model_file(1), name="health", author="a", now=1, origin=origin, report_html="<p>ü"
        )
    version = cloud_app.call("GET", f"models/{digest_of(1)}")
    assert (version["device"], version["settings"]) == ("pump", {"window": 8})
    uploaded = upload(cloud_app.admin, model_file(2, method="<script>alert(1)</script>")).json()
    stored, made = (cloud_app.admin.get(f"/api/models/{each['id']}/report") for each in (version, uploaded))
    assert stored.text == "<p>ü"
    assert "&lt;script&gt;" in made.text
    assert "Input<td>a" in made.text
    for reply in (stored, made):
        assert reply.headers["content-security-policy"].startswith("sandbox; default-src 'none'")


def test_a_large_file_is_read_in_any_pieces_and_survives_a_copy_of_the_store(cloud_app, tmp_path):
    content = model_file(1, method="".join(sha256(b"%d" % n).hexdigest() for n in range(5000)))
    digest = upload(cloud_app.admin, content).json()["digest"]
    (tmp_path / "copy").mkdir()
    copy = Database(local_url(tmp_path / "copy"))
    copy_store(cloud_app.cloud.database, copy)
    with copy.read() as connection:
        assert content_of(connection, digest) == content
        for offset, size in [(0, 10), (PIECE_BYTES - 1, 2), (5, 2 * PIECE_BYTES), (len(content) - 3, 10)]:
            assert read_piece(connection, digest, offset, size) == content[offset : offset + size]
        assert read_piece(connection, digest, len(content), 10) == b""
    copy.close()
