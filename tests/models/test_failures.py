"""One attempt, and an error that says whether to try again."""

import threading
import time
from email.utils import formatdate

import pytest

from sayso.models.conversation import ModelError, Stop
from sayso.models.providers import connect
from sayso_testing.model_server import KEY, HangUp, ModelServer, Say, Status, Trickle, Verbatim

CONTEXT = "This model's maximum context length is 8192 tokens."
OVER_RATE = "Request too large for org_1 on tokens per minute (TPM): Limit 6000, Requested 17000"


def failure_of(chat):
    with pytest.raises(ModelError) as raised:
        chat.ask()
    return raised.value


@pytest.mark.parametrize(
    ("fault", "passing", "retry_after", "words"),
    [
        (Status(429, 7), True, 7, "rate limit"),
        (Status(429, "soon"), True, None, "rate limit"),
        (Status(429, "inf"), True, None, "rate limit"),
        (Status(429, message="insufficient_quota"), False, None, "out of credit"),
        (Status(408), True, None, "HTTP 408"),
        (Status(500, headers={"x-should-retry": "false"}), False, None, "HTTP 500"),
        (Status(529, message="Overloaded"), True, None, "(HTTP 529): Overloaded."),
        (Status(400, message="Bad\nthing."), False, None, "(HTTP 400): Bad thing."),
        (Status(401), False, None, "API key"),
        (Status(404), False, None, "model.name"),
        (Status(413, message="Body over 1 MB"), False, None, "as too large (HTTP 413): Body over 1 MB."),
        (
            Status(413, message=OVER_RATE),
            False,
            None,
            "rate limit allows (HTTP 413): Limit 6000, Requested 17000.",
        ),
        (
            Status(400, message=f"'max_tokens' is too large: 16000. {CONTEXT}"),
            False,
            None,
            "model.max_tokens",
        ),
        (
            Status(400, message=f"{CONTEXT} (9 in the messages, 16000 in the completion)"),
            False,
            None,
            "model.max_tokens",
        ),
        (HangUp(), True, None, "could not be reached"),
        (Verbatim(b"<html>Bad gateway</html>", 502), True, None, "failed (HTTP 502)."),
        (Verbatim({"error": {"code": "server_error", "message": "Oops"}}), True, None, "Oops"),
        (Verbatim({"error": {"code": 429}}), True, None, "rate limit"),
        (Verbatim(b"<html>Sign in</html>"), False, None, "model.base_url"),
        (Verbatim({}), False, None, "model.base_url"),
        (Verbatim([]), False, None, "model.base_url"),
    ],
)
def test_a_failure_is_tried_once_and_explained(talk, server, fault, passing, retry_after, words):
    error = failure_of(talk(fault))
    assert (error.passing, error.retry_after) == (passing, retry_after)
    assert words in str(error)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("provider", "ending", "words"),
    [
        ("openai-compatible", {"finish_reason": "error"}, "error"),
        ("openai-compatible", {"finish_reason": "abort"}, "abort"),
        ("openai-compatible", {"finish_reason": "error", "native_finish_reason": "MALFORMED"}, "MALFORMED"),
        ("openai-compatible", {"finish_reason": "stop", "error": {"message": f"No {KEY}"}}, "No [key]"),
        ("openai", {"status": "failed"}, "failed"),
        ("openai", {"status": "cancelled"}, "cancelled"),
    ],
)
def test_a_reply_that_broke_off_is_an_outage_in_the_providers_words(talk, ending, words):
    body = {
        "choices": [{"message": {"content": "I have"}, **ending}],
        "output": [],
        "status": ending.get("status"),
    }
    error = failure_of(talk(Verbatim(body)))
    assert (error.passing, str(error)) == (True, f"The model provider broke off its reply: {words}.")


@pytest.mark.parametrize("names_its_zone", [True, False])
def test_retry_after_may_be_a_date(talk, names_its_zone):
    error = failure_of(talk(Status(503, formatdate(time.time() + 86400, usegmt=names_its_zone))))
    assert error.retry_after == pytest.approx(86400, abs=600)


@pytest.mark.parametrize("status", [400, 401, 500])
def test_an_error_is_short_and_never_repeats_the_key(talk, status):
    error = failure_of(talk(Status(status, message=f"Bad key {KEY} " * 100)))
    assert KEY[:12] not in str(error)
    assert len(str(error)) < 400
    assert error.__cause__ is None


def test_a_redirect_does_not_take_the_conversation_elsewhere(talk, server):
    error = failure_of(talk(Status(307, headers={"Location": f"{server.url}/elsewhere"})))
    assert "model.base_url" in str(error)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "fault",
    [
        Status(413, message="Prompt is too long."),
        Status(400, message="the request exceeds the available context size, try increasing it"),
        Status(400, message="The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        Verbatim({"error": {"code": "context_length_exceeded"}}),
    ],
)
def test_other_ways_of_saying_too_long_are_understood(talk, fault):
    assert talk(fault).ask().stop is Stop.CONTEXT_FULL


def test_a_silent_provider_is_given_up_on_after_the_timeout(talk, provider, settings_from):
    over = threading.Event()
    chat = talk()
    with ModelServer(lambda seen: over.wait(60) and Say("Too late.")) as slow:
        chat.model = connect(settings_from(slow.config(provider) + 'timeout = "50ms"', slow.environ))
        error = failure_of(chat)
        over.set()
    assert error.passing
    assert str(error) == "The model did not answer within 0.05 seconds."


def test_the_timeout_bounds_a_reply_that_trickles(talk, server, provider, settings_from):
    chat = talk(Trickle())
    chat.model = connect(settings_from(server.config(provider) + 'timeout = "300ms"', server.environ))
    assert "did not answer within" in str(failure_of(chat))
