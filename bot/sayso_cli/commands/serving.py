"""`sayso up`, `migrate`, `bot`, `worker` and `api`. Each process imports only the part that it runs."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated

import typer

from sayso.service import Service
from sayso_cli.commands.options import Supervisor, Wait
from sayso_cli.processes.lifetime import prompt_exit, serve_until_stopped, supervise
from sayso_cli.processes.private_redis import private_redis, state_folder
from sayso_cli.startup import configured, open_service, operator, reachable_database, require_audit_key
from sayso_migrations import migrate

app = typer.Typer()


@app.command()
def up(
    playground: Annotated[
        bool, typer.Option("--playground", help="Use a local stand-in for Slack, with separate data.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The playground's port; 0 for any.")
    ] = 0,
    rate_limits: Annotated[
        bool, typer.Option("--rate-limits", help="Have the playground apply Slack's rate limits.")
    ] = False,
) -> None:
    """Migrate, then run the bot, a worker and the sandbox.

    The playground has its own Redis and a database in .sayso/playground/, emptied at each start. Its people
    are the ids in sayso.toml, and U0MEMBER. While it runs, commands in this folder use it, unless there is
    a real database too.
    """
    if port and not playground:
        raise typer.BadParameter("it goes with --playground. Set PORT for the bot.", param_hint="--port")
    if rate_limits and not playground:
        raise typer.BadParameter("it goes with --playground.", param_hint="--rate-limits")
    with configured("up") as settings, ExitStack() as stack:
        variables: dict[str, str] = {}
        welcome = "Sayso is running. Press Ctrl-C to stop it."
        if playground:
            from sayso_cli.processes.playground import running_playground

            variables, welcome = stack.enter_context(
                running_playground(settings, port, rate_limits=rate_limits)
            )
        elif not settings.get("REDIS_URL"):
            variables["REDIS_URL"] = stack.enter_context(private_redis(state_folder(settings)))
        # A mistake that would stop every child is found here, so that it is reported only once.
        service = Service.open(replace(settings, environ={**settings.environ, **variables}))
        migrate(service.core.db)
        require_audit_key(service.core.db)
        if service.core.is_policy_superseded():
            _return_to_earlier_policy(service)
        service.close()
        # The bot stops last, so that it delivers what the worker finishes on its way out.
        status = supervise(
            ["bot", "worker", *(["api"] if settings.config.api else [])],
            os.environ | variables,
            settings.config.worker.grace,
            lambda: print(welcome, flush=True),
        )
    raise typer.Exit(status)


def _return_to_earlier_policy(service: Service) -> None:
    """A starting worker publishes a new policy, but not one that a later policy has replaced."""
    from sayso_cli.commands.policy import examine

    if not examine(service.settings).errors:
        service.reload(operator())


@app.command("migrate")
def migrate_database() -> None:
    """Create the database's tables, or bring them up to date."""
    with configured(find_playground=False) as settings, reachable_database(settings) as db:
        print(f"The database is up to date, at revision {migrate(db)}.")


@app.command()
def bot(wait: Wait = 0, supervisor: Supervisor = None) -> None:
    """Run the process that talks to Slack."""
    with prompt_exit(), configured("bot") as settings:
        from sayso_bot.app import serving
        from sayso_cli.processes.metrics import serving_metrics

        service = open_service(settings, wait)
        with serving_metrics(service), serving(service) as running:
            serve_until_stopped(supervisor, settings.config.worker.grace, running.failed)


@app.command()
def worker(wait: Wait = 0, supervisor: Supervisor = None) -> None:
    """Run a process that works on runs, with the model and the tools."""
    with prompt_exit(), configured("worker") as settings:
        from sayso.worker.process import working

        with working(open_service(settings, wait).core):
            serve_until_stopped(supervisor, settings.config.worker.grace)


@app.command()
def api(
    wait: Wait = 0,
    or_idle: Annotated[
        bool, typer.Option("--or-idle", help="Without [api], idle instead of failing.")
    ] = False,
    supervisor: Supervisor = None,
) -> None:
    """Run the process that serves outside callers, over MCP and HTTP."""
    with prompt_exit(), configured("api") as settings:
        if or_idle and not settings.config.api:
            serve_until_stopped(supervisor, grace=0)
            return
        from sayso_api.app import GRACE_SECONDS, api_section, serving

        api_section(settings)  # Before waiting for a database that it would not use.
        with serving(open_service(settings, wait)) as running:
            serve_until_stopped(supervisor, GRACE_SECONDS, running.stopped)
