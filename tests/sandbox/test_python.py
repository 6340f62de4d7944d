"""Scripts run the Python that models really write, and fail in words that a model can act on."""

import subprocess
import sys
from pathlib import Path

import pytest

from sayso_sandbox.protocol import SCRIPT_GUIDE

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.py"))

# Each reaches for something that the library loads only on first use.
USES = {
    "argparse": "p = argparse.ArgumentParser(prog='x'); p.add_argument('-n'); print(p.format_usage())",
    "array": "print(array.array('i', [1, 2]).tobytes())",
    "ast": "print(ast.literal_eval('[1, {2: 3}]'), ast.unparse(ast.parse('x=f\"{y}\"')))",
    "base64": "print(base64.b85encode(b'abc'), base64.b32encode(b'abc'))",
    "calendar": "print(calendar.month(2026, 2), calendar.day_name[0])",
    "codecs": "print([len('a'.encode(c)) for c in 'utf-8-sig cp1252 utf-16 shift_jis gbk big5'.split()],"
    " 'bücher.example'.encode('idna'), codecs.encode('abc', 'rot13'), 'é'.encode('ascii', 'namereplace'))",
    "collections": "print(collections.Counter('aab').most_common(1), collections.UserDict(a=1).copy())",
    "configparser": r"c = configparser.ConfigParser(); c.read_string('[a]\nb=1'); print(c.getint('a', 'b'))",
    "copy, datetime": "print(copy.deepcopy([datetime.datetime(2026, 1, 2)]))",
    "csv": r"print(csv.Sniffer().sniff('a;b\n1;2\n').delimiter, list(csv.DictReader(['a,b', '1,2'])))",
    "dataclasses": "print(dataclasses.make_dataclass('P', ['x'], frozen=True, slots=True)(1))",
    "datetime": "print(datetime.datetime.strptime('3 Mar 2026 +0100', '%d %b %Y %z').strftime('%A %c'))",
    "decimal, fractions": "print(f'{decimal.Decimal(\"1234.565\"):,.2f}', fractions.Fraction('3/4') + 1)",
    "difflib": "print(difflib.get_close_matches('acme', ['acne']), *difflib.unified_diff(['a'], ['b']))",
    "email": r"m = email.message_from_string('Subject: a\n\nhi'); print(m['subject'], m.as_string())",
    "email.message": "m = email.message.EmailMessage(); m['To'] = 'Zoë <z@example.com>'; m.set_content('é');"
    " print(m.as_bytes())",
    "email.mime.text": "print(email.mime.text.MIMEText('é').as_string())",
    "email.utils": "print(email.utils.parsedate_to_datetime('Tue, 3 Mar 2026 10:00:00 +0100'),"
    " email.utils.make_msgid(domain='example.com')[-13:])",
    "enum": "print(list(enum.Flag('F', 'a b')))",
    "functools": "f = functools.singledispatch(str); f.register(int, hex); print(f(1), f(1.5))",
    "graphlib, heapq": "print(list(graphlib.TopologicalSorter({1: [2]}).static_order()),"
    " heapq.nlargest(1, 'ab'))",
    "gzip, zlib, bz2, lzma": "print([m.decompress(m.compress(b'a')) for m in (gzip, zlib, bz2, lzma)])",
    "hashlib, hmac": "print([hashlib.new(n, b'a').hexdigest() for n in ('md5', 'sha1', 'sha3_256',"
    " 'blake2b')],"
    " hmac.digest(b'k', b'm', 'sha256'), hashlib.pbkdf2_hmac('sha256', b'p', b's', 2))",
    "html.parser": "p = html.parser.HTMLParser(); p.handle_data = print; p.feed('<b>&eacute;</b>')",
    "http": "print(http.HTTPStatus(404).phrase)",
    "inspect": "print(inspect.signature(lambda a, b=1: 0))",
    "ipaddress": "print(ipaddress.ip_address('10.0.0.1') in ipaddress.ip_network('10.0.0.0/8'))",
    "json": r"print(json.dumps({'a': [1]}, indent=1), json.loads('[1]'.encode('utf-16')), '\N{BULLET}')",
    "locale": "print(locale.setlocale(locale.LC_ALL, 'C'), locale.format_string('%.1f', 2))",
    "logging, sys": "logging.basicConfig(stream=sys.stdout); logging.error('a %s', 1);"
    " print(len(logging.Formatter('%(asctime)s').format(logging.makeLogRecord({}))))",
    "math, cmath": "print(math.comb(50, 7), cmath.sqrt(-1), len(str(7**4000)),"
    " (10**9000 // 7**5000).bit_length())",
    "mimetypes": "print(mimetypes.guess_type('a.csv'))",
    "os.path, pathlib": "print(os.path.splitext('a/b.txt'), pathlib.Path('a/b.txt').with_suffix('.csv'))",
    "pickle, decimal": "print(pickle.loads(pickle.dumps({1: decimal.Decimal(2)}, 0)))",
    "plistlib": "print(plistlib.loads(plistlib.dumps({'a': 1})))",
    "pprint": "pprint.pprint({'a': list(range(40))}, width=40, compact=True)",
    "queue, threading": "q = queue.PriorityQueue(); q.put(1); print(q.get(), threading.Lock().acquire())",
    "re": r"print(re.sub(r'(?i)(\N{EM DASH}|É)', r'[\1]', 'é—'))",
    "secrets, uuid": "print(len(secrets.token_hex(4)), uuid.uuid1().version,"
    " uuid.uuid5(uuid.NAMESPACE_DNS, 'a'))",
    "shlex, string, fnmatch": "print(shlex.split('a \"b c\"'), string.Template('$a').substitute(a=1),"
    " fnmatch.filter(['a.b'], '*.b'))",
    "sqlite3": "print(sqlite3.connect(':memory:').execute('select 2 union select 1 order by 1').fetchall())",
    "statistics": "print(statistics.stdev([1, 2, 4]), statistics.NormalDist().inv_cdf(0.9))",
    "tarfile, io": "b = io.BytesIO(); t = tarfile.open(fileobj=b,"
    " mode='w:gz'); t.addfile(tarfile.TarInfo('a'));"
    " t.close(); b.seek(0); print(tarfile.open(fileobj=b).getnames())",
    "time": "print(time.strptime('2026-03-01', '%Y-%m-%d').tm_yday, time.strftime('%F', time.gmtime(0)))",
    "tomllib": "print(tomllib.loads('a = 2026-01-02'))",
    "typing": "print(typing.get_type_hints(typing.TypedDict('T', {'a': 'list[int]'})))",
    "unicodedata": "print(unicodedata.normalize('NFKD', 'ﬁ'), unicodedata.name('é'))",
    "urllib.parse": "print(urllib.parse.urlsplit('http://bücher.example/?a').hostname,"
    " urllib.parse.quote('é'))",
    "xml.dom.minidom": "print(xml.dom.minidom.parseString('<a><b/></a>').toprettyxml())",
    "xml.etree.ElementTree as E": "print(E.tostring(E.fromstring('<a><b c=\"1\"/></a>').find('b[@c]')))",
    "xml.sax": "print(xml.sax.parseString(b'<a/>', xml.sax.ContentHandler()))",
    "zipfile, io": "z = zipfile.ZipFile(io.BytesIO(), 'w', 8); z.writestr('é', 'a'); print(z.read('é'))",
    "zoneinfo, datetime": "print(datetime.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/London'))"
    ".astimezone(zoneinfo.ZoneInfo('Asia/Kolkata')), 'UTC' in zoneinfo.available_timezones())",
}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_a_sample_prints_what_it_should(sandbox, sample):
    _, end = sandbox.run(sample.read_text())
    assert (end.status, end.error, end.output) == ("ok", "", sample.with_suffix(".txt").read_text())


def test_the_library_works_as_in_an_ordinary_python(sandbox):
    programs = [f"import {modules}\n{use}\n" for modules, use in USES.items()]
    control = "print('\\0', end='')\n".join(programs)
    expected = subprocess.check_output([sys.executable, "-X", "utf8", "-c", control]).decode().split("\0")
    ends = [sandbox.run(program)[1] for program in programs]
    assert dict(zip(USES, (end.error or end.output for end in ends), strict=True)) == dict(
        zip(USES, expected, strict=True)
    )


def test_classes_keep_their_usual_equality_and_hashes(sandbox):
    _, end = sandbox.run("""
        import enum, pickle
        from dataclasses import dataclass
        @dataclass(frozen=True, slots=True)
        class Key:
            n: int
        @dataclass
        class Row:
            n: int
        class Mixin: ...
        class Name(Mixin, str): ...
        class Colour(Mixin, enum.Enum):
            RED = 1
        assert len({Key(1), Key(1), pickle.loads(pickle.dumps(Key(1)))}) == 1
        assert Row.__hash__ is None
        assert Name("a") in {"a"} and Colour(1) in {Colour.RED}
        assert len({Mixin(), Mixin()}) == 2
    """)
    assert (end.status, end.error) == ("ok", "")


def test_sqlite_sorts_more_than_fits_its_cache(sandbox):
    _, end = sandbox.run("""
        import sqlite3
        db = sqlite3.connect(":memory:")
        db.execute("create table t (a)")
        db.executemany("insert into t values (?)", [(str(n) * 200,) for n in range(20_000)])
        print(len(db.execute("select a from t order by a").fetchall()))
    """)
    assert (end.error, end.output) == ("", "20000\n")


def test_the_guides_example_runs(sandbox):
    results = {"list_tickets": [{"id": 7, "subject": "Export fails"}], "create_issue": {"url": "issues/1"}}
    example = SCRIPT_GUIDE.split("\n\n")[-1]
    calls, end = sandbox.run(example, lambda call: {"ok": True, "result": results.get(call.name)})
    assert [call.name for call in calls] == ["list_tickets", "create_issue", "comment"]
    assert end.output == "7 filed\n"


@pytest.mark.parametrize(
    "statement",
    [
        "import requests",
        "import subprocess",
        "import tempfile",
        "import urllib.request",
        "from urllib import request",
        "from datetime import nonsense",
        "from . import sibling",
        "def later(): import pandas as pd",
        "try: import pandas; call('send')\nexcept Exception: pass",
    ],
)
def test_an_import_that_cannot_work_is_reported_before_the_first_call(sandbox, statement):
    calls, end = sandbox.run(f"call('send')\n{statement}")
    assert (calls, end.status) == ([], "failed")
    assert end.error.startswith("Line 2: ")
    assert "cannot be imported" in end.error
    assert "zoneinfo" in end.error


@pytest.mark.parametrize("caught", ["ImportError", "Exception", ""])
def test_an_import_with_a_fallback_is_left_to_the_script(sandbox, caught):
    _, end = sandbox.run(f"try:\n import numpy\n found = True\nexcept {caught}:\n print('without')")
    assert (end.status, end.output) == ("ok", "without\n")


def test_a_traceback_has_the_scripts_own_lines_and_no_others(sandbox):
    _, end = sandbox.run("""\
        import json
        def parse(text):
            return json.loads(text)
        print("so far")
        try:
            parse("{")
        except ValueError as error:
            raise KeyError("owner") from error
    """)
    assert (end.status, end.output) == ("failed", "so far\n")
    assert "line 3, in parse\n    return json.loads(text)" in end.error
    assert end.error.endswith("KeyError: 'owner'")
    assert ".py" not in end.error


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("", "ok", ""),
        ("import sys; sys.exit(0)", "ok", ""),
        ("exit()", "ok", ""),
        ("import sys; sys.exit(3)", "failed", "status 3"),
        ("import sys; sys.exit('no owner')", "failed", "no owner"),
        ("import os; os._exit(4)", "failed", "status 4"),
        ("print(1", "failed", "print(1"),
        ("x = 1\0", "failed", "null bytes"),
        ("x = '\ud800'", "failed", "surrogates"),
        ("raise ValueError('\\ud800' * 10**6)", "failed", "[...]"),
        ("def f(): f()\nf()", "failed", "RecursionError"),
        ("open('report.csv', 'w')", "failed", "save_file"),
        ("import asyncio; await asyncio.Event().wait()", "failed", "nothing can wake"),
        ("import threading; threading.Thread().start()", "failed", "no threads"),
        ("import os, time; os.environ['TZ'] = 'Asia/Tokyo'; time.tzset()", "failed", "Use zoneinfo"),
        ("#" * 70_000, "failed", "longer than 64 KB"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_each_way_of_ending_is_explained(sandbox, code, status, words):
    _, end = sandbox.run(code)
    assert end.status == status
    assert words in end.error
    assert bool(end.error) == bool(words)


def test_top_level_await_and_thread_pools_make_their_calls_in_order(sandbox):
    calls, end = sandbox.run("""
        import asyncio, sys
        from concurrent.futures import ThreadPoolExecutor, as_completed
        await asyncio.gather(*(asyncio.to_thread(call, name) for name in "ab"))
        with ThreadPoolExecutor(4) as pool:
            print([done.result()["ok"] for done in as_completed([pool.submit(call, name) for name in "cd"])])
        try:
            await asyncio.wait_for(asyncio.sleep(7200), 3600)
        except TimeoutError:
            print(__name__, file=sys.stderr)
    """)
    assert [call.name for call in calls] == list("abcd")
    assert (end.error, end.output) == ("", "[True, True]\n__main__\n")


def test_the_built_ins_may_be_awaited(sandbox):
    calls, end = sandbox.run("""
        import asyncio, copy, json
        for name in "ab":
            first = await call(name)
        both = await asyncio.gather(call("c"), call("d"))
        task = asyncio.create_task(call("e"))
        timed = await asyncio.wait_for(call("f"), 5)
        print([each["ok"] for each in (first, *both, await task, timed)])
        print(json.loads(json.dumps(first)) == copy.deepcopy(first) == eval(repr(first)))
        await save_file("out.txt", "text")
        async def rows():
            return "my own"
        print(await rows())
    """)
    assert [call.name for call in calls] == list("abcdef")
    assert (end.error, end.output) == ("", f"{[True] * 5}\nTrue\nmy own\n")


@pytest.mark.parametrize(
    "sleep",
    [
        "await asyncio.sleep(math.inf)",
        "asyncio.run(asyncio.sleep(math.inf))",
        "await asyncio.sleep(1e18)",
        "time.sleep(math.inf)",
        "time.sleep(math.nan)",
        "time.sleep(-1)",
    ],
)
def test_a_sleep_of_an_impossible_length_is_an_error(sandbox, sleep):
    _, end = sandbox.run(f"import asyncio, math, time\n{sleep}")
    assert "ValueError: sleep length must be" in end.error


def test_an_endless_sleep_can_be_cut_short_by_a_timeout(sandbox):
    _, end = sandbox.run("""
        import asyncio, math
        try:
            await asyncio.wait_for(asyncio.sleep(math.inf), 1)
        except TimeoutError:
            print("woken")
    """)
    assert (end.error, end.output) == ("", "woken\n")
