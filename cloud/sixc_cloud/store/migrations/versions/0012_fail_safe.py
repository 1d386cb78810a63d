"""What the cloud needs to keep alerts and protections in force through faults."""

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    pass
