"""What has changed since 1.1.0. Each subject has one function, which `upgrade` calls."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
