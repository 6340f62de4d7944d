"""Whatever a script writes to its pipe, the parser returns a sound frame or refuses."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso_sandbox import pipe, protocol
from sayso_sandbox.protocol import Call, End, Load, ProtocolError, SavedFile

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)

calls = st.builds(Call, st.text(), st.text(), st.booleans(), st.booleans())
loads = st.builds(Load, st.text())
files = st.builds(SavedFile, st.text("ab.é", max_size=9), st.binary())
exits = st.builds(pipe.Exit, st.sampled_from(["ok", "failed", "stopped"]), st.text())
frames = calls | loads | files | exits
plausible = st.builds(
    lambda kind, body: pipe.framed(bytes([kind]) + body), st.sampled_from(b"CLFE012S"), st.binary()
)


def parse(data, chunk):
    """The frames in the data, fed in pieces, and the exception that ended them."""

    async def feed(reader):
        for position in range(0, len(data), chunk):
            reader.feed_data(data[position : position + chunk])
            await asyncio.sleep(0)
        reader.feed_eof()

    async def read():
        reader, found = asyncio.StreamReader(), []
        feeding = asyncio.create_task(feed(reader))
        try:
            while True:
                found.append(await pipe.read_frame(reader))
        except (ProtocolError, EOFError) as error:
            await feeding
            return found, error

    return asyncio.run(read())


@seeded
@given(st.lists(frames, max_size=4), st.integers(1, 64))
def test_frames_survive_any_chunking(sent, chunk):
    found, ending = parse(b"".join(map(pipe.encode_frame, sent)), chunk)
    assert found == sent
    assert isinstance(ending, EOFError)


@seeded
@given(st.lists(st.binary() | plausible | frames.map(pipe.encode_frame), max_size=4), st.integers(1, 64))
def test_any_bytes_give_frames_that_can_be_passed_on_or_a_refusal(pieces, chunk):
    for frame in parse(b"".join(pieces), chunk)[0]:
        assert parse(pipe.encode_frame(frame), 64)[0] == [frame] or isinstance(frame, SavedFile)


def test_an_oversized_frame_is_refused_from_its_header_alone():
    assert isinstance(parse(pipe.LENGTH.pack(2**21) + protocol.CALL, 5)[1], ProtocolError)


@seeded
@given(calls | loads | st.builds(End, st.just("ok"), st.text(), st.text(), st.tuples(files, files)))
def test_events_reach_the_worker_unchanged(event):
    assert protocol.decode_event(protocol.encode_event(event)) == event


@pytest.mark.parametrize(
    "message", [b"", b"A{}", b"S", b"S[]", b'S{"limits": {}}', b"S" + b"[" * 10**5], ids=len
)
def test_a_malformed_start_is_refused(message):
    with pytest.raises(ProtocolError):
        protocol.decode_start(message)
