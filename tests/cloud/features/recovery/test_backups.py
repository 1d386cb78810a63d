"""Backups from before checkpoints, and copying a store."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

from sixc_cloud.app import FEATURES
from sixc_cloud.features.storage.backup import DATABASE, restore_backup
from sixc_cloud.machines.records import cloud_machine_id
from sixc_cloud.platform.auth.vault import FILES
from sixc_cloud.platform.db.database import Database, local_url
from sixc_cloud.platform.db.transfer import copy_store


def test_backup_of_an_earlier_release_is_restored(fleet, tmp_path):
    with closing(sqlite3.connect(tmp_path / DATABASE)) as database:
        database.executescript((Path(__file__).parents[3] / "formats" / "cloud-0011.sql").read_text())
    with tarfile.open(tmp_path / "old.tar", "w") as archive:
        for file in (tmp_path / DATABASE, *(fleet.cloud.folder / name for name in FILES)):
            archive.add(file, file.name)
    assert restore_backup(FEATURES, tmp_path / "old.tar", tmp_path / "restored").differences == []
    fleet.restore(tmp_path / "old.tar")
    assert fleet.stored("pump") == list(range(16))


def test_store_that_has_only_had_alerts_about_itself_counts_as_empty(fleet, tmp_path):
    with closing(Database(local_url(tmp_path))) as target:
        with target.write() as connection:
            cloud_machine_id(connection)
        assert copy_store(fleet.cloud.database, target) > 0
