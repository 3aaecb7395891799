import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, parse
from hepmva.expressions.expression import MAX_DEPTH
from hepmva.expressions.nodes import Call, Column, Index, Number


def value(text, aliases=(), **columns):
    columns = {name: np.array([number]) for name, number in columns.items()}
    return parse(text, aliases).evaluate(columns, 1)[0]


def test_name_text_columns_and_tree():
    expression = parse("  ratio := Jet.PT[i] / (met + Jet.PT[0])\n")
    assert expression.name == "ratio"
    assert expression.text == "ratio := Jet.PT[i] / (met + Jet.PT[0])"
    assert expression.columns == ("Jet.PT", "i", "met")
    assert parse("a + b").name == "a + b"
    assert parse("`c-class`").name == "c-class"
    assert parse("x[0] > -1").tree == Call(">", (Index(Column("x"), (Number(0),)), Number(-1)))


@given(st.text(max_size=12))
def test_any_column_name_survives_its_text(name):
    column = Expression.column(name)
    assert (column.name, column.columns) == (name, (name,))
    assert parse(column.text) == column
    assert parse(column.text).tree == Column(name)


@pytest.mark.parametrize("name", ["pi", "true", "kTRUE", "Entry$", "a+b", "sqrt", "1", "a := b"])
def test_a_column_may_be_named_like_something_else(name):
    column = pickle.loads(pickle.dumps(Expression.column(name)))
    assert column.evaluate({name: np.array([7.0])}, 1) == [7]


def test_true_is_a_column_except_as_a_truth_value():
    assert value("ecal / true", ecal=3, true=4) == 0.75
    assert value("flag == true", flag=True) == 1
    assert value("flag ? false : true", flag=True) == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[("1.", 1), (".5", 0.5), ("1e3", 1000), ("2E-1", 0.2), ("0x1F", 31), ("2.5f", 2.5)],
        *[("10UL", 10), ("010", 10), ("1e999", np.inf), ("9" * 5000, np.inf)],
        *[("1 + 2 * 3", 7), ("8 / 4 / 2", 1), ("8 - 4 - 2", 2), ("7 / 2", 3.5), ("2 ** 3", 8)],
        *[("-2^2", -4), ("2^-1", 0.5), ("2 * 3^2", 18), ("1 - -1", 2), ("!0 + 1", 2)],
        *[("1 || 0 && 0", 1), ("0 ? 1 : 0 ? 2 : 3", 3), ("1 << 3 == 8", 1), ("6 & 2 == 2", 0)],
        ("\t1 +\r\n\u00a02", 3),
    ],
    ids=lambda item: str(item)[:20],
)
def test_numbers_and_precedence(text, expected):
    assert value(text) == expected


def test_aliases_work_in_any_order_and_through_each_other():
    texts = ["c := 2 * b", "x > 0", "b := a + 1", "unused := y"]
    expression = parse("c * c", texts)
    assert expression.columns == ("a",)
    assert expression.aliases == ("b := a + 1", "c := 2 * b")
    assert value("c * c", texts, a=2) == 36
    assert pickle.loads(pickle.dumps(expression)).tree == expression.tree


def test_an_alias_may_hide_its_column_and_back_quotes_reach_it():
    texts = ["pt := pt / 1000"]
    assert value(texts[0], texts, pt=5000) == 5
    assert value("pt + `pt`", texts, pt=5000) == 5005


@pytest.mark.parametrize(
    ("aliases", "message"),
    [(["a := b", "b := a"], "defined by each other"), (["a := x", "a := y"], "defined twice")],
)
def test_contradicting_aliases(aliases, message):
    with pytest.raises(HepmvaError, match=message):
        parse("a", aliases)


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("x = 1", 3, "Compare with =="),
        ("x > 1 and y", 7, "Write &&"),
        ("1 < x < 2", 7, "a < x && x < b"),
        ("a % b * c", 7, "parentheses"),
        ("a % b % c", 7, "parentheses"),
        ("a ^ b ^ c", 7, "parentheses"),
        ("a << b + c", 8, "parentheses"),
        ("a + b << c", 7, "parentheses"),
        ("(x + 1", 7, "ends too early"),
        ("x + sqr(y)", 5, "Did you mean 'sqrt'"),
        ("sum$(x)", 1, "Did you mean 'Sum\\$'"),
        ("1 + atan2(x)", 5, "takes 2 argument"),
        ("jet pt", 5, "back-quotes"),
        ("x > 0,1", 6, "decimals take a point"),
        ('x == "a', 6, "Close the quotes"),
        ("Entries$", 1, "not a value"),
        ("__import__('os')", 1, "no function"),
    ],
)
def test_errors_point_at_the_place(text, place, message):
    with pytest.raises(HepmvaError, match=message) as caught:
        parse(text)
    assert str(caught.value).splitlines()[1:] == [f"    {text}", " " * (3 + place) + "^"]


@given(st.text('ax1.e()[]+-*/^%<>=!&|?:,$@`" ', max_size=10))
def test_any_text_is_evaluated_or_refused_plainly(text):
    try:
        result = parse(text).evaluate({"a": np.ones(2), "x": np.ones((2, 2))}, 2)
    except HepmvaError:
        return
    assert len(result) == 2


@pytest.mark.parametrize(
    ("text", "aliases", "message"),
    [
        (" ", (), "empty"),
        ("x" * 20_001, (), "limit is 20,000"),
        ("-" * 9000 + "x", (), "nested more than 200"),
        ("x" + "+x" * 9000, (), "nested more than 200"),
        ("x" + "[0]" * 5000 + "+", (), "ends too early"),
        ("a60", [f"a{i + 1} := a{i} + a{i}" for i in range(60)], "more than 20,000 parts"),
    ],
    ids=range(6),
)
def test_limits(text, aliases, message):
    with pytest.raises(HepmvaError, match=message):
        parse(text, aliases)


@pytest.mark.parametrize("pattern", ["abs({})", "Sum$({})", "x[{}]", "Sum$(x*Iteration$+{})"])
def test_the_deepest_expression_evaluates(pattern):
    text = "0"
    for _ in range((MAX_DEPTH - 3) // (1 + pattern.count("+"))):
        text = pattern.format(text)
    assert pickle.loads(pickle.dumps(parse(text))).evaluate({"x": np.zeros((1, 2))}, 1) == [0]


def test_flat_columns_need_no_awkward():
    code = (
        "import sys, numpy; from hepmva.expressions import parse;"
        "parse('sqrt(x) > Sum$(x)').evaluate({'x': numpy.ones(2)}, 2);"
        "assert 'awkward' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
