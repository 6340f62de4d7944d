"""Doctor's checks of the database, Redis, the tools, the mail server and the sandbox."""

from collections.abc import Iterator

from sayso.base.wording import count
from sayso.config import ConfigError, Settings
from sayso.policy.rules import Policy
from sayso.runs.scripts.client import Sidecar, SidecarError
from sayso.service.doctor import check_sql_login
from sayso.service.setup import Inventory
from sayso.store.wakeups import Wakeups
from sayso.tools.builtins.smtp import try_mail_server
from sayso_cli.doctor.results import Result, failed, passed, warned
from sayso_cli.processes.private_redis import private_redis
from sayso_cli.startup import reachable_database, require_audit_key
from sayso_migrations import require_current
from sayso_sandbox import Unconfined


def check_database(settings: Settings) -> Iterator[Result]:
    with reachable_database(settings) as db:
        yield passed(f"{db.engine.url.set(drivername=db.engine.dialect.name, query={})} answers.")
        yield passed(f"It is at the current revision, {require_current(db)}.")
        require_audit_key(db)
        if db.audit_key:
            yield passed("SAYSO_AUDIT_KEY fits the audit log.")


def check_redis(settings: Settings) -> Iterator[Result]:
    if settings.get("REDIS_URL"):
        Wakeups.at(settings.redis_url).check()
        yield passed("The server at REDIS_URL answers.")
    else:
        with private_redis():
            yield passed("REDIS_URL is not set, and `sayso up` can start a server of its own.")


def check_tools(settings: Settings, inventory: Inventory) -> Iterator[Result]:
    yield passed(f"{count(len(inventory.tools), 'tool', zero='no').capitalize()} loaded.")
    for name in settings.config.mcp:
        if name not in inventory.unreached:
            yield passed(f"mcp.{name} answers.")
        elif down := next((each for each in inventory.problems if each.startswith(f"mcp.{name} ")), None):
            advice = "" if "sayso login" in down else f" Start it, or correct [mcp.{name}] in sayso.toml."
            yield failed(down + advice)
    for problem in inventory.problems:
        if not problem.startswith(tuple(f"mcp.{name} " for name in inventory.unreached)):
            yield failed(problem)
    findings = inventory.findings(Policy(settings.config))
    for finding in findings:
        yield (failed if finding.is_error else warned)(f"{finding.key}: {finding.message}")
    if not findings:
        yield passed("Nothing is wrong with the rules.")


def check_email(settings: Settings) -> Iterator[Result]:
    if email := settings.config.email:
        try:
            try_mail_server(email, settings)
        except OSError as error:
            yield failed(f"{email.host}:{email.port}: {error}. Check [email] in sayso.toml, and its login.")
        else:
            what = "accepts the login" if email.username_env else "answers"
            yield passed(f"{email.host} {what}. Nothing was sent.")


def check_sql_tools(settings: Settings) -> Iterator[Result]:
    for name, declared in settings.config.sql.items():
        try:
            check_sql_login(settings, name, declared.read_url_env, "query")
            yield passed(f"sql.{name} answers at {declared.read_url_env}, which cannot write.")
            if declared.write_url_env:
                check_sql_login(
                    settings, name, declared.write_url_env, "dry run" if declared.dry_run else "change"
                )
                yield passed(f"sql.{name} answers at {declared.write_url_env}.")
        except ConfigError as error:
            yield failed(str(error))


def check_sandbox(settings: Settings) -> Iterator[Result]:
    if url := settings.get("SAYSO_SANDBOX_URL"):
        try:
            Sidecar(url, settings.get("SAYSO_SANDBOX_TOKEN")).check()
            yield passed(f"The sidecar at {url} is ready. It proved its isolation when it started.")
        except SidecarError as error:
            yield failed(str(error))
        return
    from sayso_sandbox.confinement import check_host
    from sayso_sandbox.selftest import ATTEMPTS, prove_isolation

    try:
        check_host()
        proved = prove_isolation()
    except Unconfined as error:
        advice = "Sayso works without its own scripts. To have them, use Linux or the compose file."
        yield (warned if settings.config.hosted_scripts else failed)(f"{error} {advice}")
        return
    yield passed(f"A test script tried {len(ATTEMPTS)} ways out on this host, and each was refused.")
    yield from (passed(f"{more}.") for more in proved[len(ATTEMPTS) :])
