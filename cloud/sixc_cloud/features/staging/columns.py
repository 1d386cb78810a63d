"""The columns that the tables of roll-outs, upgrades and config pushes have in common."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Integer, Text


def change_columns() -> list[Column[Any]]:
    return [
        Column("id", Integer, primary_key=True),
        Column("author", Text, nullable=False),
        Column("created", BigInteger, nullable=False),
        Column("halted_by", Text, nullable=False, server_default=""),
    ]


def step_columns() -> list[Column[Any]]:
    """`staging.steps.Step` explains them."""
    return [
        Column("state", Text, nullable=False, index=True),
        Column("since", BigInteger, nullable=False),
        Column("canary", Boolean, nullable=False),
        Column("proven", Boolean, nullable=False),
        Column("silence", Text, nullable=False, server_default=""),
        Column("reason", Text, nullable=False),
    ]
