"""call, load and save_file carry whatever a script gives them, or say why not."""

import pytest

from sayso_sandbox.protocol import MAX_ARGUMENT_BYTES, Call, Load, SavedFile


@pytest.mark.parametrize(
    ("source", "name", "arguments"),
    [
        ("'t'", "t", "{}"),
        ("'t', {'b': 1, 'a': 'é'}", "t", '{"b": 1, "a": "\\u00e9"}'),
        ("'t', None", "t", "null"),
        ("'t', [float('nan')]", "t", "[NaN]"),
        ("'t', {'a': {1}}", "t", "<not JSON: Object of type set is not JSON serializable>"),
        ("('t', 1)", "('t', 1)", "{}"),
        (r"'\ud800', {'a': '\udc00'}", r"\ud800", r'{"a": "\udc00"}'),
    ],
)
def test_a_call_arrives_as_it_was_made(sandbox, source, name, arguments):
    calls, end = sandbox.run(f"call({source})")
    assert (calls, end.status) == ([Call(name, arguments, busy=False)], "ok")


def test_huge_and_deep_arguments_arrive_as_calls_to_refuse(sandbox):
    (huge, deep), end = sandbox.run("""
        call("t" * 10**6, {"a": "é" * 10**6})
        nest = []
        for _ in range(200_000):
            nest = [nest]
        call("t", nest)
    """)
    assert len(huge.arguments) == MAX_ARGUMENT_BYTES
    assert deep.arguments.startswith("<not JSON: ")
    assert end.status == "ok"


def test_a_large_result_with_odd_text_arrives_whole(sandbox):
    with sandbox.start("text = call('t')['result']; print(len(text), text[-2:])") as script:
        script.receive(60)
        script.answer('{"ok": true, "result": "' + "x" * 2**23 + 'é\ud800"}')
        assert script.receive(60).output == f"{2**23 + 2} é\\ud800\n"


def test_load_returns_the_result_or_raises_and_is_not_a_call(sandbox):
    def answer(request):
        if request == Load("gone"):
            return {"ok": False, "error": {"code": "unknown_handle", "message": "no such handle"}}
        return {"ok": True, "result": [1]}

    requests, end = sandbox.run("print(load('a'), load('a'), load('a')); load('gone')", answer, calls=1)
    assert len(requests) == 4
    assert end.output == "[1] [1] [1]\n"
    assert end.error.endswith("LookupError: no such handle")


def test_loads_are_capped(sandbox):
    requests, end = sandbox.run("while True: load('a')")
    assert len(requests) == 100
    assert "at most 100 times" in end.error


def test_saved_files_come_back_even_from_a_failed_script(sandbox):
    _, end = sandbox.run("save_file('é.csv', 'old'); save_file('é.csv', 'é'); save_file('b', b'\\0'); 1 / 0")
    assert end.files == (SavedFile("é.csv", "é".encode()), SavedFile("b", b"\0"))


@pytest.mark.parametrize("unchecked", [False, True], ids=["inside", "outside"])
@pytest.mark.parametrize(
    ("code", "words", "kept"),
    [
        ("save_file('../a.csv', '')", "plain file name", 0),
        ("save_file('a\\n.csv', '')", "plain file name", 0),
        ("save_file('', '')", "plain file name", 0),
        ("for n in range(11): save_file(str(n), '')", "at most 10 files", 10),
        ("save_file('a', bytes(2**23)); save_file('b', 'x')", "at most 8 MB", 1),
    ],
)
def test_files_are_limited_even_if_the_script_removes_its_own_check(sandbox, code, words, kept, unchecked):
    removal = "save_file.__globals__['pipe'].check_file = lambda *anything: None\n"
    _, end = sandbox.run(removal * unchecked + code)
    assert (end.status, len(end.files)) == ("failed", kept)
    assert words in end.error
    assert ("ValueError" in end.error) != unchecked
