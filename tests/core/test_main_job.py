from support.model_server import Calls
from support.office import email, lookup
from support.team import on_both_databases, script


@on_both_databases
def test_a_script_stops_at_its_write_and_goes_on_after_the_click(team, office):
    team.start(tools=office.tools)
    run = team.ask(
        script('to = call("lookup", {"key": "a"})["result"]\nprint(call("send_email", {"to": to}))')
    )
    card = run.card()
    assert [item.arguments for item in card.items] == [{"to": "a", "body": "Hello"}]
    assert office.done == []
    assert team.approve(card) is None
    assert run.printed() == "{'ok': True, 'result': {'id': 'm1'}}\n"
    assert office.reads == ["a"]
    assert [write.call.tool for write in run.ended().writes] == ["send_email"]


@on_both_databases
def test_a_declined_direct_call_tells_the_model_who_and_why(team, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(lookup("a"), email("a")))
    team.decline(run.card(), reason="Wrong person")
    assert run.outcomes() == ["ok", "declined"]
    assert "Ann declined" in team.model.requests[-1].seen.results[1]["error"]["message"]
    assert "Wrong person" in team.model.requests[-1].seen.results[1]["error"]["message"]
    assert office.done == []
