"""Check nodes against a shape and parse their `${{ }}`, as GitHub's template reader does, reporting every fault."""

from __future__ import annotations

import re

from bringup.errors import did_you_mean, one_of, quoted
from bringup.expressions.parser import MAX_LENGTH, parse
from bringup.expressions.tree import Expression, FunctionCall, Literal
from bringup.expressions.values import ExpressionError, fold, to_string
from bringup.workflow.nodes import Embedded, Items, Node, Scalar, Table, Template
from bringup.workflow.shapes import ANYTHING, NAME, Form, Shape
from bringup.workflow.source import Problems, refuse

_OPENING = "${{"
# Braces inside a string close nothing. The group is atomic, since Python 3.11.2 gets possessive groups wrong.
_EXPRESSION_END = re.compile(r"((?>(?:'[^']*+'|[^'}]|\}(?!\}))*))\}\}")


MAX_PROBLEMS = 500
INSERT = "${{ insert }}"  # as a key, it splices the mapping that is its value into the one around it

_ANY_FORM = Form({}, other_values=ANYTHING)


class Validator:
    """This checks nodes against shapes, and collects the faults that it finds."""

    def __init__(self, problems: Problems, *, evaluated: bool = False) -> None:
        self._problems = problems
        self._evaluated = evaluated  # text that came from an expression is never read as one

    def conform(self, node: Node, shape: Shape, what: str, available: frozenset[str] = frozenset()) -> Node | None:
        """Return the node with scalars of the wanted types and parsed templates, and without its faulty parts."""
        if len(self._problems) > MAX_PROBLEMS and self._problems[-1].severity == "error" and not self._evaluated:
            refuse(node.at, "limit", f"there are more than {MAX_PROBLEMS} problems", "mend those above to see the rest")
        available |= shape.available
        if isinstance(node, Scalar):
            return self._scalar(node, shape, what, available)
        if isinstance(node, Items) and (shape.items or shape.anything):
            item_shape = shape.items or ANYTHING
            items = (self.conform(item, item_shape, f"an item of {what}", available) for item in node.items)
            return Items(node.at, tuple(filter(None, items)))
        if isinstance(node, Table) and (shape.forms or shape.anything):
            return self._table(node, shape.forms or (_ANY_FORM,), what, available)
        found = "a list" if isinstance(node, Items) else "a mapping"
        self._problems.error(node.at, "type", f"{what} must be {shape}, not {found}")
        return None

    def _scalar(self, scalar: Scalar, shape: Shape, what: str, available: frozenset[str]) -> Node | None:
        if isinstance(scalar.value, str) and _OPENING in scalar.value and not self._evaluated:
            read = _read_template(scalar, shape, available, self._problems)
            if not isinstance(read, Scalar):
                return read
            scalar = read
        if shape.anything or (_kind(scalar) != "string" and _kind(scalar) in shape.scalars):
            return scalar
        text = to_string(scalar.value)
        as_text = scalar._replace(value=text)
        if shape.is_condition:
            return _read_bare_condition(as_text, shape, available | shape.available_when_bare, self._problems)
        if "string" in shape.scalars or ("name" in shape.scalars and text) or text in shape.choices:
            return as_text
        if not text:
            self._problems.error(scalar.at, "type", f"{what} is empty", f"it must be {shape}")
        elif len(shape.choices) > 3:
            self._problems.error(scalar.at, "value", f"{what} cannot be {quoted(text)}", one_of(text, shape.choices))
        else:
            has_quotes = _kind(scalar) == "string" and {"boolean", "number"} & set(shape.scalars)
            found = f"the string {quoted(text)}" if has_quotes else quoted(text)
            remedy = did_you_mean(text, shape.choices)
            self._problems.error(scalar.at, "type", f"{what} must be {shape}, not {found}", remedy)
        return None

    def _table(self, table: Table, forms: tuple[Form, ...], what: str, available: frozenset[str]) -> Table:
        pairs = self._with_valid_keys(table, what, available)
        names = [key.value for key, _ in pairs if isinstance(key, Scalar)]
        fitting = forms
        for name in names:
            fitting = tuple(form for form in fitting if name in form.keys) or fitting
        form = fitting[0]
        kept = []
        for key, value in pairs:
            if isinstance(key, Template):
                shape, name = form.other_values or ANYTHING, key.text
            elif key.value == INSERT:
                shape, name = Shape(forms=(form._replace(required=()),)), INSERT
            elif known := form.keys.get(key.value, form.other_values):
                shape, name = known, key.value
            else:
                self._refuse_key(key, what, names, forms, fitting)
                continue
            if conformed := self.conform(value, shape, quoted(name), available):
                kept.append((key, conformed))
        if INSERT not in names and len(names) == len(pairs):
            self._require_keys(table, what, names, fitting)
        return Table(table.at, tuple(kept))

    def _with_valid_keys(
        self, table: Table, what: str, available: frozenset[str]
    ) -> list[tuple[Scalar | Template, Node]]:
        pairs: list[tuple[Scalar | Template, Node]] = []
        seen: dict[str, Scalar] = {}
        for written, value in table.pairs:
            if available and isinstance(written, Scalar) and _is_insert(written.text):
                pairs.append((written._replace(value=INSERT), value))
                continue
            key = self.conform(written, NAME, f"a key of {what}", available)
            if isinstance(key, Scalar) and (first := seen.setdefault(fold(key.value), key)) is not key:
                cause = f"'{key.value}' is already defined on line {first.at.line}"
                remedy = "keys ignore case" if first.value != key.value else ""
                self._problems.error(key.at, "duplicate-key", cause, remedy)
            elif isinstance(key, Scalar | Template):
                pairs.append((key, value))
        return pairs

    def _refuse_key(
        self, key: Scalar, what: str, names: list[str], forms: tuple[Form, ...], fitting: tuple[Form, ...]
    ) -> None:
        name, form = key.value, fitting[0]
        allowed = list(dict.fromkeys(word for candidate in fitting for word in candidate.keys))
        if form.ignored is None or name in form.ignored:
            remedy = did_you_mean(name, allowed) or (f"it reads only: {', '.join(allowed)}" if allowed else "remove it")
            if allowed == ["inputs"] and not remedy.endswith("?"):
                remedy = "an input is declared under 'inputs:'"
            self._problems.warning(key.at, "ignored-key", f"GitHub ignores '{name}' in {what}", remedy)
        elif rivals := [other for other in forms if name in other.keys]:
            conflict = next((word for word in names if word in form.keys and word not in rivals[0].keys), names[0])
            self._problems.error(key.at, "unknown-key", f"'{name}' cannot stand beside '{conflict}'", "remove one")
        else:
            remedy = "GitHub has aliases, but no merge keys" if name == "<<" else one_of(name, allowed)
            self._problems.error(key.at, "unknown-key", f"unknown key {quoted(name)} in {what}", remedy)

    def _require_keys(self, table: Table, what: str, names: list[str], fitting: tuple[Form, ...]) -> None:
        form = fitting[0]
        strays = [name for name in names if name not in form.keys and not form.other_values]
        missing = [name for name in form.required if name not in names]
        if len(fitting) > 1:
            missing = [name for other in fitting for name in other.required[:1]]
        if any(did_you_mean(stray, missing) for stray in strays):
            return  # the misspelling is reported already
        for wanted in ["' or '".join(missing)] if len(fitting) > 1 else missing:
            self._problems.error(table.at, "missing-key", f"{what} lacks '{wanted}'")


def _kind(scalar: Scalar) -> str:
    return {type(None): "null", bool: "boolean", str: "string"}.get(type(scalar.value), "number")


def _is_insert(text: str) -> bool:
    return text.startswith(_OPENING) and bool(re.fullmatch(r"\$\{\{\s*insert\s*\}\}", text))


def _read_template(
    scalar: Scalar, shape: Shape, available: frozenset[str], problems: Problems
) -> Scalar | Template | None:
    """Parse a string with `${{ }}` into a template, or a scalar if all is one quoted string; None if faulty."""
    text: str = scalar.value
    embedded: list[Embedded] = []
    pattern, end, length, faults = "", 0, len("format('')"), len(problems)
    while (start := text.find(_OPENING, end)) >= 0:
        found = _EXPRESSION_END.match(text, start + len(_OPENING))
        if not found:
            problems.error(scalar.at.within(text, start), "expression", "this ${{ is not closed", "end it with }}")
            return None
        if not found[1].strip():
            problems.error(scalar.at.within(text, start), "expression", "this ${{ }} is empty")
        elif tree := _parse(scalar, found.start(1), found[1], available, problems):
            pattern += f"{_escaped(text[end:start])}{{{len(embedded)}}}"
            embedded.append(Embedded(tree, found.start(1)))
            length += len(found[1].strip()) + len(", ")
        end = found.end()
        if len(problems) > faults + 20:
            break
    if len(problems) > faults:
        return None
    pattern += _escaped(text[end:])
    whole = embedded[0].tree
    if pattern != "{0}":
        whole = FunctionCall("format", (Literal(pattern), *(piece.tree for piece in embedded)), 0)
        if length + len(pattern) + pattern.count("'") > MAX_LENGTH or len(embedded) > 254:
            cause = f"a value with ${{{{ }}}} in it can have {MAX_LENGTH:,} characters and 254 expressions at most"
            problems.error(scalar.at, "limit", cause, "pass the expressions through 'env', or move the text to a file")
            return None
    elif isinstance(whole, Literal) and isinstance(whole.value, str):
        return Scalar(scalar.at, whole.value, scalar.text)
    if not available:
        problems.error(scalar.at.within(text, text.find(_OPENING)), "expression", "GitHub allows no ${{ }} here")
        return None
    return Template(scalar.at, text, tuple(embedded), whole, shape)


def _read_bare_condition(
    scalar: Scalar, shape: Shape, available: frozenset[str], problems: Problems
) -> Template | None:
    """Parse a condition that is written without `${{ }}`."""
    text = scalar.value if scalar.value.strip() else "success()"
    tree = _parse(scalar, 0, text, available, problems)
    return Template(scalar.at, text, (Embedded(tree, 0),), tree, shape) if tree else None


def _parse(scalar: Scalar, offset: int, text: str, available: frozenset[str], problems: Problems) -> Expression | None:
    try:
        return parse(text, available)
    except ExpressionError as error:
        message = str(error) if available else "GitHub allows no ${{ }} here"
        problems.error(scalar.at.within(scalar.value, offset + error.offset), "expression", message)
        return None


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
