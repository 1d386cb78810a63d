"""Roll-outs and upgrades that were under way in a store of revision 0011 go on."""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from sixc_cloud.features.rollouts.records import ROLLOUTS
from sixc_cloud.features.staging.progress import status_fields
from sixc_cloud.features.staging.steering import move
from sixc_cloud.features.upgrades.progress import upgrade_status
from sixc_cloud.features.upgrades.records import UPGRADES, wanted_at_site
from sixc_cloud.platform.db import database

from support.postgres import chosen_database

MACHINES = {"plant": None, "a": 1, "b": 1, "c": 1}


def insert(connection, name, *rows):
    """Text and numbers that a row leaves out are empty."""
    table = sa.Table(name, sa.MetaData(), autoload_with=connection)
    needed = [each for each in table.c if not each.nullable and not each.server_default]
    connection.execute(
        table.insert(), [{each.name: each.type.python_type() for each in needed} | row for row in rows]
    )


def released_store(url):
    engine, config = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:")), Config()
    config.set_main_option("script_location", str(database._MIGRATIONS))
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0011")
        for number, (name, site) in enumerate(MACHINES.items(), 1):
            machine = {"id": number, "name": name, "key": name, "gateway_id": site, "online_until": 9}
            insert(connection, "machines", machine | {"kind": "device" if site else "gateway"})
        insert(connection, "upgrades", {"id": 1, "version": "2.0"})
        for number, state, first in (
            (1, "done", True),
            (2, "done", True),
            (3, "asked", False),
            (4, "waiting", False),
        ):
            insert(
                connection,
                "upgrade_steps",
                {"upgrade_id": 1, "machine_id": number, "state": state, "first": first},
            )
        insert(connection, "rollouts", {"id": 1, "name": "health", "attempt": 5, "inputs": {}})
        for number, state in (2, "watched"), (3, "watched"), (4, "passed"):
            step = {"rollout_id": 1, "device_id": number, "state": state, "canary": state == "watched"}
            insert(connection, "rollout_steps", step | {"trial_windows": 12})
    engine.dispose()


def test_an_upgrade_goes_on_and_the_unproven_canaries_of_a_roll_out_hold_the_rest(tmp_path):
    released_store(url := chosen_database(tmp_path))
    store = database.Database(url)
    with store.write() as connection:
        for kind in UPGRADES, ROLLOUTS:
            move(connection, kind, [1], 0)
        assert wanted_at_site(connection, 1) == {"b": "2.0#1", "c": "2.0#1"}
        upgrade = upgrade_status(connection, 1, 0)
        assert [(each.state, each.first) for each in upgrade.machines[:2]] == [("done", True)] * 2
        steps = ROLLOUTS.load(connection, 0)
        assert [step.state for step in steps] == ["watched", "watched", "passed"]
        assert (upgrade.proven, status_fields(ROLLOUTS.find(connection, 1), steps)["proven"]) == (True, False)
    store.close()
