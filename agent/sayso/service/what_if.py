"""Trying a configuration on calls that are not made: for `sayso test` and `sayso replay`."""

from pathlib import Path

from sayso.config import Settings
from sayso.config.loading import load_file
from sayso.config.policy_tests import PolicyTests
from sayso.service.setup import open_toolbox
from sayso.what_if.policy_tests import Result, Tester


def run_policy_tests(settings: Settings, path: Path) -> list[Result]:
    """It imports the plugins, and starts no MCP server. Raises ConfigError."""
    file = load_file(PolicyTests, path)
    with open_toolbox(settings, mcp=False) as toolbox:
        return list(Tester(file, str(path), settings.config, toolbox).results())
