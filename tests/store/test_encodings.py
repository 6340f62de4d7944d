"""A database must be able to hold whatever a tool returns."""

import pytest

from sayso.config import ConfigError
from sayso_testing.model_server import Say


def test_a_database_made_with_no_locale_holds_any_text(team, postgres):
    team.environ["DATABASE_URL"] = postgres.create_database("template0", "SQL_ASCII")
    team.start()
    assert team.ask(Say("Grüße, 世界 🎉")).ended().answer == "Grüße, 世界 🎉"


def test_a_database_that_cannot_hold_all_text_is_refused(team, postgres):
    team.environ["DATABASE_URL"] = postgres.create_database("template0", "LATIN1")
    with pytest.raises(ConfigError, match="is in LATIN1, which cannot hold all text"):
        team.configure()
