from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from bringup.expressions import ExpressionError, evaluate

primitives = st.none() | st.booleans() | st.integers(-(10**14), 10**14) | st.text(max_size=8)
values = st.recursive(
    primitives, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=4), inner), max_leaves=8
)
TOKENS = (
    "a . * [ ] ( ) , ! == < && || 'x' '{0}' ' 1 1e999 -0 0x null NaN format( join( fromJSON( toJSON( contains( case("
)


@given(values)
def test_json_comes_back_as_it_went(value):
    assert evaluate("fromJSON(toJSON(a))", {"a": value}) == value


@given(st.text())
def test_any_text_can_be_quoted(text):
    assert evaluate("'" + text.replace("'", "''") + "'") == text


@given(primitives, primitives)
def test_comparisons_agree_with_each_other(a, b):
    for law in ("(a == b) == (b == a)", "(a != b) == !(a == b)", "(a < b) == (b > a)", "(a <= b) == (a < b || a == b)"):
        assert evaluate(law, {"a": a, "b": b}) is True


@given(values, values)
def test_de_morgans_laws_hold(a, b):
    assert evaluate("!(a && b) == (!a || !b) && !(a || b) == (!a && !b)", {"a": a, "b": b}) is True


@settings(max_examples=500)
@given(st.lists(st.sampled_from(TOKENS.split()), max_size=9).map("".join) | st.text(), values)
def test_the_only_failure_is_an_expression_error(text, value):
    with suppress(ExpressionError):
        evaluate(text, {"a": value})
