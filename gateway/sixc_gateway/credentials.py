"""The gateway's identity, and the key and certificate that it shows to devices."""

import logging
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sixc_core.errors import ConfigError, StorageError, UnreachableError
from sixc_core.runtime.folders import write_private
from sixc_core.runtime.stored import spare_of
from sixc_core.trust.identity import Identity, IdentityFile
from sixc_core.trust.tokens import JoinToken

log = logging.getLogger(__name__)

_RETRY_S = 1


@dataclass(frozen=True)
class Credentials:
    identity: Identity
    certificate_file: Path
    key_file: Path

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate_file, self.key_file)
        return context


def obtain(folder: Path, token: JoinToken | None, stopping: threading.Event) -> Credentials | None:
    """Join if there is a new token, for as long as it takes. None if the gateway was stopped first."""
    file, key_file = IdentityFile(folder), folder / "key.pem"
    if token and not file.joined_with(token) and not _join(file, token, _public_key(key_file), stopping):
        return None
    if not (identity := file.load()):
        raise ConfigError(
            "this gateway has not joined a cloud: add --join with a token from `sixc enroll gateway`"
        )
    certificate_file, certificate = folder / "certificate.pem", identity.admission.certificate.encode()
    if not certificate_file.exists() or certificate_file.read_bytes() != certificate:
        write_private(certificate_file, certificate)
    return _with_intact_key(Credentials(identity, certificate_file, key_file))


def _with_intact_key(wanted: Credentials) -> Credentials:
    """The key and its spare mend each other. With a bad key the broker would only restart for ever."""
    files = (wanted.key_file, spare_of(wanted.key_file))
    intact = [file for file in files if _fits(replace(wanted, key_file=file))]
    if not intact:
        raise StorageError(
            f"{wanted.key_file} is damaged or missing: restore it from a backup, or add --join with a new "
            f"token from `sixc enroll gateway {wanted.identity.admission.name}`"
        )
    if wanted.key_file not in intact:
        log.warning("%s is damaged or missing; using its spare", wanted.key_file)
    for file in set(files) - set(intact):
        with suppress(OSError):  # the card may be read-only
            write_private(file, intact[0].read_bytes())
    return replace(wanted, key_file=intact[0])


def _fits(credentials: Credentials) -> bool:
    try:
        credentials.server_context()
    except PermissionError:
        raise
    except OSError:
        return False
    return True


def _join(file: IdentityFile, token: JoinToken, public_key: str, stopping: threading.Event) -> bool:
    problem = ""
    while not stopping.is_set():
        try:
            log.info("joined as %s", file.join(token, public_key).admission.name)
        except UnreachableError as error:
            if problem != (problem := str(error)):
                log.warning("cannot join yet: %s; trying again", problem)
            stopping.wait(_RETRY_S)
        else:
            return True
    return False


def _public_key(key_file: Path) -> str:
    """Only a run that joins needs these libraries, which take 10 MB."""
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    from sixc_core.trust.keys import private_key

    try:
        key = private_key(key_file).public_key()
    except StorageError:  # the join certifies a new key as well as an old one
        key_file.unlink()
        key = private_key(key_file).public_key()
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
