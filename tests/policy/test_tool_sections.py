"""`[tools."glob"]` sections: merging, storing and checking them."""

import pytest

from sayso.config import ConfigError, parse_config
from sayso.policy.in_force import PolicyInForce
from sayso.policy.lint import lint
from sayso.policy.rules import Policy
from sayso.tools.definition import ToolSpec
from sayso_testing.team import APPROVALS

SECTIONS = '[tools.crm_get]\nrate = "1/h"\nconcurrency = 2\n[tools."crm_*"]\nrate = "5/s"\n'


def test_a_later_sections_keys_win_in_the_policy_in_force(team):
    team.configure(SECTIONS)
    team.core.publish_policy("reload")
    with team.db.read() as tx:
        config = PolicyInForce(parse_config(APPROVALS)).read(tx).config
    settings = config.tool_settings("crm_get")
    assert (settings.rate, settings.concurrency) == ("5/s", 2)
    assert config.tool_settings("other").rate is None


@pytest.mark.parametrize("rate", ["0/s", "5", "5/d", "0.5/s"])
def test_a_rate_that_cannot_be_read_is_refused(rate):
    with pytest.raises(ConfigError, match="100/m"):
        parse_config(f'{APPROVALS}[tools.a]\nrate = "{rate}"')


def test_check_finds_the_sections_that_have_no_effect():
    policy = Policy(parse_config(f'{APPROVALS}{SECTIONS}[tools.crm_gte]\nrate = "1/s"'))
    findings = lint(policy, [ToolSpec("crm_get", "", "read", {"type": "object"}, "")], [])
    assert [(each.key, each.is_error) for each in findings if each.key.startswith("tools")] == [
        ('tools."crm_get".rate', False),
        ('tools."crm_gte"', True),
    ]
