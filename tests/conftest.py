import gc

import pytest
import structlog

from sayso_testing.gitea import Gitea
from sayso_testing.model_server import ModelServer
from sayso_testing.office import Office
from sayso_testing.oidc import OidcProvider
from sayso_testing.services import PostgresServer, RedisServer
from sayso_testing.sidecar import running_sidecar
from sayso_testing.team import Team
from sayso_testing.tls import NOBODY

SERVER_FIXTURES = {"redis_server", "postgres", "shared_sidecar", "sandbox"}
OUTSIDE_FIXTURES = {"gitea", "oidc"}


def pytest_configure():
    # At Python's default, a tenth of the time goes on searching the SDKs' many classes for garbage.
    gc.set_threshold(50_000)
    # Left alone, it draws each logged traceback with its local variables, which is slow and hard to read.
    plain = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(processors=[*structlog.get_config()["processors"][:-1], plain])


@pytest.hookimpl(tryfirst=True)  # Before -m chooses.
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
        if OUTSIDE_FIXTURES.intersection(item.fixturenames):
            item.add_marker("outside")
    # The longest tests go first, or one worker would still be at them when the others have finished.
    items.sort(key=lambda item: item.path.parent.name != "e2e")


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays, so no later search for garbage need look at it.


@pytest.fixture(scope="session", autouse=True)
def few_certificates():
    """Each HTTP client would spend 50 ms on reading the machine's list, and no test leaves the machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(NOBODY))
        yield


@pytest.fixture(scope="session")
def shared_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_server(shared_redis):
    yield shared_redis
    shared_redis.renew()


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def oidc():
    with OidcProvider() as server:
        yield server


@pytest.fixture(scope="session")
def gitea():
    with Gitea() as server:
        yield server


@pytest.fixture(scope="session")
def shared_sidecar():
    with running_sidecar() as sidecar:
        yield sidecar


@pytest.fixture
def office():
    return Office()


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def database_url(request, tmp_path, monkeypatch):
    """SQLite, unless the test is marked with `sayso_testing.team.on_both_databases`."""
    if (kind := getattr(request, "param", "sqlite")) == "sqlite":
        yield f"sqlite:///{tmp_path}/sayso.db"
    else:
        # PostgreSQL would end the transaction of a test that stood still. Child processes keep the limit.
        monkeypatch.setattr("sayso.store.database._BEGIN_WRITE", "BEGIN")
        with request.getfixturevalue("postgres").temporary_database(empty=kind == "empty postgresql") as url:
            yield url


@pytest.fixture
def team(tmp_path, database_url, redis_server, shared_sidecar, model):
    """Call `team.start(...)` first."""
    with Team(tmp_path, database_url, redis_server.url, shared_sidecar.url, model) as team:
        yield team
