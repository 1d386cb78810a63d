"""What all tables share. Times are nanoseconds since 1970, UTC, unless their name says seconds."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Integer, MetaData

Row = sa.Row[*tuple[Any, ...]]

metadata = MetaData()

# SQLite numbers rows by itself only in a column of exactly this type.
RowId = BigInteger().with_variant(Integer, "sqlite")
