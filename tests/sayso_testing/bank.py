"""Example tools whose facts change: a vendor's account, and a balance that each payment lowers."""

from sayso import tool

FACTS = """
[facts.vendor]
tools = ["pay"]
read = "get_vendor"
arguments.name = "args.vendor"
show = { Account = "facts.vendor.account", Owed = "facts.vendor.owed" }
"""


class Bank:
    def __init__(self):
        accounts = {"acme": "DE11", "globex": "DE22", "initech": "DE33"}
        self.vendors = {name: {"account": account, "owed": 1000} for name, account in accounts.items()}
        self.paid = []
        self.on_look = dict
        self.after_payment = lambda vendor: None

        @tool(scope="read")
        def get_vendor(name: str) -> dict:
            """Look up a vendor."""
            return self.on_look(self.vendors[name])

        @tool(scope="write")
        def pay(vendor: str, amount: int) -> None:
            """Pay a vendor."""
            self.paid.append((self.vendors[vendor]["account"], amount))
            self.vendors[vendor]["owed"] -= amount
            self.after_payment(self.vendors[vendor])

        self.tools = [get_vendor, pay]


def pay(vendor, amount):
    return ("pay", {"vendor": vendor, "amount": amount})
