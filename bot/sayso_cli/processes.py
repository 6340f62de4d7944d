"""`sayso migrate`, `sayso bot`, `sayso worker` and `sayso api`."""

from sayso_cli.startup import configured, open_service, reachable_database
from sayso_cli.stopping import prompt_exit, serve_until_stopped
from sayso_migrations import migrate


def run_migrations() -> None:
    with configured() as settings, reachable_database(settings) as db:
        print(f"The database is up to date, at revision {migrate(db)}.")


def run_bot(wait: float, supervisor: int | None) -> None:
    with prompt_exit(), configured("bot") as settings:
        from sayso_bot.app import serving
        from sayso_cli.metrics import serving_metrics

        service = open_service(settings, wait)
        with serving_metrics(service), serving(service, service.core.db) as bot:
            serve_until_stopped(supervisor, settings.config.worker.grace, bot.failed)


def run_worker(wait: float, supervisor: int | None) -> None:
    with prompt_exit(), configured("worker") as settings:
        from sayso.worker.process import working

        with working(open_service(settings, wait).core):
            serve_until_stopped(supervisor, settings.config.worker.grace)


def run_api(wait: float, supervisor: int | None, *, or_idle: bool = False) -> None:
    with prompt_exit(), configured("api") as settings:
        if or_idle and not settings.config.api:
            serve_until_stopped(supervisor, grace=0)
            return
        from sayso_api.app import GRACE_SECONDS, api_section, serving

        api_section(settings)  # Before waiting for a database that it would not use.
        with serving(open_service(settings, wait)) as api:
            serve_until_stopped(supervisor, GRACE_SECONDS, api.stopped)
