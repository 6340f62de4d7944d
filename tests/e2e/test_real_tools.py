"""Real MCP servers and a real SMTP server, behind the gate and from Slack."""

import json
import subprocess

from sayso_testing.mcp_servers import filesystem_server_command, git_server_command
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.smtp import smtp_server
from sayso_testing.team import ANN, CAT, script
from sayso_testing.waiting import until


def decide(team, slack, turn, action, *, before=lambda card: None):
    """Ask from Slack, press a button on the card, and return the run once it has ended."""
    team.model.brain = playing(turn, Say("Done."))
    slack.command(CAT, "C0SUPPORT", "/sayso", "Do it")
    card = slack.card()
    before(card)
    slack.click(ANN, card, action)
    run = slack.runs()[-1]
    run.ended()
    until(lambda: not slack.latest(card).action_ids, "the card to be settled")
    return run


def test_a_declined_write_leaves_the_disk_untouched_and_an_approved_one_changes_it(team, slack):
    (docs := team.folder / "docs").mkdir()
    (page := docs / "page.md").write_text("old")
    (team.folder / "previews.py").write_text(
        "from pathlib import Path\n\n\ndef overwrites(path, content):\n"
        '    return f"Replaces {len(Path(path).read_text())} characters"\n'
    )
    team.start(
        f'[mcp.files]\ncommand = {json.dumps(filesystem_server_command(docs))}\nreads = ["read_*"]\n'
        '[[rules]]\ntools = ["files_write_file"]\naction = "approve"\npreview = "overwrites"',
        top='plugins = ["previews.py"]',
    )
    slack.start_bot()
    shout = script(
        f"path = {str(page)!r}\ntext = call('files_read_text_file', {{'path': path}})['result']['content']\n"
        "call('files_write_file', {'path': path, 'content': text.upper()})"
    )

    def untouched(card):
        assert ("Replaces 3 characters" in card.plain, page.read_text()) == (True, "old")

    assert decide(team, slack, shout, "sayso_decline", before=untouched).outcomes() == ["ok", "declined"]
    assert decide(team, slack, shout, "sayso_approve", before=untouched).outcomes() == ["ok", "ok"]
    assert page.read_text() == "OLD"


def test_a_git_branch_is_made_only_once_approved(team, slack):
    repo = team.folder / "repo"
    git = ["git", "-C", str(repo), "-c", "user.name=Example", "-c", "user.email=example@example.com"]
    subprocess.run(["git", "init", "--quiet", str(repo)], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message", "Begin"], check=True)
    team.start(f'[mcp.repo]\ncommand = {json.dumps(git_server_command(repo))}\nreads = ["git_status"]')
    slack.start_bot()
    where = {"repo_path": str(repo)}
    branch = Calls(("repo_git_status", where), ("repo_git_create_branch", where | {"branch_name": "fix"}))
    for action, outcome, listed in (("sayso_decline", "declined", b""), ("sayso_approve", "ok", b"fix")):
        assert decide(team, slack, branch, action).outcomes() == ["ok", outcome]
        assert subprocess.check_output([*git, "branch", "--list", "fix"]).strip() == listed


def test_an_email_goes_out_over_smtp_only_once_approved(team, slack):
    with smtp_server() as mailbox:
        team.start(mailbox.toml())
        slack.start_bot()
        send = Calls(("send_email", {"to": "owner@example.com", "subject": "Ended", "body": "It has ended."}))
        decide(team, slack, send, "sayso_decline")
        assert mailbox.messages == []
        assert decide(team, slack, send, "sayso_approve").outcomes() == ["ok"]
        assert [(message["To"], message["Subject"]) for message in mailbox.messages] == [
            ("owner@example.com", "Ended")
        ]


def test_an_approved_call_waits_for_its_server_to_come_back_after_a_restart(team):
    (docs := team.folder / "docs").mkdir()
    server = f"[mcp.files]\ncommand = {json.dumps(filesystem_server_command(docs))}\n"
    team.start(settings := server + '[worker]\nlease = "2s"')
    run = team.ask(Calls(("files_write_file", {"path": str(docs / "page.md"), "content": "new"})))
    card = run.card()
    docs.rmdir()  # The server will not start without its folder.
    team.start(settings)
    team.approve(card)
    until(lambda: run.row.stalled_since, "the run to miss its server")
    docs.mkdir()
    team.worker.runtime.registry.refresh()
    assert (run.outcomes(), (docs / "page.md").read_text()) == (["ok"], "new")
