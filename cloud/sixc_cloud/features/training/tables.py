"""The tables of labels, trainings and their schedules."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from sixc_cloud.platform.db.tables import metadata

labels = Table(
    "labels",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("label", Text, nullable=False),
    Column("fault", Boolean, nullable=False),
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Index("labels_by_time", "device_id", "first_time"),
)

trainings = Table(
    "trainings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("recipe", JSON, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("deploy", Boolean, nullable=False),
    Column("retraining_id", Integer),  # no key, as a training outlasts its schedule
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("finished", BigInteger, index=True),
    Column("rollout_id", Integer),
)

training_steps = Table(
    "training_steps",
    metadata,
    Column("training_id", ForeignKey("trainings.id"), primary_key=True),
    Column("device_id", ForeignKey("machines.id"), primary_key=True),
    Column("state", Text, nullable=False, index=True),
    Column("progress", Double, nullable=False, default=0),
    Column("reason", Text, nullable=False, default=""),
    Column("notes", JSON, nullable=False, default=[]),
    Column("digest", Text),
)

retrainings = Table(
    "retrainings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("device_id", ForeignKey("machines.id")),
    Column("tag", Text, nullable=False),
    Column("every_s", BigInteger, nullable=False),
    Column("look_back_s", BigInteger, nullable=False),
    Column("due", BigInteger, nullable=False),
    Column("training_id", ForeignKey("trainings.id")),  # the latest
    Column("author", Text, nullable=False),
)
