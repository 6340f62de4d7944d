"""A condition that loops means what it says, and costs bounded time."""

import pytest

from sayso.policy import expressions
from sayso.policy.expressions import Expression, Unevaluable


@pytest.mark.parametrize(
    "source",
    [
        "args.a.all(x, x > 0 ? true : false) && !args.a.exists(x, x > 3)",
        "args.a.exists_one(x, x == 2)",
        "args.a.map(x, x * 2) == [2, 4, 6] && args.a.map(x, x > 1, x) == args.a.filter(x, x > 1)",
        "args.a.all(x, args.a.exists( y , y == x))",
        """args.a.all(x, size('.all(x,') == 7 && size(\"\"\"".all(x,\"\"\") == 8)""",
    ],
)
def test_a_loop_gives_its_result_for_each_call(source):
    expression = Expression(f"args.on && {source}", "when")
    answers = [expression.is_true({"args": {"a": [1, 2, 3], "on": on}}) for on in (True, False, True)]
    assert answers == [True, False, True]


@pytest.mark.parametrize(
    "source",
    [
        "args.a.all(x, args.a.all(y, args.a.all(z, true)))",
        "size(args.a.filter(x, x >= 0)) > 0",
        "args.a.exists(x, args.a.exists(y, y < 0)) || true",
    ],
)
def test_a_loop_that_takes_too_long_says_neither_yes_nor_no(source, monkeypatch):
    monkeypatch.setattr(expressions, "MAX_SECONDS", 0.05)
    with pytest.raises(Unevaluable, match="too long"):
        Expression(source, "when").is_true({"args": {"a": list(range(40_000))}})
