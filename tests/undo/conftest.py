import pytest

from sayso_testing.accounts_desk import Desk
from sayso_testing.crm import crm  # noqa: F401
from sayso_testing.simulation.installation import installation  # noqa: F401
from sayso_testing.slack_team import slack  # noqa: F401
from sayso_testing.sql_shop import shared_database, shop  # noqa: F401


@pytest.fixture
def desk():
    return Desk()
