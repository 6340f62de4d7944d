"""Example tools for rules that look things up, and the manual's recipe for them."""

from sayso import Context, Preview, ToolError, tool
from sayso_testing.manual import Page

REFUND_RECIPE = Page("how-to/write-rules.md").block("[facts.order]")
PEOPLE = """
[groups]
leads = ["U0ANN", "U0DAN"]
finance = ["U0BOB", "U0DAN"]
managers = ["U0ADMIN"]

[approvals]
approvers = ["leads"]
channel = "C0APPROVALS"
"""


class Shop:
    def __init__(self):
        self.orders = {7: {"customer": "Acme", "total": 40}, 8: {"customer": "Globex", "total": 900}}
        self.rows = 3
        self.reads, self.dry_runs, self.done = [], 0, []

        @tool(scope="read")
        def get_order(id: int) -> dict:
            """Look up an order."""
            self.reads.append(id)
            if id not in self.orders:
                raise ToolError("No such order.")
            return self.orders[id]

        @tool(scope="write")
        def refund(order: int, amount: float, note: str = "") -> dict:
            """Refund an order."""
            self.done.append((order, amount))
            return {"order": order}

        def dry_run(table: str):
            self.dry_runs += 1
            return Preview(f"Deletes {self.rows} rows (try {self.dry_runs}).", facts={"rows": self.rows})

        @tool(scope="write", preview=dry_run)
        def purge(table: str, ctx: Context) -> str:
            """Delete old rows."""
            self.done.append((table, ctx.preview))
            return "ok"

        self.tools = [get_order, refund, purge]
