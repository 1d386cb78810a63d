"""The fleet's certificate authority. Its certificates hold from 1970, so a wrong clock locks nobody out."""

import hmac
import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sixc_core.errors import ConfigError, StorageError
from sixc_core.runtime.folders import write_private
from sixc_core.trust.keys import private_key
from sixc_core.trust.tls import fingerprint, gateway_hostname

_FROM, _UNTIL = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)


class Authority:
    def __init__(self, folder: Path, valid_from: datetime = _FROM) -> None:
        self._folder, self._valid_from = folder, valid_from
        file, key_file = folder / "ca.pem", folder / "ca-key.pem"
        if file.exists() and not key_file.exists():
            raise StorageError(
                f"{key_file} is missing, and the fleet trusts no other: restore it from a backup"
            )
        self._key = private_key(key_file)
        identifier = x509.SubjectKeyIdentifier.from_public_key(self._key.public_key())
        self._name = _name(f"sixc fleet {identifier.digest.hex()[:8]}")
        if not file.exists():
            write_private(
                file, self._sign(self._name, self._key.public_key(), _signs_certificates()).encode()
            )
        self.pem = file.read_text()
        self.fingerprint = fingerprint(self.pem)

    def certify_gateway(self, key: str, public_key_pem: str) -> str:
        try:
            public_key = serialization.load_pem_public_key(public_key_pem.encode())
        except (ValueError, UnsupportedAlgorithm):
            public_key = None
        if not isinstance(public_key, ec.EllipticCurvePublicKey):
            raise ConfigError("a gateway joins with an elliptic-curve public key")
        return self._sign(_name(f"sixc gateway {key}"), public_key, _serves([gateway_hostname(key)]))

    def certify_cloud(self, hosts: Iterable[str]) -> tuple[Path, Path]:
        """A certificate file and a key file. They are renewed at each start, as the addresses may change."""
        file, key_file = self._folder / "certificate.pem", self._folder / "key.pem"
        certificate = self._sign(_name("sixc cloud"), private_key(key_file).public_key(), _serves(hosts))
        write_private(file, certificate.encode())
        return file, key_file

    def seal(self, content: bytes) -> bytes:
        """Proof to this fleet's cloud alone that the content is its own."""
        secret = self._key.private_numbers().private_value.to_bytes(66)
        return hmac.digest(secret, content, "sha256")[:16]

    def _sign(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePublicKey,
        purpose: list[tuple[x509.ExtensionType, bool]],
    ) -> str:
        builder = x509.CertificateBuilder(
            self._name, subject, key, x509.random_serial_number(), self._valid_from, _UNTIL
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension, critical in [*purpose, *((identifier, False) for identifier in identifiers)]:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _signs_certificates() -> list[tuple[x509.ExtensionType, bool]]:
    usage = x509.KeyUsage(
        False,
        False,
        False,
        False,
        False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    return [(x509.BasicConstraints(ca=True, path_length=0), True), (usage, True)]


def _serves(hosts: Iterable[str]) -> list[tuple[x509.ExtensionType, bool]]:
    return [
        (x509.BasicConstraints(ca=False, path_length=None), True),
        (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
        (x509.SubjectAlternativeName(map(_host, dict.fromkeys(hosts))), False),
    ]


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
