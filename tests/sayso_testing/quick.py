"""`make quick` runs the tests marked `smoke`, and those that start no server or program.

Property tests, cases on PostgreSQL and tests marked `slow` are left to `make test`.
"""

import inspect

from hypothesis import is_hypothesis_test

SERVER_FIXTURES = {"redis_server", "postgres", "shared_sidecar", "sandbox"}
# A test file that imports one of these, or a name from one, is taken to run programs.
PROGRAM_MODULES = {
    "sayso_cli.demo.setup",
    "signal",
    "subprocess",
    "sayso_testing.asgi",
    "sayso_testing.browser",
    "sayso_testing.mcp_servers",
    "sayso_testing.processes",
    "sayso_testing.sidecar",
}


def is_quick(test):
    if hasattr(test, "callspec") and "postgresql" in test.callspec.id:
        return False
    if test.get_closest_marker("smoke"):
        return True
    return not (
        test.get_closest_marker("slow")
        or is_hypothesis_test(test.function)
        or SERVER_FIXTURES.intersection(test.fixturenames)
        or PROGRAM_MODULES & _imports(test.module)
    )


def _imports(module):
    return {home.__name__ for value in vars(module).values() if (home := inspect.getmodule(value))}
