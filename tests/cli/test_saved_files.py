"""`sayso.toml` and `.env` as people really save them."""

import subprocess
import sys

import pytest

from sayso.config import ConfigError, load_settings

pytestmark = pytest.mark.slow

TOML = """\
[model]
provider = "anthropic"
name = "a-model"
[approvals]
approvers = ["requester"]
quorum = 1
[[rules]]
name = "Zoë’s scripts"
tools = ["run_script"]
action = "approve"
"""
ENV = "# Keys\nMY_KEY=pa$s#word\nexport OTHER='two words' # a remark\nUNSET= # fill this in\n"


def load(folder, toml=TOML, env=ENV, save=str.encode):
    (folder / "sayso.toml").write_bytes(save(toml))
    (folder / ".env").write_bytes(save(env))
    return load_settings(folder / "sayso.toml", {})


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "  \n\n").strip().encode(),
    ],
    ids=["Notepad", "PowerShell", "old Mac", "loose spacing"],
)
def test_an_editor_changes_nothing(tmp_path, save):
    settings = load(tmp_path, save=save)
    assert settings.environ == {"MY_KEY": "pa$s#word", "OTHER": "two words"}
    assert settings.digest == load(tmp_path).digest


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[model]", "```toml\n[model]", "Remove the ``` lines"),
        ('"anthropic"', "“anthropic”", "curly quotes"),
        ('"anthropic"', '"Anthropic"', "model.provider: 'Anthropic' is not a choice"),
        ("quorum = 1", 'quorum = "1"', "approvals.quorum: write a whole number, without quotes"),
        ("quorum = 1", "quorum\u00a0= 1", "no-break space"),
        ("quorum = 1", "expires = 72", "a number and a unit"),
        ("quorum = 1", "quorom = 1", "Did you mean quorum?"),
        ('["requester"]', '"requester"', "approvals.approvers: write a list"),
        ("[[rules]]", "[rules]", "double brackets"),
    ],
)
def test_a_slip_in_the_configuration_is_named(tmp_path, old, new, cause):
    with pytest.raises(ConfigError) as raised:
        load(tmp_path, TOML.replace(old, new))
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "line", ["KEY=“hunter2”", "KEY=hunter2\u200b", "KEY: hunter2", "hunter2", "$env:KEY='hunter2'"]
)
def test_a_slip_in_the_secrets_is_placed_and_not_repeated(tmp_path, line):
    with pytest.raises(ConfigError, match=r"\.env, line 6") as raised:
        load(tmp_path, env=f"{ENV}\n{line}\n")
    assert "hunter2" not in str(raised.value)


def test_a_virtual_environment_called_env_is_no_obstacle(tmp_path):
    (tmp_path / "sayso.toml").write_text(TOML, "utf-8")
    (tmp_path / ".env").mkdir()
    assert load_settings(tmp_path / "sayso.toml", {}).environ == {}


def test_check_prints_in_an_ascii_locale(tmp_path):
    load(tmp_path)
    command = [sys.executable, "-m", "sayso_cli", "check"]
    done = subprocess.run(command, cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert done.returncode == 0
    assert rb"Zo\xeb" in done.stdout
