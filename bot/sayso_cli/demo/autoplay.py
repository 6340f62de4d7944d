"""`sayso demo --auto`: the main task, played in the terminal and then checked against the help desk."""

import re

from rich.console import Console, RenderableType
from rich.panel import Panel
from rich.table import Column, Table

from sayso.audit.display import gist
from sayso.audit.reports.story import VERBS
from sayso.audit.search import query
from sayso.audit.search.filters import Filter
from sayso.store.states import RunState
from sayso_cli.demo.scripted.plans import MAIN_TASK
from sayso_cli.demo.setup import Demo
from sayso_cli.demo.visitor import Visit


def play(demo: Demo) -> bool:
    """Whether exactly the right emails went out, and none before its approval."""
    console = Console(markup=False, highlight=False, emoji=False)
    try:
        problem = _play(demo, console)
    except TimeoutError as error:
        problem = str(error)
    if problem:
        console.print(f"\nThe demo failed. {problem}", style="bold red", soft_wrap=True)
    else:
        sent = len(demo.desk.outbox())
        verdict = f"It worked: exactly the right {sent} emails went out, and none before the click."
        console.print(f"\n{verdict}", style="bold green", soft_wrap=True)
    return not problem


def _play(demo: Demo, console: Console) -> str | None:
    def show(title: str, content: RenderableType) -> None:
        console.print()
        console.print(Panel(content, title=title, title_align="left", width=min(console.width, 110)))

    show("Cat types", f"/sayso {MAIN_TASK}")
    visit = Visit(demo, MAIN_TASK)
    approved: list[str] = []
    while card := visit.next_card():
        show("The card", card.plain)
        if demo.desk.outbox() and not approved:
            return "An email went out before the click."
        console.print(f"\nThe outbox holds {len(demo.desk.outbox())} emails. Cat clicks Approve.")
        visit.decide(card)
        approved.append(card.ts)
    replies = [message for message in visit.thread() if message.thread_ts and message.ts not in approved]
    show("The answer", "\n\n".join(message.plain for message in replies))
    show("The audit trail", _audit_trail(demo, visit.run_id))
    if (view := visit.view).run.state != RunState.DONE:
        return view.reason
    return _compare(demo) if approved else "No card came."


def _audit_trail(demo: Demo, run_id: str) -> Table:
    table = Table(
        "Tool", "Outcome", "Decision", Column("Arguments", ratio=1, no_wrap=True), box=None, expand=True
    )
    for call in query.matching(demo.service.core.db, Filter(runs=[run_id])):
        votes = ", ".join(f"{vote['name']} {VERBS[vote['decision']]}" for vote in call["decisions"])
        table.add_row(gist(call["tool"], 40), call["outcome"], votes, gist(call["arguments"], 200))
    return table


def _compare(demo: Demo) -> str | None:
    owed, outbox = demo.desk.owed_an_email(), demo.desk.outbox()
    unsent = dict(owed)
    for email in outbox:
        numbers = map(int, re.findall(r"\d+", f"{email['subject']} {email['body']}"))
        ticket = next((number for number in numbers if unsent.get(number) == email["to"]), None)
        if ticket is None:
            return f"An email went out that was not owed: {email['subject']!r}, to {email['to']}."
        del unsent[ticket]
    return f"No email went out for these tickets: {', '.join(map(str, unsent))}." if unsent else None
