"""An example playbook. Sayso's sandbox gives it `call` and `inputs`."""

from collections import Counter
from datetime import date, timedelta

today = date.today()
monday = today - timedelta(days=today.weekday(), weeks=inputs["weeks_ago"])
found = call("search_tickets", {"opened_from": str(monday), "opened_to": str(monday + timedelta(days=6))})
statuses = Counter(ticket["status"] for ticket in found["result"])
tally = "".join(f", {number} {status}" for status, number in statuses.most_common())
summary = f"Tickets in the week of {monday}: {statuses.total()}{tally}."

posted = call("post_summary", {"text": summary})
if posted["ok"]:
    print(f"Posted in the help desk's log:\n\n> {posted['result']['text']}")
else:
    print("The summary was not posted.", posted["error"]["message"])
