"""A user's task without the code that only scores it, so that a new metric trains nothing."""

import ast
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from mce.plugins.files import defining_files, hash_sources

SCORING_HOOKS = {"metrics", "tables"}
Definition = ast.stmt | ast.alias


class HashesWithoutScoring(NamedTuple):
    """`of_meaning` is the same whatever the metrics are, and ignores comments and layout.

    `of_text` is the `code_hash` that the files had before any metrics were added to them.
    """

    of_meaning: str
    of_text: str


def hashes_without_scoring(task: type, method: type) -> HashesWithoutScoring:
    """Left out are the scoring hooks, and the imports, helpers and constants that only they use."""
    sources = [path.read_bytes() for path in defining_files(task, method)]
    trees = [ast.parse(source) for source in sources]
    classes = {cls.__name__ for cls in task.__mro__}
    # What mce itself uses stays, even if in these files only `metrics` mentions it.
    ours = [cls for cls in task.__mro__ if cls.__module__.startswith("mce.")]
    needed = classes | {cls.__name__ for cls in method.__mro__}
    needed |= {name for cls in ours for name in dir(cls)} - SCORING_HOOKS
    dropped = _scoring_only(trees, classes, needed)
    texts = [_cut(source, tree, dropped) for source, tree in zip(sources, trees, strict=True)]
    meanings = [ast.unparse(_Drop(dropped).generic_visit(tree)).encode() for tree in trees]
    return HashesWithoutScoring(hash_sources(meanings), hash_sources(texts))


def _scoring_only(
    trees: list[ast.Module], classes: Collection[str], needed: Collection[str]
) -> set[Definition]:
    top = [statement for tree in trees for statement in tree.body]
    bodies = [node.body for node in top if isinstance(node, ast.ClassDef) and node.name in classes]
    members = dict(_definitions(member for body in bodies for member in body))
    definitions = dict(_definitions(top)) | members
    hooks = {node for node, name in members.items() if name in SCORING_HOOKS}

    dropped = set(hooks)
    while True:  # all that the hooks use, directly or not
        used = _names_in(dropped, skipping=())
        more = {node for node, name in definitions.items() if name in used and name not in needed}
        if more <= dropped:
            break
        dropped |= more
    while True:  # but for what the remaining code uses too
        used = _names_in(trees, skipping=dropped)
        shared = {node for node in dropped - hooks if definitions[node] in used}
        if not shared:
            return dropped
        dropped -= shared


def _definitions(statements: Iterable[ast.stmt]) -> Iterator[tuple[Definition, str]]:
    for node in statements:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield node, name
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield node, name
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    yield alias, alias.asname or alias.name.partition(".")[0]


def _names_in(nodes: Iterable[ast.AST], skipping: Collection[Definition]) -> set[str]:
    names = set()
    for node in nodes:
        if node in skipping:
            continue
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                names.add(name)
            case ast.Constant(value=str(name)):  # as in getattr(self, "name")
                names.add(name)
        names |= _names_in(ast.iter_child_nodes(node), skipping)
    return names


def _is_dropped(node: ast.AST, dropped: Collection[Definition]) -> bool:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return all(alias in dropped for alias in node.names)
    return node in dropped


class _Drop(ast.NodeTransformer):
    def __init__(self, dropped: Collection[Definition]) -> None:
        self.dropped = dropped

    def visit(self, node: ast.AST) -> ast.AST | None:
        return None if _is_dropped(node, self.dropped) else self.generic_visit(node)


def _cut(source: bytes, tree: ast.Module, dropped: Collection[Definition]) -> bytes:
    """A function or a class goes with the empty lines above it."""
    lines, gone = source.splitlines(keepends=True), set[int]()
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and _is_dropped(node, dropped):
            start = node.lineno - 1
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                start = [*node.decorator_list, node][0].lineno - 1
                while start and not lines[start - 1].strip():
                    start -= 1
            gone.update(range(start, node.end_lineno or start))
    return b"".join(line for number, line in enumerate(lines) if number not in gone)
