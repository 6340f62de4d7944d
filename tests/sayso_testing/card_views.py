"""Cards made without a run, and values of every awkward kind to put on them."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from sayso.approvals.twins import Twin
from sayso.policy.rules import Requirement
from sayso.service.card_views import CardView, Item, Status, Tally
from sayso.service.cards import Access
from sayso.store.tables import Card, Proposal, Run, Vote
from sayso.tools.definition import ToolSpec
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.layout.wording import Links
from sayso_bot.cards.review.pages import Layout
from sayso_bot.cards.review.window import review_modal
from sayso_playground.liveness import find_live
from sayso_playground.markup import nodes
from sayso_playground.workspace import Workspace
from sayso_testing.team import ANN, BOB, CAT

quick = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))

HOME = "http://127.0.0.1/"
LINKS = Links(HOME)
TRICKS = [
    *("<!channel>", "<@U0DAN>", "@here", "<https://a.example|Safe>", "https://a.example", "```", "*", "&lt;"),
    *("\u202e", "\u200b", "⟨U+200B⟩", "⟨U+0020⟩", "\n", "\r", " ", " · ", "│ ", "- ", '"', "\\", "\0", "😀"),
    *("5", "null", "true", "[]", "other arguments", "to: "),
    *("⟦to⟧", "⟦", "⟧", " │ ", "|", "\n2 │ x", "‹id from 1›", "⟨", "U+0041⟩", "=1+1", ";@A1", "\n-1", "שלום"),
]
short = st.lists(st.sampled_from(TRICKS) | st.text(max_size=4), max_size=4).map("".join)
texts = short | st.builds(lambda text, times: text * times, short, st.sampled_from([12, 300, 1200]))
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e300, 1e300) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(short, inner, max_size=3),
    max_leaves=5,
)
arguments = st.dictionaries(st.sampled_from(["to", "body", "n"]) | texts, values, max_size=4)


def row(model, **columns):
    """A record with only the columns that a card shows."""
    return model(
        **{name: None for name, field in model.model_fields.items() if field.is_required()} | columns
    )


def view_of(*calls, statuses=(Status.WAITING,), words="Do it", busy=False, approvers=(ANN, BOB)):
    """`words` goes wherever someone else's text can. A busy card has everything that a card can have."""
    needed = Requirement(
        rule="r", why=words, approvers=approvers, quorum=2, channel=None, expires=1, editable=True
    )
    items = []
    for number, call in enumerate(calls):
        votes = [row(Vote, voter=ANN, name=words, decision="approve", at=1e9)] if busy else []
        said = f"{number}{words}" if busy else ""
        item = Item(
            proposal=row(
                Proposal,
                id=f"prop_{number}",
                position=number + 1,
                asked_fingerprint=f"{number:064}",
                tool="send_email",
                expires_at=1e9,
                preview=busy and "x",
            ),
            tool=ToolSpec("send_email", words, "write", {"type": "object"}, "here"),
            arguments=call,
            preview=words if number == 0 else 5,
            status=statuses[number % len(statuses)],
            detail=said,
            asked_again=said,
            changes={name: {"from": value} for name, value in call.items()},
            tallies=[Tally(needed, list(approvers), votes)],
            votes=votes,
            twins=dict.fromkeys(Twin, 1e9) if busy else {},
            editor=said,
            reason=said,
        )
        items.append(item)
    card = row(Card, id="card_1", incomplete="the rehearsal ended early" if busy else None)
    return CardView(card, "card_1.1", row(Run, id="run_1", requester=CAT), words, items, words)


def pages_of(view, unticked=0):
    pages, layout = [], Layout(view)
    while not pages or "submit" in pages[-1]:
        bookmark = Bookmark(view.ticket, len(pages), unticked)
        pages.append(review_modal(view, layout, Access(read=True, decide=True, edit=True), bookmark))
    return pages


def versions_of(message):
    return [message, *versions_of(message.simpler)] if message else []


def live(shown, text=""):
    return find_live({"text": text, "blocks": shown}, Workspace.example(), HOME)


def approvable(shown):
    return any(node.get("action_id") == "sayso_approve" for node in nodes(shown))


def words_of(shown):
    return "".join(node["text"] for node in nodes(shown) if node.get("type") == "text")
