import math

import pytest

from bringup.expressions import ExpressionError, evaluate
from bringup.expressions.evaluator import Scope
from bringup.expressions.parser import parse
from bringup.expressions.values import UNKNOWN, ExactKeys, Undecided

LAB = {
    "cards": [{"name": "npu0", "ports": [1, 2], "spare": None}, {"name": "gpu0", "ports": [3]}],
    "racks": {"east": {"hosts": 4}, "west": {"hosts": 2}},
    "in-service": True,
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("'it''s'", "it's"),
        ("0xff", 255),
        ("0xffffffff", -1),
        ("-1.5e2", -150),
        (".25", 0.25),
        ("'' || 0 || 'last'", "last"),
        ("'a' && null && 'b'", None),
        ("true || false && false", True),
        ("!1 == false", True),
        ("1 < 2 == true", True),
        ("!'false'", False),
        ("!NaN", True),
        ("'NPU' == 'npu'", True),
        ("'straße' == 'STRASSE'", False),
        ("' 12 ' == 12", True),
        ("null == ''", True),
        ("'true' == true", False),
        ("'1' == true", True),
        ("NaN == NaN", False),
        ("'10' < '9'", True),
        ("'10' < 9", False),
        ("'word' >= 0", False),
        ("lab.cards == lab.cards", True),
        ("fromJSON('[]') == fromJSON('[]')", False),
        ("LAB.Racks['EAST'].hosts", 4),
        ("lab.in-service", True),
        ("lab.cards['1'].name", "gpu0"),
        ("lab.cards[0.9].name", "npu0"),
        ("lab.cards[-1]", None),
        ("lab.gone.deeper[3]", None),
        ("lab.cards.*.name", ["npu0", "gpu0"]),
        ("lab.cards[*].ports.*", [1, 2, 3]),
        ("lab.cards.*.spare", [None]),
        ("lab.racks.*.hosts", [4, 2]),
        ("lab.gone.*", []),
        ("contains('Phoenix', 'NIX')", True),
        ("contains(lab.cards.*.name, 'npu')", False),
        ("contains(lab.racks.*.hosts, '4')", True),
        ("startsWith(1234, 12) && endsWith(true, 'UE')", True),
        ("startsWith(lab, 'Obj')", False),
        ("format('{{{1}}} {0}{0}', 'a', null)", "{} aa"),
        ("format('{0} {1} {2}', 3.10, 1e21, lab.cards)", "3.1 1E+21 Array"),
        ("join(lab.cards.*.name)", "npu0,gpu0"),
        ("join('one', '-')", "one"),
        ("case(false, 'a', true, 'b', 'c')", "b"),
        ("case(true, 'lazy', fromJSON('{'))", "lazy"),
        ("toJSON(lab.racks.east)", '{\n  "hosts": 4\n}'),
        ("fromJSON('{a: [1, ''b'',], /* note */}')", {"a": [1, "b"]}),
        ("-Infinity", -math.inf),
    ],
)
def test_an_expression_has_its_value(text, value):
    result = evaluate(text, {"lab": LAB})
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "offset", "words"),
    [
        ("1 = 1", 2, "compare with =="),
        ('1 == "a"', 5, "single quotes"),
        ("1 + 1", 2, "no arithmetic"),
        ("(1", 2, "expected ')'"),
        ("1 2", 2, "expected an operator"),
        ("true && labs", 8, "did you mean 'lab'?"),
        ("secrets.A", 0, "not available here"),
        ("startWith(1, 2)", 0, "did you mean 'startsWith'?"),
        ("contains(1)", 0, "takes 2 arguments, not 1"),
        ("always()", 0, "only available in the 'if'"),
        ("format('{1}', 0)", 0, "no argument for {1}"),
        ("format('{')", 0, "literal braces"),
        ("fromJSON('')", 0, "empty string"),
        ("case('yes', 1, 2)", 0, "must be true or false"),
    ],
)
def test_a_fault_is_located_and_explained(text, offset, words):
    with pytest.raises(ExpressionError) as raised:
        evaluate(text, {"lab": LAB})
    assert (raised.value.offset, words in str(raised.value)) == (offset, True)


@pytest.mark.parametrize(
    "text",
    ["(" * 10_000 + "1", "!" * 10_000 + "1", "lab" + ".a" * 5000, "1==" * 5000 + "1", f"fromJSON('{'[' * 10_000}')"],
    ids=lambda text: text[:8],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(ExpressionError, match="deep"):
        evaluate(text, {"lab": LAB})


def test_a_long_chain_is_not_deep():
    assert evaluate("0 || " * 2000 + "7") == 7


def test_text_cannot_grow_without_bound():
    with pytest.raises(ExpressionError, match="larger than"):
        evaluate("format('{0}{0}{0}{0}{0}{0}{0}{0}', " * 12 + "'seed'" + ")" * 12)


def test_the_keys_of_env_keep_their_case():
    assert evaluate("env.path || env.PATH", {"env": ExactKeys(PATH="/bin")}) == "/bin"
    assert evaluate("env.path", {"env": ExactKeys(PATH="/bin")}) is None


def test_what_is_unknown_matters_only_once_it_is_read():
    scope, names = Scope({"needs": {"a": UNKNOWN, "b": 2}}), frozenset({"needs"})
    assert scope.evaluate(parse("needs.b || needs.a", names)) == 2
    for text in ("needs.a.result", "needs.*", "toJSON(needs)"):
        with pytest.raises(Undecided):
            scope.evaluate(parse(text, names))
