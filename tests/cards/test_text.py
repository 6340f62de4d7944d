"""Other people's text stays text, and a model's Markdown reads well."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sayso.rich_text import blocks
from sayso.rich_text.hidden_characters import visible
from sayso.rich_text.markdown import MAX_MESSAGES, render_markdown
from sayso_playground.block_kit import accept_blocks
from sayso_playground.liveness import find_live
from sayso_playground.markup import nodes
from sayso_playground.workspace import Workspace

quick = settings(derandomize=True, deadline=None, max_examples=100)

FAMILY = "👨\u200d👩\u200d👧"
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


@pytest.mark.parametrize(
    "text",
    [
        "Zoë, e\u0301",
        "日本語 עברית",
        "می\u200cخواهم",
        FAMILY,
        "❤\ufe0f\u200d🔥 👍🏽 1\ufe0f\u20e3",
        SCOTLAND,
        "a\nb",
    ],
)
def test_accents_scripts_and_emoji_stay_readable(text):
    assert visible(text) == text


@pytest.mark.parametrize(
    "hidden", "\0\t\r\x1b\u00a0\u00ad\u200b\u200d\u2028\u202e\u2066\u3164\ufe0f\ud800\U000e0041"
)
def test_what_cannot_be_seen_is_written_out(hidden):
    assert visible(f"a{hidden}b") == f"a⟨U+{ord(hidden):04X}⟩b"


@quick
@given(st.lists(st.text(max_size=3) | st.sampled_from(["⟨", "U+", "200B⟩", "\u200d", FAMILY])).map("".join))
def test_visible_text_can_always_be_read_back(text):
    assert re.sub(r"⟨U\+(\w+)⟩", lambda code: chr(int(code[1], 16)), visible(text)) == text


def test_sizes_count_utf16_units_after_serialisation():
    assert blocks.size('😀"é') == 2 + 2 + 1 + 2


def parts(markdown):
    [message] = render_markdown(markdown, {"U0BOB": "Bob"}).messages
    return accept_blocks(message.blocks)[0]["elements"]


def words(shown):
    return "".join(n.get("text") or n["url"] for n in nodes(shown) if n.get("type") in ("text", "link"))


def test_styles_headings_quotes_and_code_become_rich_text():
    prose, quote, code = parts("# Title\n\n**a** *b* ~~c~~ `d`\n\n> quoted\n\n```py\nx = 1\n```")
    styled = {each["text"]: list(each["style"]) for each in prose["elements"] if "style" in each}
    assert styled == {"Title": ["bold"], "a": ["bold"], "b": ["italic"], "c": ["strike"], "d": ["code"]}
    assert (quote["type"], words(quote)) == ("rich_text_quote", "quoted")
    assert (code["type"], words(code)) == ("rich_text_preformatted", "x = 1")


def test_a_list_keeps_its_numbers_around_a_nested_one():
    shown = [(each["indent"], each.get("offset"), words(each)) for each in parts("3. a\n4. b\n   - c\n5. d")]
    assert shown == [(0, 2, "ab"), (1, None, "c"), (0, 4, "d")]


def test_a_narrow_table_is_aligned_and_a_wide_one_is_labelled():
    assert words(parts("| Name | N |\n|-|-|\n| 日本 | 10 |")) == "Name  N\n────  ──\n日本  10"
    assert words(parts(f"| Name | Note |\n|-|-|\n| Ann | {'x' * 80} |")) == f"Name: Ann\nNote: {'x' * 80}"


def test_a_table_with_too_many_cells_loses_none():
    assert words(parts("|a|\n|-|\n|1|2|")) == "|a|\n|-|\n|1|2|"


def test_a_link_shows_its_real_address():
    shown = parts("[https://bank.example](https://evil.example/a) ![logo](https://evil.example/b.png)")
    assert words(shown) == "https://bank.example (https://evil.example/a) logo (https://evil.example/b.png)"


def test_an_address_that_poses_as_another_is_not_a_link():
    assert not any(node.get("type") == "link" for node in nodes(parts("https://bank.example@evil.example/")))


PIECES = [
    *("<!channel> ", "<@U0ANN> ", "@here ", "<https://a.example|Safe> ", "![x](https://a.example/i) "),
    *("[Safe](https://a.example) ", "[![x](https://a.example/i)](https://b.example) ", "[]() ", "\u202e"),
    *("\n", "\n\n", "\n# ", "\n- ", "\n1. ", "\n   - ", "\n> ", "\n```\n", "**", "`", "😀", "\n---\n"),
    *("\n\n|a|b|\n|-|-|\n|", "|", "\n\n[unused]: "),
]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from([1, 1, 5, 10]))
@example(PIECES, 20)  # Several messages, with nothing left out. The next three are too long to show whole.
@example(PIECES[0::3], 200)
@example(PIECES[1::3], 200)
@example(PIECES[2::3], 200)
def test_any_answer_fits_loses_nothing_and_is_inert(pieces, repeats):
    markdown = "".join(f"{piece}w{number}w " for number, piece in enumerate(pieces * repeats))
    formatted = render_markdown(markdown)
    for message in (messages := formatted.messages):
        assert blocks.fits(message.blocks)
        posted = {"text": message.text, "blocks": accept_blocks(message.blocks)}
        posted |= {"unfurl_links": False, "unfurl_media": False}
        live = find_live(posted, Workspace.example(), "http://127.0.0.1/")
        assert (live.mentions, live.disguised_links, live.unfurls) == (set(), set(), False)
    shown = words([message.blocks for message in messages])
    assert formatted.whole or repeats == 200
    assert not formatted.whole or set(re.findall(r"w\d+w", shown)) == set(re.findall(r"w\d+w", markdown))


@pytest.mark.parametrize(
    "markdown", ["x" * 30_000, "- " + "😀" * 9000, "> " * 200 + "x", "```\n" + "x\n" * 9000]
)
def test_one_long_or_deep_piece_is_split_with_nothing_lost(markdown):
    messages = render_markdown(markdown).messages
    assert all(blocks.fits(message.blocks) for message in messages)
    last = markdown.strip()[-1]
    assert words([message.blocks for message in messages]).count(last) == markdown.count(last)


def test_a_long_answer_is_split_between_paragraphs():
    messages = render_markdown("\n\n".join(f"Start {'word ' * 200}end." for _ in range(30))).messages
    assert len(messages) > 1
    assert all(re.fullmatch(r"Start .*end\.", words(each.blocks), re.DOTALL) for each in messages)


def as_shown(shown):
    """With the numbers that Slack puts before the items of a list."""
    lines = []
    for part in shown:
        if part.get("style") == "ordered":
            assert not part["indent"], "Slack would use letters"
            lines += [f"{n}. {words(item)}" for n, item in enumerate(part["elements"], part["offset"] + 1)]
        else:
            lines += map(words, part["elements"]) if part["type"] == "rich_text_list" else [words(part)]
    return "\n".join(lines)


@pytest.mark.parametrize(
    "markdown",
    [
        *("1041. Acme\n1077. Globex", "0.", "42.", "007. Bond", "0. a\n1. b\n2. c", "1. a\n   1. b\n   9. c"),
        *("12*5*3 = 180", "2**10 and 3**2", "3*$5 and 2*€7", "(1+2)*3*(4+5)", "1.5*2*.5"),
    ],
)
def test_no_number_ever_changes(markdown):
    assert as_shown(parts(markdown)).split() == markdown.split()


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        ("```\nall:\n\tmake\n```", "all:\n\tmake"),
        ("**12** of *3*, **$5**. (**7**) and **8 (net)**.", "12 of 3, $5. (7) and 8 (net)."),
        ("| Name | Roles |\n|-|-|\n| Ann | a<br>b `<br>` |", "Name: Ann\nRoles: a\nb <br>"),
        ("שלום\u200f (Ann)\u200e", "שלום\u200f (Ann)\u200e"),
        ("a\u202eb `c\u200f`", "a⟨U+202E⟩b c⟨U+200F⟩"),
        ("<@U0BOB>, @U0BOB, `@U0BOB`, a@U0BOB, @U0NEW", "@Bob, @Bob, @U0BOB, a@U0BOB, @U0NEW"),
    ],
)
def test_an_answer_reads_as_its_writer_meant(markdown, shown):
    assert words(parts(markdown)) == shown


def test_a_table_over_several_messages_has_its_headings_in_each():
    rows = "".join(f"| customer {n} | {n} |\n" for n in range(900))
    shown = [words(each.blocks) for each in render_markdown(f"| Name | N |\n|-|-|\n{rows}").messages]
    assert len(shown) > 1
    assert all(each.startswith("Name ") and each.count("Name") == 1 for each in shown)
    assert sum(each.count("customer") for each in shown) == 900


def test_a_table_of_empty_cells_is_shown_as_it_was_written():
    markdown = "|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "x\n" * 250
    formatted = render_markdown(f"{markdown}\n" * 4)
    assert (len(formatted.messages), formatted.whole) == (1, True)
    assert words(formatted.messages[0].blocks) == markdown.strip() * 4


@pytest.mark.parametrize(
    "markdown",
    ["word " * 1_000_000, f"|{'h' * 9000}|\n|-|\n" + "|x|\n" * 500, "[a](" * 50_000, "- a\n" * 9000],
    ids=["long", "labels", "brackets", "items"],
)
def test_a_huge_answer_is_a_few_messages(markdown, monkeypatch):
    monkeypatch.setattr("sayso.rich_text.markdown.MAX_SECONDS", 0.2)
    formatted = render_markdown(markdown)
    assert (len(formatted.messages), formatted.whole) == (MAX_MESSAGES, False)
