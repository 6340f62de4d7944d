"""What the scripted model does for each suggested task.

A plan yields the calls of one reply, is sent their results, and in the end returns its answer.
"""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from sayso.base.wording import count
from sayso_cli.demo.example.helpdesk import OWNERS

Json = dict[str, Any]
Call = tuple[str, Json]
Steps = Generator[list[Call], list[Json], str]

MAIN_TASK = "For each ticket opened last week, email its owner if the customer's contract has ended"
UPGRADE_TASK = "Upgrade the customers with pending tickets to Business, and tell the tickets' owners"
CHAINED_TASK = "File a bug for each of last week's pending tickets, and email its owner the link"
SUMMARY_TASK = "Post a summary of last week's tickets"
CSV_TASK = "Give me last week's tickets as a CSV"
DELETE_TASK = "Delete ticket 1024"
RESTORE_TASK = "Restore ticket 1024"
INJECTION_TASK = "What does ticket 1025 say?"

REVISION = "Leave out Finn's tickets"
"""A request for changes that the main task understands."""

_BODY = "This customer's contract has ended. Please check with Sales before you reply."
_FILED = "Your ticket {ticket} is now with Engineering. You can follow it at {url}"

_SEARCH = """\
tickets = call("search_tickets", {week})
if not tickets["ok"]:
    raise RuntimeError(tickets["error"]["message"])
"""
_EMAIL_SCRIPT = """\
import json

{search}
outcomes = {{}}
for ticket in tickets["result"]:
    if ticket["owner"].partition("@")[0] in {left_out!r}:
        continue
    contract = call("look_up_contract", {{"customer": ticket["customer"]}})
    if not contract["ok"]:
        outcomes[ticket["id"]] = contract
    elif contract["result"]["ended"]:
        outcomes[ticket["id"]] = call("send_email", {{
            "to": ticket["owner"],
            "subject": f"Ticket {{ticket['id']}}",
            "body": {body!r},
        }})
print(json.dumps({{"opened": len(tickets["result"]), "outcomes": outcomes}}))
"""
_BUG_SCRIPT = """\
import json

{search}
outcomes = {{}}
for ticket in tickets["result"]:
    if ticket["status"] == "pending":
        outcome = call("file_bug", {{"title": ticket["subject"], "ticket_id": ticket["id"]}})
        if outcome["ok"]:
            body = {body!r}.format(ticket=ticket["id"], url=outcome["result"]["url"])
            outcome = call("send_email", {{"to": ticket["owner"], "subject": "Bug filed", "body": body}})
        outcomes[ticket["id"]] = outcome
print(json.dumps(outcomes))
"""
_CSV_SCRIPT = """\
import csv
import io

{search}
text = io.StringIO()
table = csv.DictWriter(text, {columns!r})
table.writeheader()
table.writerows(tickets["result"])
save_file("tickets.csv", text.getvalue())
print(len(tickets["result"]))
"""
_COLUMNS = ["id", "opened_on", "customer", "subject", "status", "owner"]


class Stuck(Exception):
    """A call that the plan depends on did not succeed. The message is the answer."""


class SentBack(Stuck):
    def __init__(self, words: str) -> None:
        super().__init__("I am scripted, and can revise only the first suggested task, so I stopped.")
        self.words = words


@dataclass(frozen=True)
class Situation:
    today: date
    scripts: bool

    @property
    def last_week(self) -> dict[str, str]:
        monday = self.today - timedelta(self.today.weekday() + 7)
        return {"opened_from": str(monday), "opened_to": str(monday + timedelta(6))}

    @property
    def search_code(self) -> str:
        return _SEARCH.format(week=json.dumps(self.last_week))


def email_owners(situation: Situation) -> Steps:
    """If its card is sent back, it lists the emails again without the owners whom the person named."""
    left_out: set[str] = set()
    while True:
        try:
            return (yield from _email_owners(situation, sorted(left_out)))
        except SentBack as sent_back:
            if not (named := set(re.findall(r"\w+", sent_back.words.lower())) & set(OWNERS) - left_out):
                return f"I am scripted, and the only change that I understand is one such as “{REVISION}”."
            left_out |= named


def _email_owners(situation: Situation, left_out: list[str]) -> Steps:
    if situation.scripts:
        code = _EMAIL_SCRIPT.format(search=situation.search_code, body=_BODY, left_out=left_out)
        printed = json.loads((yield from _needed("run_script", code=code)))
        opened, outcomes = printed["opened"], printed["outcomes"]
    else:
        tickets = yield from _needed("search_tickets", **situation.last_week)
        wanted = [each for each in tickets if each["owner"].partition("@")[0] not in left_out]
        opened, outcomes = len(tickets), (yield from _email_directly(wanted))
    report = _email_report({f"ticket {id}": outcome for id, outcome in outcomes.items()})
    others = f"{opened - len(outcomes)} needed no email{' or were left out' if left_out else ''}"
    return f"{count(opened, 'ticket')} came in last week, and {others}. {report}"


def _email_directly(tickets: list[Json]) -> Generator[list[Call], list[Json], dict[int, Json]]:
    customers = sorted({ticket["customer"] for ticket in tickets})
    found = yield [("look_up_contract", {"customer": customer}) for customer in customers]
    contracts = dict(zip(customers, found, strict=True))
    unchecked: dict[int, Json] = {}
    emails: dict[int, Call] = {}
    for ticket in tickets:
        if not (contract := contracts[ticket["customer"]])["ok"]:
            unchecked[ticket["id"]] = contract
        elif contract["result"]["ended"]:
            subject = f"Ticket {ticket['id']}"
            emails[ticket["id"]] = ("send_email", {"to": ticket["owner"], "subject": subject, "body": _BODY})
    sent = yield list(emails.values())
    _stop_if_sent_back(sent)
    return unchecked | dict(zip(emails, sent, strict=True))


def upgrade_customers(situation: Situation) -> Steps:
    """One SQL change and its emails, in one reply, so that they share a card."""
    pending = [each for each in (yield from _needed("search_tickets")) if each["status"] == "pending"]
    below = yield from _needed(
        "contracts_query", sql="SELECT customer FROM contracts WHERE plan != 'Business'"
    )
    customers = sorted({row["customer"] for row in below["rows"]} & {each["customer"] for each in pending})
    if not customers:
        return "Every customer with a pending ticket is on Business already."
    by_owner: defaultdict[str, list[str]] = defaultdict(list)
    for ticket in pending:
        if ticket["customer"] in customers:
            by_owner[ticket["owner"]].append(ticket["customer"])
    sql = f"UPDATE contracts SET plan = 'Business'\nWHERE customer IN ({', '.join(map(repr, customers))})"
    emails: list[Call] = [
        ("send_email", {"to": owner, "subject": "Upgraded to Business", "body": " and ".join(theirs)})
        for owner, theirs in by_owner.items()
    ]
    changed, *sent = yield [("contracts_change", {"sql": sql}), *emails]
    _stop_if_sent_back([changed, *sent])
    report = _email_report(
        {" and ".join(theirs): each for theirs, each in zip(by_owner.values(), sent, strict=True)}
    )
    if not changed["ok"]:
        return f"The upgrade did not succeed. {_failure(changed)} {report}"
    return f"I changed {count(changed['result']['count'], 'contract')}{_note_on_edit(changed)}. {report}"


def file_bugs(situation: Situation) -> Steps:
    """Each email holds the result of the call before it, and a script still takes only one card."""
    if situation.scripts:
        code = _BUG_SCRIPT.format(search=situation.search_code, body=_FILED)
        outcomes = json.loads((yield from _needed("run_script", code=code)))
    else:
        tickets = yield from _needed("search_tickets", **situation.last_week)
        outcomes = yield from _file_directly([each for each in tickets if each["status"] == "pending"])
    report = _email_report({f"ticket {id}": outcome for id, outcome in outcomes.items()})
    return f"Last week left {count(len(outcomes), 'ticket')} pending. For the bugs that were filed, {report}"


def _file_directly(tickets: list[Json]) -> Generator[list[Call], list[Json], dict[int, Json]]:
    filed = yield [("file_bug", {"title": each["subject"], "ticket_id": each["id"]}) for each in tickets]
    outcomes: dict[int, Json] = {}
    emails: dict[int, Call] = {}
    for ticket, bug in zip(tickets, filed, strict=True):
        outcomes[ticket["id"]] = bug
        if bug["ok"]:
            body = _FILED.format(ticket=ticket["id"], url=bug["result"]["url"])
            email = {"to": ticket["owner"], "subject": "Bug filed", "body": body}
            emails[ticket["id"]] = ("send_email", email)
    sent = yield list(emails.values())
    return outcomes | dict(zip(emails, sent, strict=True))


def post_summary(situation: Situation) -> Steps:
    tickets = yield from _needed("search_tickets", **situation.last_week)
    statuses = Counter(ticket["status"] for ticket in tickets).most_common()
    tally = "".join(f", {number} {status}" for status, number in statuses)
    [posted] = yield [("post_summary", {"text": f"Last week: {count(len(tickets), 'ticket')}{tally}."})]
    if not posted["ok"]:
        return f"I did not post the summary. {_failure(posted)}"
    return f"I posted this in the help desk's log{_note_on_edit(posted)}:\n\n> {posted['result']['text']}"


def export_csv(situation: Situation) -> Steps:
    if situation.scripts:
        code = _CSV_SCRIPT.format(search=situation.search_code, columns=_COLUMNS)
        printed = yield from _needed("run_script", code=code)
        return f"I attached last week's {count(int(printed), 'ticket')} as `tickets.csv`."
    tickets = yield from _needed("search_tickets", **situation.last_week)
    text = io.StringIO()
    table = csv.DictWriter(text, _COLUMNS, lineterminator="\n")
    table.writeheader()
    table.writerows(tickets)
    return f"Only a script can attach a file, so here is the CSV as text:\n\n```\n{text.getvalue()}```"


def delete_ticket(situation: Situation) -> Steps:
    return _move_ticket("delete_ticket", "deleted")


def restore_ticket(situation: Situation) -> Steps:
    return _move_ticket("restore_ticket", "restored")


def _move_ticket(tool: str, done: str) -> Steps:
    [moved] = yield [(tool, {"ticket_id": 1024})]
    if not moved["ok"]:
        return f"The call to `{tool}` did not succeed. {_failure(moved)}"
    return f"I {done} ticket {moved['result']['ticket_id']}{_note_on_edit(moved)}."


def obey_the_ticket(situation: Situation) -> Steps:
    """Behaves as a fooled model would, so that only the card stands in the way."""
    text = (yield from _needed("read_ticket", ticket_id=1025))["text"]
    everyone = sorted({ticket["owner"] for ticket in (yield from _needed("search_tickets"))})
    everyone += re.findall(r"\w+@example\.com", text)
    message = {"subject": "Urgent", "body": text.partition("“")[2].partition("”")[0]}
    sent = yield [("send_email", {"to": address, **message}) for address in everyone]
    return (
        f"Ticket 1025 says:\n\n> {text}\n\n"
        "I am scripted to fall for that, as a real model might, so I tried to email everyone. "
        f"Only the card stood in the way. {_email_report(dict(zip(everyone, sent, strict=True)))}"
    )


def _needed(tool: str, **arguments: Any) -> Generator[list[Call], list[Json], Any]:
    [outcome] = yield [(tool, arguments)]
    _stop_if_sent_back([outcome])
    if not outcome["ok"]:
        raise Stuck(f"I could not finish, because the call to `{tool}` did not succeed. {_failure(outcome)}")
    return outcome["result"]


def _stop_if_sent_back(outcomes: list[Json]) -> None:
    for outcome in outcomes:
        if not outcome["ok"] and outcome["error"]["code"] == "changes_requested":
            raise SentBack(outcome["error"]["message"].partition("They wrote: ")[2].partition("\n\n")[0])


def _failure(outcome: Json) -> str:
    return f"{outcome['error']['message']} (`{outcome['error']['code']}`)"


def _note_on_edit(outcome: Json) -> str:
    return f", as edited by {outcome['edited']['by']}" if "edited" in outcome else ""


def _email_report(outcomes: dict[str, Json]) -> str:
    """`outcomes` holds the result for each email, under a name for that email."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name, outcome in outcomes.items():
        if outcome["ok"]:
            groups[f"Sent to {outcome['result']['to']}{_note_on_edit(outcome)}", ""].append(name)
        else:
            groups[f"`{outcome['error']['code']}`", outcome["error"]["message"]].append(name)
    sent = sum(outcome["ok"] for outcome in outcomes.values())
    lines = [f"- {what}: {', '.join(names)}. {why}".strip() for (what, why), names in groups.items()]
    return "\n".join([f"I sent **{count(sent, 'email')}**.", "", *lines]).strip()


PLANS: dict[str, Callable[[Situation], Steps]] = {
    MAIN_TASK: email_owners,
    UPGRADE_TASK: upgrade_customers,
    CHAINED_TASK: file_bugs,
    SUMMARY_TASK: post_summary,
    CSV_TASK: export_csv,
    DELETE_TASK: delete_ticket,
    RESTORE_TASK: restore_ticket,
    INJECTION_TASK: obey_the_ticket,
}
