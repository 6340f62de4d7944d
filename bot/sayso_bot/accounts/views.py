"""The messages and the window in which a person connects an account."""

from collections.abc import Sequence

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered, button, line, rich, text
from sayso.service.accounts import Account
from sayso_bot import modals
from sayso_bot.render import inputs

CONNECT = "sayso_connect_account"
DISCONNECT = "sayso_disconnect_account"
FORM = "sayso_finish_sign_in"
ADDRESS = "address"
TITLE = "Connect your account"


def request_to_connect(service: str, name: str, run_link: str | None) -> Rendered:
    """It holds no sign-in link. The button makes one for whoever presses it."""
    words = f" needs your own account at {name}. Connect it, and Sayso carries on by itself."
    task = blocks.link(run_link, "Your task") if run_link else "Your task"
    connect = blocks.actions(button("Connect", CONNECT, service, "primary"))
    return Rendered(blocks.fallback(f"Your task{words}"), [rich(line(task, words)), connect])


def wait_is_over(name: str, run_link: str | None) -> Rendered:
    words = f" is no longer waiting for you to connect {name}."
    task = blocks.link(run_link, "Your task") if run_link else "Your task"
    return Rendered(blocks.fallback(f"Your task{words}"), [rich(line(task, words))])


def account_lists(accounts: Sequence[Account]) -> list[Rendered]:
    if not accounts:
        return [blocks.said("No tool here uses an account that you sign in to.")]
    title, rows = "Your accounts", [_row(each) for each in accounts]
    return [
        Rendered(title, [blocks.section(f"*{title}*"), *rows[first : first + 40]])
        for first in range(0, len(rows), 40)
    ]


def _row(account: Account) -> Block:
    name = f"`{blocks.escape(account.name)}`"
    if account.connected:
        return blocks.section(f"{name} is connected.", button("Disconnect", DISCONNECT, account.service))
    return blocks.section(f"{name} is not connected.", button("Connect", CONNECT, account.service, "primary"))


def sign_in_window(service: str, name: str, link: str, problem: str = "") -> Block:
    steps = [
        rich(line("1. ", blocks.link(link, f"Sign in to {name}"), " as yourself. Do not share this link.")),
        rich(line("2. Your browser then ends at a page that does not load. Copy its address.")),
        inputs.block(
            ADDRESS,
            "3. Paste that address here",
            {"type": "plain_text_input"},
            optional=False,
            hint="It begins with http://127.0.0.1. Treat it as a password: give it to nobody, "
            "and never paste one that someone sent you.",
        ),
    ]
    warning = [rich(line("⚠️ ", text(problem, bold=True)))] if problem else []
    return modals.modal(TITLE, [*warning, *steps], callback_id=FORM, metadata=service, submit="Connect")


def connected(name: str) -> Block:
    return modals.notice(
        TITLE,
        f"Your account at {name} is connected, and any task that waited for it carries on. "
        "To disconnect it, type /sayso accounts.",
    )


def disconnected(name: str, *, revoked: bool) -> str:
    if revoked:
        return f"Your account at {name} is disconnected, and Sayso's access there is revoked."
    return (
        f"Your account at {name} is disconnected, and Sayso has deleted its tokens. "
        f"{name} did not confirm that it revoked them, so also remove Sayso in your settings there."
    )
