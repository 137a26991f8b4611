import random
import time
from contextlib import suppress

import pytest

from overread.core.scene import ToolError
from overread.suites.tools.calculator import calculate


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("(12 + 3) * 2", "30"),
        (" sqrt(3**2 + 4**2)\n", "5.0"),
        ("round(4 / 3 * math.pi * 1.5**3, 2)", "14.14"),
        ("max([1, 7]) - min(2, 3) + sum((1, 2))", "8"),
        ("-7 // 2 + 7 % 4 + 2**-1", "-0.5"),
        ("0.4 < 14 / 30 <= 0.5", "True"),
    ],
)
def test_arithmetic(expression, expected):
    assert calculate(expression) == expected


@pytest.mark.parametrize(
    "expression",
    [
        *("", "x = 1", "1 / 0", "sqrt(-1)", "(-1) ** 0.5", "2 ^ 3", "'a' * 3", "[1] * 3", "open('x')", "math.sqrt"),
        *("(1).real", "lambda: 1", "sum(n for n in [1])", "max([1], [2])", "prod([9], [9])", "1\0", "\ud800"),
        *("9**9**9", "factorial(10**6)", "round(1, -10**9)", "1e308 * 10", "-" * 900 + "1", "1+" * 600 + "1"),
    ],
    ids=lambda expression: ascii(expression[:20]),
)
def test_anything_else_is_the_callers_mistake(expression):
    with pytest.raises(ToolError):
        calculate(expression)


def random_expression(rng, depth):
    if not depth:
        return rng.choice(["0", "1", "-2", "999", "10**400", "2**4000", "0.5", "1e308", "pi", "None", "'a'", "[3, 4]"])
    a, b = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    function = rng.choice(["comb", "exp", "factorial", "isqrt", "lcm", "log", "max", "perm", "pow", "round", "sum"])
    sign = rng.choice(["+", "-", "*", "/", "//", "%", "**", "<", "<<"])
    return rng.choice([f"({a}) {sign} ({b})", f"{function}({a})", f"{function}({a}, {b})", f"prod([{a}, {b}])"])


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_random_input_ends_quickly_in_a_number_or_a_refusal():
    rng, answered = random.Random(0), 0
    for _ in range(4000):
        text = random_expression(rng, 4)
        if rng.random() < 0.3:
            cut = rng.randrange(len(text))
            text = text[:cut] + rng.choice("()[],.*\\'e9 \n") + text[cut + 1 :]
        started = time.thread_time()
        with suppress(ToolError):
            assert len(calculate(text)) < 1300
            answered += 1
        assert time.thread_time() - started < 1, text
    assert answered > 100
