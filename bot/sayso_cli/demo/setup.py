"""Setting the demo up: the real bot, worker and sidecar, around the example team, in a temporary folder."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from sayso.config import ConfigError, load_settings
from sayso.models.providers import USUAL_KEY_VARIABLES, connect
from sayso.runs.scripts.client import Sidecar, SidecarError
from sayso.runs.scripts.private_sidecar import private_sidecar
from sayso.service import Service
from sayso.tools.registry import Registry
from sayso.worker.process import Worker
from sayso_bot.app import serving
from sayso_cli.demo import example
from sayso_cli.demo.example import people
from sayso_cli.demo.example.helpdesk import CONTRACTS, HelpDesk
from sayso_cli.demo.scripted.brain import reply
from sayso_cli.demo.scripted.plans import PLANS, REVISION
from sayso_cli.demo.scripted.server import Brain, serving_model
from sayso_cli.processes.private_redis import choose_redis
from sayso_migrations import migrate
from sayso_playground import Playground

MODELS = {"anthropic": "claude-sonnet-5-6", "openai": "gpt-5.5"}
PLAYBOOK = "playbooks/weekly.py"
PLAYBOOK_COMMAND = "/sayso do weekly"

_SCRIPTED = (
    f"The model is scripted, and knows only the suggested tasks. On the first, ask for changes: “{REVISION}”."
)
_NO_SCRIPTS = "Scripts cannot run on this machine, so tasks use direct calls."


@dataclass(frozen=True)
class Demo:
    slack: Playground
    desk: HelpDesk
    service: Service
    remarks: list[str]
    """What is real in this demo and what is not, a sentence each."""


@dataclass(frozen=True)
class _Model:
    section: str
    key: dict[str, str]
    remark: str


@contextmanager
def running_demo(
    environ: Mapping[str, str], *, port: int = 0, scripted: bool = True, brain: Brain = reply
) -> Iterator[Demo]:
    """From `environ` it takes at most a model's key and REDIS_URL, so a team's own settings stay unused."""
    with ExitStack() as stack:
        temporary = tempfile.TemporaryDirectory(prefix="sayso-demo-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(temporary))
        desk = HelpDesk.create(folder, datetime.now(UTC).date())
        model = (None if scripted else _real_model(environ)) or _scripted_model(brain, stack)
        policy = (files(example) / "sayso.toml").read_text()
        (folder / "sayso.toml").write_text(f"{policy}\n[model]\n{model.section}\n")
        (folder / ".env").write_text(f"CONTRACTS_URL=sqlite:///{CONTRACTS}\n")
        (folder / PLAYBOOK).parent.mkdir()
        (folder / PLAYBOOK).write_bytes((files(example) / PLAYBOOK).read_bytes())
        sidecar, no_sidecar = _sidecar(stack)
        notice = " ".join(["Example data.", model.remark, *([] if sidecar else [_NO_SCRIPTS])])
        slack = _playground(desk, notice, port, stack)
        wakeups, queue_remark = choose_redis(environ, stack)

        own = {**slack.environment(), **model.key, "SAYSO_HOST": "127.0.0.1", "PORT": "0"}
        settings = load_settings(folder / "sayso.toml", own)
        service = Service.open(settings, wakeups)
        stack.callback(service.close)
        migrate(service.core.db)
        registry = Registry.load(settings)
        stack.callback(registry.close)
        with nullcontext() if model.key else _without_proxies():
            stack.enter_context(Worker(service.core, registry, connect(settings), sidecar))
        stack.enter_context(serving(service))
        scripts_remark = "Scripts run in the real sandbox." if sidecar else f"{_NO_SCRIPTS} {no_sidecar}"
        yield Demo(slack, desk, service, [model.remark, queue_remark, scripts_remark])


def _real_model(environ: Mapping[str, str]) -> _Model | None:
    for provider, name in MODELS.items():
        variable = USUAL_KEY_VARIABLES[provider]
        if key := environ.get(variable, "").strip():
            section = f'provider = "{provider}"\nname = "{name}"'
            return _Model(section, {variable: key}, f"The model is {name}, billed to your {variable}.")
    return None


def _scripted_model(brain: Brain, stack: ExitStack) -> _Model:
    url = stack.enter_context(serving_model(brain))
    return _Model(f'provider = "openai-compatible"\nname = "scripted"\nbase_url = "{url}"', {}, _SCRIPTED)


def _sidecar(stack: ExitStack) -> tuple[Sidecar | None, str]:
    """The sidecar, or why there is none."""
    try:
        return Sidecar(stack.enter_context(private_sidecar()).url), ""
    except SidecarError as error:
        return None, str(error)


def _playground(desk: HelpDesk, notice: str, port: int, stack: ExitStack) -> Playground:
    playground = Playground(
        people.workspace(),
        port,
        notice=notice,
        suggestions=[*PLANS, PLAYBOOK_COMMAND],
        panels={"Help desk log": desk.log, "Outbox": desk.outbox},
        user=people.ADMIN,
        channel=people.SUPPORT,
        ack_timeout=30,  # Everything shares one process here, perhaps on a busy laptop.
    )
    try:
        return stack.enter_context(playground)
    except OSError as error:
        raise ConfigError(f"Port {port} cannot be used: {error.strerror}. Choose another --port.") from None


@contextmanager
def _without_proxies() -> Iterator[None]:
    """The model's client reads these variables when it is made, and would proxy even a loopback address."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.lower().endswith("_proxy")}
    try:
        yield
    finally:
        os.environ.update(hidden)
