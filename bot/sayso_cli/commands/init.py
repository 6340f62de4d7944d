"""`sayso init`: the files that a team starts from."""

import json
import os
import secrets
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from sayso.config import ConfigError
from sayso_bot.slack.manifest import manifest

MANIFEST = "slack-manifest.json"

_NEXT_STEPS = """
Try it, with no Slack app:
  1. Put your model's key in .env.
  2. sayso up --playground, and ask it: /sayso refund order A-2 in full

Then in your workspace:
  3. At https://api.slack.com/apps, choose Create New App > From a manifest, and paste {manifest}.
  4. Install it, and put its Bot User OAuth Token in .env as SLACK_BOT_TOKEN.
  5. {credential}
  6. In {config}, put your own member id in admins, and choose the approvers.
  7. sayso migrate, sayso doctor, and then sayso up
"""
_SOCKET_MODE = "Under Basic Information, make an app-level token with connections:write: SLACK_APP_TOKEN."
_HTTP = "From Basic Information, copy the Signing Secret to .env as SLACK_SIGNING_SECRET."

app = typer.Typer()


@app.command()
def init(
    request_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Have Slack call this address, in place of Socket Mode.")
    ] = None,
) -> None:
    """Write a configuration, example tools and tests, and a Slack app manifest.

    They are sayso.toml, tools.py, policy-tests.toml, .env with a new audit key, .env.example, .gitignore
    and slack-manifest.json. A file that is already there is kept.
    """
    if request_url and not (request_url.startswith("https://") and request_url.endswith("/slack/events")):
        raise ConfigError("--request-url must look like https://sayso.example.com/slack/events.")
    config = Path(os.environ.get("SAYSO_CONFIG") or "sayso.toml")
    contents = {
        config.name: _starter("sayso.toml"),
        "tools.py": _starter("tools.py"),
        "policy-tests.toml": _starter("policy-tests.toml"),
        ".env": _starter("env.example").replace(
            "# SAYSO_AUDIT_KEY=", f"SAYSO_AUDIT_KEY={secrets.token_hex(32)}"
        ),
        ".env.example": _starter("env.example"),
        ".gitignore": _starter("gitignore"),
        MANIFEST: json.dumps(manifest(request_url), indent=2, ensure_ascii=False) + "\n",
    }
    for name, text in contents.items():
        path = config.parent / name
        print(f"Wrote {path}" if _create(path, text) else f"Kept  {path}, which was already there")
    credential = _HTTP if request_url else _SOCKET_MODE
    print(_NEXT_STEPS.format(manifest=MANIFEST, credential=credential, config=config.name), end="")


def _starter(name: str) -> str:
    return (files("sayso_cli") / "starter" / name).read_text("utf-8")


def _create(path: Path, text: str) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = 0o600 if path.name == ".env" else 0o666
        with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=mode)) as file:
            file.write(text)
    except FileExistsError:
        return False
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Choose another folder.") from None
    return True
