"""Find what expressions read from the contexts."""

from collections.abc import Iterator
from typing import NamedTuple

from bringup.expressions.tree import Context, Expression, Index, Literal, children, walk
from bringup.workflow.nodes import Embedded, Node, Template, templates
from bringup.workflow.source import Position

ANY = "*"  # in a path, a filter or a key that is computed


class Read(NamedTuple):
    """A chain such as `steps.build.outputs.version`."""

    written: tuple[str, ...]
    offset: int

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(map(str.lower, self.written))

    def __str__(self) -> str:
        return ".".join(self.written)


def as_read(node: Expression) -> Read | None:
    match node:
        case Context(name, offset):
            return Read((name,), offset)
        case Index(target, key) if start := as_read(target):
            name = key.value if isinstance(key, Literal) and isinstance(key.value, str) else ANY
            return start._replace(written=(*start.written, name))
    return None


def reads(node: Expression) -> Iterator[Read]:
    """Every whole chain, those that compute a key too."""
    if read := as_read(node):
        yield read
        while isinstance(node, Index):
            yield from reads(node.key) if node.key else ()
            node = node.target
    else:
        for child in children(node):
            yield from reads(child)


def paths_in(*nodes: Node | None) -> set[tuple[str, ...]]:
    return {read.path for node in nodes for template in templates(node) for read in reads(template.tree)}


def names_in(context: str, *nodes: Node | None) -> set[str]:
    """The keys that the nodes read of one context, with ANY if they read the whole of it."""
    return {(*path, ANY)[1] for path in paths_in(*nodes) if path[0] == context}


def parts(template: Template) -> Iterator[tuple[Embedded, Expression]]:
    """Every node of every expression."""
    return ((piece, node) for piece in template.embedded for node in walk(piece.tree))


def locate(template: Template, piece: Embedded, read: Read, depth: int = 0) -> Position:
    """Where the name at `depth` of a chain is written."""
    offset = piece.offset + read.offset
    for previous, name in zip(read.written, read.written[1 : depth + 1], strict=False):
        offset = max(offset, template.text.find(name, offset + len(previous)))
    return template.at.within(template.text, offset)
