"""`sayso up`: all of Sayso on one machine. The worker supervises the sidecar."""

import os
from contextlib import ExitStack
from dataclasses import replace

from sayso.service import Service
from sayso_cli.private_redis import private_redis
from sayso_cli.startup import configured, require_audit_key
from sayso_cli.supervision import supervise
from sayso_migrations import migrate


def run(*, playground: bool, port: int) -> int:
    with configured("up") as settings, ExitStack() as stack:
        variables: dict[str, str] = {}
        welcome = "Sayso is running. Press Ctrl-C to stop it."
        if playground:
            from sayso_cli.playground import running_playground

            variables, welcome = stack.enter_context(running_playground(settings, port))
        elif not settings.get("REDIS_URL"):
            variables["REDIS_URL"] = stack.enter_context(private_redis())
        # What would stop every child is found here, and so is said once.
        service = Service.open(replace(settings, environ={**settings.environ, **variables}))
        migrate(service.core.db)
        require_audit_key(service.core.db)
        service.close()
        # The bot stops last, so that it delivers what the worker finishes on its way out.
        return supervise(
            ["bot", "worker", *(["api"] if settings.config.api else [])],
            os.environ | variables,
            settings.config.worker.grace,
            lambda: print(welcome, flush=True),
        )
