"""The pages of settings and commands say what the code does."""

import re

import pytest
from docs.reference import generate

from sayso.config import Config, Settings, parse_config
from sayso.config.changes import outline
from sayso.config.schema import POLICY_KEYS
from sayso.config.values import Section
from sayso_cli.main import COMMANDS

ROOT = generate.FOLDER.parents[1]
SETTINGS, COMMANDS_PAGE = (page.read_text("utf-8") for page in generate.PAGES)
[SMALLEST] = re.findall(r"```toml\n(.*?)```", SETTINGS, re.DOTALL)


@pytest.mark.parametrize("page", generate.PAGES, ids=lambda page: page.name)
def test_the_page_has_not_drifted_from_the_code(page):
    assert page.read_text("utf-8") == generate.refreshed(page), "Run `make reference`."


def test_every_section_of_the_code_has_its_keys_on_the_page():
    def with_heirs(section):
        return [section, *(each for heir in section.__subclasses__() for each in with_heirs(heir))]

    sections = [each for each in with_heirs(Section) if each.__module__.startswith("sayso.")]
    keys = {field.alias or name for each in sections for name, field in each.model_fields.items()}
    assert keys - set(re.findall(r"(?:- `|# `\[+)(\w+)", SETTINGS)) == set()


def test_every_command_is_on_the_page():
    assert set(re.findall(r"^## `sayso (\w+)", COMMANDS_PAGE, re.MULTILINE)) == set(COMMANDS)


def test_a_key_with_no_description_is_refused():
    class Bare(Section):
        described: int = 1
        """Has one."""
        bare: int = 2

    with pytest.raises(generate.Undescribed, match=r"Bare\.bare"):
        list(generate.keys_of(Bare))


@pytest.mark.parametrize(("help", "option_help"), [(None, "Has one."), ("Has one.", None)])
def test_a_command_or_option_with_no_description_is_refused(help, option_help):
    with pytest.raises(generate.Undescribed, match="sayso bare"):
        list(generate.command("bare", help, [generate.Parameter("--all", option_help, False, None)]))


def test_the_page_has_every_variable_that_the_source_names():
    files = [file for folder in ("agent", "bot", "sandbox_worker") for file in (ROOT / folder).rglob("*.py")]
    source = "\n".join(file.read_text("utf-8") for file in files)
    listed = set(re.findall(r"`([A-Z_]+)`", SETTINGS.partition("\n## Environment")[2]))
    assert set(re.findall(r'"((?:SAYSO|SLACK|DATABASE|REDIS)_[A-Z_]+)"', source)) - listed == set()


def test_the_page_says_which_settings_need_a_restart():
    [sentence] = re.findall(r"need a restart of every\s+process instead: (.*?)\.", SETTINGS, re.DOTALL)
    assert set(re.findall(r"`(\w+)`", sentence)) == Config.model_fields.keys() - POLICY_KEYS


def test_the_smallest_configuration_is_valid():
    assert parse_config(SMALLEST).approvals.approvers == ["requester"]


def test_descriptions_enter_neither_a_recorded_configuration_nor_its_digest(tmp_path):
    config = parse_config('[approvals]\napprovers = ["requester"]')
    assert outline(config) == {"approvals.approvers": ["requester"]}
    # The SHA-256 of {"approvals":{"approvers":["requester"]}}.
    assert Settings(config, tmp_path, {}).digest == (
        "4fd7f8242ce8cbb93db833464ce469207a30bb1b6d44953d5f68b0d29f2e9388"
    )
