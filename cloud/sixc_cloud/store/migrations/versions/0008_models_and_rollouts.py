"""The model registry and roll-outs."""

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    pass
