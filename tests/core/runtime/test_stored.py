"""A file that a tier cannot start without has a spare."""

import pytest

from sixc_core.errors import StorageError
from sixc_core.trust.identity import Admission, Identity, IdentityFile


def test_identity_outlives_damage_to_one_copy_and_ends_with_its_file(tmp_path):
    file, identity = (
        IdentityFile(tmp_path),
        Identity(1, Admission("d1", "pi"), "secret", "ca", ("a:1",), "g1"),
    )
    file.save(identity)
    (tmp_path / "identity.json").write_bytes(b"\0" * 100)
    assert file.load() == identity
    (tmp_path / "identity.json.spare").write_bytes(b"\xff")
    with pytest.raises(StorageError, match="delete it and join again"):
        file.load()
    file.save(identity)
    (tmp_path / "identity.json").unlink()
    assert file.load() is None
