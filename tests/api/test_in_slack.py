"""What people see of outside calls."""

import time

from sayso.audit.search import query
from sayso.audit.search.filters import Filter
from sayso.store.tables import Person
from sayso_testing.office import email, lookup, refund
from sayso_testing.team import ANN, CAT
from sayso_testing.waiting import until


def test_only_a_card_or_a_doubt_is_posted_and_both_it_and_the_record_name_the_token(team, slack, start):
    ci = start()
    slack.start_bot()
    for call in (lookup("a"), refund(1, 5), ("nothing", {}), ("run_script", {"code": "print(1)"})):
        ci.call(*call)
    slack.settle()
    assert (slack.messages(), team.service.runs.recent(CAT)) == ([], [])

    run = ci.start(*email("xena"))
    card = slack.card("C0APPROVALS")
    assert "The token ci asked, for Cat." in card.plain
    slack.click(ANN, card, "sayso_approve")
    assert ci.code(run) == "ok"
    assert slack.message("1 change made").channel.startswith("D")
    assert ci.code(ci.start(*email("flaky"))) == "outcome_unknown"
    assert slack.message("may or may not have run").channel.startswith("D")
    assert {(each["caller"], each["requester"]) for each in query.matching(team.db, Filter())} == {
        ("ci", CAT)
    }


def test_a_card_for_the_requester_alone_goes_to_their_dm(slack, start):
    ci = start('[approvals]\napprovers = ["requester"]\n')
    slack.start_bot()
    run = ci.start(*email("xena"))
    card = slack.card()
    assert card.channel.startswith("D")
    slack.click(CAT, card, "sayso_approve")
    assert ci.code(run) == "ok"


def test_the_bot_keeps_looking_up_a_person_who_only_has_a_token(team, slack, start):
    ci = start(user="U0DAN")
    with team.db.write() as tx:
        tx.update(Person, {"id": "U0DAN"}, {"refreshed_at": time.time() - 121})
    slack.workspace.people["U0DAN"].deleted = True
    slack.start_bot()
    until(lambda: ci.get("/v1/tools").status_code == 403, "the token to stop")
