"""Private keys of the cloud and the gateways. Devices have none, and do without `cryptography`."""

from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sixc_core.errors import StorageError
from sixc_core.runtime.folders import write_private


def private_key(file: Path) -> ec.EllipticCurvePrivateKey:
    """The key in this file, which is made on first use."""
    if not file.exists():
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_private(file, pem)
    try:
        key = serialization.load_pem_private_key(file.read_bytes(), None)
    except ValueError:
        raise StorageError(f"{file} is damaged: restore it from a backup") from None
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key
