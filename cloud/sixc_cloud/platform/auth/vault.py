"""The fleet's CA and the admin token. They are files in the data folder.

On PostgreSQL the database has them too, so that another cloud process starts from an empty folder.
"""

import secrets
from pathlib import Path

import sqlalchemy as sa

from sixc_cloud.platform.auth.authority import Authority
from sixc_cloud.platform.auth.tables import shared_secrets
from sixc_cloud.platform.db.database import Database
from sixc_core.errors import StorageError
from sixc_core.runtime.folders import write_private
from sixc_core.trust.tokens import api_token

_CA, _TOKEN = "ca.pem", "admin-token"
FILES = ("ca-key.pem", _TOKEN, _CA)
"""In the order of writing: a folder that has the CA's certificate has had the rest."""


def open_vault(folder: Path, database: Database) -> tuple[Authority, str]:
    """Made at the first start. Deleting the token's file revokes it: the next start makes another."""
    with database.write() as connection:
        if database.is_shared:
            _fetch(connection, folder)
        authority, file = Authority(folder), folder / _TOKEN
        if not file.exists() or not file.read_text().strip():
            write_private(file, api_token(authority.fingerprint, secrets.token_bytes(24)).encode() + b"\n")
        connection.execute(shared_secrets.delete())
        if database.is_shared:
            rows = [{"name": name, "content": (folder / name).read_bytes()} for name in FILES]
            connection.execute(shared_secrets.insert(), rows)
    return authority, file.read_text().strip()


def replace_admin_token(folder: Path, database: Database) -> str:
    (folder / _TOKEN).unlink(missing_ok=True)
    return open_vault(folder, database)[1]


def _fetch(connection: sa.Connection, folder: Path) -> None:
    shared: dict[str, bytes] = dict(connection.execute(sa.select(shared_secrets)).all())
    used = (folder / _CA).exists()
    if shared and used and (folder / _CA).read_bytes() != shared[_CA]:
        raise StorageError(f"{folder} has the CA of another fleet than this database: choose another --data")
    for name in FILES if shared else ():
        if not used or (folder / name).exists() or name != _TOKEN:
            write_private(folder / name, shared[name])
