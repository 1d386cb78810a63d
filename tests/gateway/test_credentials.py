"""A gateway starts only with the key that its certificate names."""

import threading

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from sixc_cloud.platform.auth.authority import Authority
from sixc_core.errors import StorageError
from sixc_core.trust.identity import Admission, Identity, IdentityFile
from sixc_core.trust.keys import private_key
from sixc_gateway.credentials import _public_key, obtain


def start(folder):
    return obtain(folder, None, threading.Event())


@pytest.fixture
def key_file(tmp_path):
    """Of a gateway that has started once."""
    certificate, key = Authority(tmp_path).certify_cloud(["127.0.0.1"])
    admission = Admission("g1", "plant", certificate.read_text())
    IdentityFile(tmp_path).save(Identity(1, admission, "secret", "ca", ("a:1",), ""))
    start(tmp_path)
    return key


def damage(file):
    file.write_bytes(b"\0" * 100)


def swap(file):
    file.unlink()
    private_key(file)


@pytest.mark.parametrize(
    "harm", [damage, swap, lambda file: file.unlink()], ids=["damaged", "another", "deleted"]
)
def test_key_is_replaced_from_its_spare(key_file, harm):
    key = key_file.read_bytes()
    harm(key_file)
    start(key_file.parent).server_context()
    assert key_file.read_bytes() == key
    assert {file.stat().st_mode & 0o777 for file in key_file.parent.glob("key.pem*")} == {0o600}


def test_without_a_spare_the_error_names_a_way_out_that_works(key_file):
    for file in key_file.parent.glob("key.pem*"):
        damage(file)
    with pytest.raises(StorageError, match=r"key.pem .* `sixc enroll gateway plant`"):
        start(key_file.parent)
    assert "PUBLIC KEY" in _public_key(key_file)  # as a join does
    load_pem_private_key(key_file.read_bytes(), None)
