import subprocess
import sys

import pytest

from sayso import Context
from sayso.config import ConfigError

pytestmark = pytest.mark.slow

RULE = '[[rules]]\ntools = ["*"]\naction = "approve"\npreview = "describe"\n'


def plugin(name="ping", body="return 'pong'", before=""):
    return f'from sayso import tool\n{before}\n@tool(scope="read")\ndef {name}():\n    "Doc."\n    {body}\n'


def test_plugins_load_from_files_and_modules(load, call):
    files = {
        "email.py": plugin("one", "return email.message.__name__", "import email.message"),
        "acme_tools/__init__.py": "from .more import two",
        "acme_tools/more.py": plugin("two"),
    }
    registry = load('plugins = ["email.py", "acme_tools"]', files=files)
    assert [call(tool) for tool in registry.tools().values()] == ["email.message", "pong"]
    before = registry.tools()
    registry.refresh()
    assert registry.tools() is before


@pytest.mark.parametrize("order", [("base", "user"), ("user", "base")])
def test_a_plugin_that_another_imports_runs_once(load, order):
    base = f"{order[0]}_first_base"
    files = {f"{base}.py": plugin("one"), "user.py": plugin("two", before=f"from {base} import one")}
    listed = [f"{base}.py" if name == "base" else "user.py" for name in order]
    tools = load(f"plugins = {listed}", files=files).tools()
    assert tools.keys() == {"one", "two"}


def test_a_tool_that_is_not_loaded_is_reported_with_the_fix(load, call):
    source = """
        import functools
        from sayso import tool
        from crm_library import wanted

        def timed(function):
            return lambda **arguments: function(**arguments)

        class Crm:
            @tool(scope="read")
            def forgotten(self):
                "Doc."

            @tool(scope="read")
            def named(self):
                "Doc."
                return "found"

        named = Crm().named

        @timed
        @tool(scope="read")
        def covered():
            "Doc."

        @functools.cache
        @tool(scope="read")
        def cached():
            "Doc."
    """
    files = {"tools.py": source, "crm_library.py": plugin("wanted") + plugin("unwanted")}
    registry = load('plugins = ["tools.py"]', files=files)
    assert registry.tools().keys() == {"wanted", "named", "cached"}
    assert call(registry.tools()["named"]) == "found"
    method, decorated = registry.problems
    assert "tools.py, line 10: the tool forgotten is not loaded" in method
    assert "`forgotten = instance.forgotten`" in method
    assert "covered is not loaded. Put @tool above" in decorated


def test_a_built_in_is_not_reported_as_a_plugins_tool(load, monkeypatch):
    monkeypatch.delitem(sys.modules, "sayso.tools.builtins.slack_post", raising=False)
    registry = load('[slack_post]\nchannels = ["C0NEWS"]', SLACK_BOT_TOKEN="xoxb-example")
    assert (list(registry.tools()), registry.problems) == (["post_to_slack"], [])


def test_postponed_annotations_and_windows_files_work(load, call):
    source = (
        "\ufefffrom __future__ import annotations\n"
        "from dataclasses import dataclass\nfrom sayso import tool\n"
        '@tool(scope="read")\ndef area(box: Box) -> NotImported:\n    "Doc."\n    return box.side**2\n'
        "@dataclass\nclass Box:\n    side: int\n"
    )
    registry = load('plugins = ["tools.py"]', files={"tools.py": source.replace("\n", "\r\n")})
    assert call(registry.tools()["area"], box={"side": 3}) == 9


def test_a_plugin_finds_its_credentials_from_dotenv_but_not_saysos_own(load, call):
    source = plugin(
        body="return [LOGIN, os.getenv('SAYSO_X')]", before="import os; LOGIN = os.environ['CRM']"
    )
    registry = load('plugins = ["tools.py"]', files={"tools.py": source}, CRM="ann", SAYSO_X="private")
    assert call(registry.tools()["ping"]) == ["ann", None]


def test_a_deploy_into_another_folder_keeps_each_tool_the_same(load, call, tmp_path):
    old, new = (
        load(
            f'plugins = ["{tmp_path / name / "tools.py"}"]',
            files={"tools.py": plugin(body=f"return '{name}'")},
            folder=tmp_path / name,
        ).tools()["ping"]
        for name in ("old", "new")
    )
    assert old.spec == new.spec
    assert (call(old), call(new)) == ("old", "new")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef broken(:", r"tools\.py, line 2: SyntaxError"),
        ("\nimport not_installed_anywhere", r"tools\.py, line 2: ModuleNotFoundError.*Install it"),
        ("import json\n\njson.loads('{')", r"tools\.py, line 3: JSONDecodeError"),
        ("raise SystemExit('bye')", r"tools\.py, line 1: SystemExit: bye"),
        ("raise ValueError('bad open-sesame')", r"bad \[secret CRM_KEY\]"),
        ("from sayso import tool\n@tool\ndef f(): 'Doc.'", r"tools\.py, line 2: .*scope="),
        (
            "from sayso import tool\n@tool(scope='read')\ndef f(x): 'Doc.'",
            r"tools\.py, line 2: f: annotate x",
        ),
        (plugin("run_script"), "one of Sayso's own tools"),
    ],
)
def test_a_faulty_plugin_is_one_line_with_its_place_and_cause(load, source, message):
    with pytest.raises(ConfigError, match=message) as raised:
        load('plugins = ["tools.py"]', files={"tools.py": source}, CRM_KEY="open-sesame")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("parameter", ["key: str = KEY", "login: Login"])
def test_a_secret_never_becomes_a_default_that_the_model_and_approvers_see(load, parameter):
    source = f"""
        import os, pydantic, sayso
        KEY = os.environ["CRM_KEY"]
        class Login(pydantic.BaseModel):
            key: str = KEY
        @sayso.tool(scope="read")
        def search({parameter}): "Doc."
    """
    with pytest.raises(ConfigError, match=r'line 6: the default of key is "\[secret CRM_KEY\]"'):
        load('plugins = ["tools.py"]', files={"tools.py": source}, CRM_KEY="open-sesame")


@pytest.mark.parametrize(("entry", "message"), [("gone.py", "is not a file"), ("gone", "cannot be imported")])
def test_a_missing_plugin_is_named(load, entry, message):
    with pytest.raises(ConfigError, match=f"{entry} {message}"):
        load(f'plugins = ["{entry}"]')


def test_two_tools_cannot_share_a_name(load):
    with pytest.raises(ConfigError, match=r"Two tools are named ping \(plugin:a\.py, plugin:b\.py\)"):
        load('plugins = ["a.py", "b.py"]', files={"a.py": plugin(), "b.py": plugin()})


def test_a_rules_preview_gets_the_arguments_that_it_names(load):
    source = "def describe(path, ctx): return {'path': path, 'for': ctx.requester}"
    preview = load(f'plugins = ["tools.py"]\n{RULE}', files={"tools.py": source}).preview("describe")
    assert preview({"path": "a", "other": 1}, Context("run", "U0ANN", "key")) == {"path": "a", "for": "U0ANN"}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("describe = 1", "", "no plugin has a function named describe"),
        (plugin("describe"), "", "describe is a tool"),
        ("def describe(): 1", "def describe(): 2", r"a\.py and b\.py each define"),
    ],
)
def test_a_rules_preview_must_be_one_plain_function(load, first, second, message):
    with pytest.raises(ConfigError, match=rf"rules\[1\]\.preview: {message}"):
        load(f'plugins = ["a.py", "b.py"]\n{RULE}', files={"a.py": first, "b.py": second})


def test_what_is_not_configured_is_not_imported():
    code = """
import sys
import sayso.schemas.arguments
assert not {"sayso.tools.python.plugins", "sayso.tools.registry", "pydantic"} & set(sys.modules)
import sayso.tools.registry
assert not {"mcp", "httpx2", "smtplib"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
