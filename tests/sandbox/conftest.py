import pytest

from sayso_testing.sidecar import running_sidecar


@pytest.fixture(scope="session")
def sandbox():
    with running_sidecar() as sidecar:
        yield sidecar
