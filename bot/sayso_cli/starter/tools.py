"""Your tools. These two work on example data in memory: replace them with calls to your own systems."""

from typing import Annotated

from pydantic import Field

from sayso import Context, ToolError, tool

PAID = {"A-1": 40, "A-2": 120, "A-3": 900}
REFUNDS: dict[str, tuple[str, int]] = {}


def refundable(order_id: str) -> int:
    if order_id not in PAID:
        raise ToolError(f"There is no order {order_id}.")  # A ToolError says that nothing was changed.
    return PAID[order_id] - sum(amount for id, amount in REFUNDS.values() if id == order_id)


@tool(scope="read")
def list_orders() -> list[dict[str, object]]:
    """List every order, with what was paid and what can still be refunded."""
    return [{"order_id": id, "paid": paid, "refundable": refundable(id)} for id, paid in PAID.items()]


def describe_refund(order_id: str, amount: int) -> str:
    """Approvers see this on the card."""
    return f"Refunds {amount} of the {refundable(order_id)} that is left of order {order_id}."


@tool(scope="write", idempotent=True, preview=describe_refund)
def refund(order_id: str, amount: Annotated[int, Field(gt=0)], ctx: Context) -> dict[str, object]:
    """Refund part or all of an order."""
    if ctx.idempotency_key not in REFUNDS:  # After a crash, the same call comes again with the same key.
        if amount > refundable(order_id):
            raise ToolError(f"Only {refundable(order_id)} is left to refund.")
        REFUNDS[ctx.idempotency_key] = (order_id, amount)
    return {"order_id": order_id, "refunded": amount}
