"""Trying a configuration on calls that are not made: for `sayso explain` and `sayso test`."""

from collections.abc import Collection
from pathlib import Path

from sayso.config import Settings
from sayso.config.loading import load_file
from sayso.config.policy_tests import PolicyTests
from sayso.policy.cases import Asker, Identity
from sayso.policy.rules import Policy
from sayso.service.setup import open_toolbox
from sayso.store.database import Database
from sayso.store.tables import Person
from sayso.tools.definition import ToolSpec
from sayso.what_if.explain import Explanation, explain
from sayso.what_if.policy_tests import Result, Tester


def run_explain(
    db: Database | None,
    settings: Settings,
    tool: ToolSpec,
    arguments: str,
    user: str,
    channel: str,
    caller: str,
    outside: Collection[str] = (),
) -> Explanation:
    """It makes the reads and the dry run that the rules need. Raises InvalidArguments."""
    policy = Policy(settings.config)
    asker = Asker(user, channel, caller)
    if db:
        with db.read() as tx:
            asker = asker.known_as(tx.find(Person, user))
    with open_toolbox(settings, mcp=bool(policy.facts_for(tool))) as toolbox:
        call = Identity(tool, toolbox.arguments_from(tool, arguments, asker))
        return explain(db, policy, toolbox, call, asker, outside)


def run_policy_tests(settings: Settings, path: Path) -> list[Result]:
    """It imports the plugins, and starts no MCP server. Raises ConfigError."""
    file = load_file(PolicyTests, path)
    with open_toolbox(settings, mcp=False) as toolbox:
        return list(Tester(file, str(path), settings.config, toolbox).results())
