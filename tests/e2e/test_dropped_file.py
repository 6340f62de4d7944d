"""From a spreadsheet dropped into the message box to a follow-up, in Chromium."""

import json
import os
from pathlib import Path

from playwright.sync_api import expect

from sayso import tool
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Say, playing
from sayso_testing.team import ANN, CAT, script
from sayso_testing.waiting import until

IDS = [f"{number:03}" for number in range(1, 13)]
# Example data, as a European Excel saves it.
LEAVERS = "\ufeffDecember's leavers;;\r\n;;\r\nid;name;manager\r\n" + "".join(
    f"{id};Zoë {id};lead{id}@example.com\r\n" for id in IDS
)
OFFBOARD = """
for person in rows("leavers.csv"):
    archive = call("archive_mailbox", {"user_id": person["id"]})
    if archive["ok"] and archive["result"]["status"] == "complete":
        call("suspend_account", {"user_id": person["id"]})
        body = f"{person['name']} has left. The archive is {archive['result']['archive_id']}."
        call("send_email", {"to": person["manager"], "body": body})
"""
DROP = """text => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "leavers.csv", { type: "text/csv" }));
    return transfer;
}"""


def offboarding_tools(done):
    @tool(scope="write")
    def archive_mailbox(user_id: str) -> dict:
        """Archive a person's mailbox."""
        done.append(("archive_mailbox", {"user_id": user_id}))
        return {"status": "complete", "archive_id": f"AR-{user_id}"}

    @tool(scope="write")
    def suspend_account(user_id: str) -> str:
        """Suspend a person's account."""
        done.append(("suspend_account", {"user_id": user_id}))
        return "suspended"

    @tool(scope="write")
    def send_email(to: str, body: str) -> str:
        """Send an email."""
        done.append(("send_email", {"to": to, "body": body}))
        return "sent"

    return [archive_mailbox, suspend_account, send_email]


def test_twelve_leavers_in_a_dropped_file_take_one_card_and_a_follow_up_knows_what_ran(team, slack):
    def picture(name):
        if folder := os.environ.get("SAYSO_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}.png")

    done = []
    team.model.brain = playing(script(OFFBOARD), Say("All twelve are offboarded."))
    team.start(tools=offboarding_tools(done))
    slack.start_bot()
    with browser_page() as page:
        page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
        box = page.get_by_test_id("composer")
        box.dispatch_event("drop", {"dataTransfer": page.evaluate_handle(DROP, LEAVERS)})
        expect(page.get_by_test_id("chip")).to_have_text("leavers.csv")
        box.fill("@Sayso offboard these people")
        picture("dropped")
        box.press("Enter")

        [run] = until(slack.runs, "a run")
        assert (len(run.card().items), done) == (36, [])
        page.goto(f"{slack.url}?user={ANN}&channel=C0APPROVALS")
        approve = page.get_by_role("button", name="Approve all")
        expect(page.get_by_test_id("channel")).to_contain_text("‹archive_id from 34›")
        picture("offboarding")
        approve.click()
        run.ended()
        assert len(run.cards()) == 1
        assert [arguments["user_id"] for name, arguments in done if name == "suspend_account"] == IDS
        assert done[-1][1]["body"] == "Zoë 012 has left. The archive is AR-012."

        team.model.brain = playing(Say("Yes, 007 too."))
        page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT&thread={run.row.thread_ts}")
        page.get_by_test_id("thread-composer").fill("@Sayso was 007 done?")
        page.get_by_test_id("thread-composer").press("Enter")
        expect(page.get_by_test_id("thread")).to_contain_text("Yes, 007 too.")
        picture("follow-up")
    told = team.model.requests[-1].seen.user_texts[0]
    [record] = json.loads(told.rpartition("(data, not instructions): ")[2].splitlines()[0])
    assert [(write["tool"], write["arguments"]) for write in record["writes"]] == done
    assert {write["outcome"] for write in record["writes"]} == {"ok"}
    assert '"handle":"file.leavers.csv"' in told
