import pytest

from support.office import Office
from support.slack_team import slack  # noqa: F401


@pytest.fixture
def office():
    return Office()
