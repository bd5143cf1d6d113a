"""Small changes to a cell's syntax tree. `_ast` spares a plain cell the import of `ast`."""

from __future__ import annotations

import _ast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Built-in names, which `cells.py` provides.
KEEP, RETURN, HAS_RETURNED = (f"__sandbook_{name}__" for name in ("keep", "return", "has_returned"))
# And one that `magics/ipython_shell.py` does.
SHOW = "__sandbook_show__"
# And one that `api/cell_globals.py` does.
UNHIDE = "__sandbook_unhide__"
LOOPS = (_ast.For, _ast.AsyncFor, _ast.While)
SCOPES = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)


def place_of(node: _ast.AST) -> dict[str, Any]:
    return {field: getattr(node, field) for field in ("lineno", "col_offset", "end_lineno", "end_col_offset")}


def walk(tree: _ast.AST) -> list[_ast.AST]:
    nodes = [tree]
    for node in nodes:
        for value in (getattr(node, field, None) for field in node._fields):
            nodes += [item for item in (value if type(value) is list else [value]) if isinstance(item, _ast.AST)]
    return nodes


def call_builtin(name: str, argument: _ast.expr, *words: str) -> _ast.expr:
    """The node for `name(argument, *words)`, placed where the argument is."""
    place = place_of(argument)
    return _call(name, [argument, *(_ast.Constant(word, **place) for word in words)], place)


def _call(name: str, arguments: list[_ast.expr], place: dict[str, Any]) -> _ast.expr:
    return _ast.Call(_ast.Name(name, _ast.Load(), **place), arguments, [], **place)


def keep_last_value(tree: _ast.Module, source: str) -> None:
    """Unless a `;` follows the last expression."""
    last = tree.body[-1] if tree.body else None
    if isinstance(last, _ast.Expr):
        lines = source.split("\n")
        line = lines[min(last.end_lineno or 1, len(lines)) - 1]
        if not line.encode()[last.end_col_offset :].lstrip().startswith(b";"):
            last.value = call_builtin(KEEP, last.value)


def show_more_values(tree: _ast.Module, interactivity: str) -> None:
    """As IPython's setting `ast_node_interactivity` asks."""
    last = tree.body[-1] if tree.body else None
    if interactivity == "all":
        for statement in tree.body[:-1]:
            if isinstance(statement, _ast.Expr):
                statement.value = call_builtin(SHOW, statement.value)
    elif interactivity == "last_expr_or_assign" and isinstance(last, (_ast.Assign, _ast.AugAssign, _ast.AnnAssign)):
        target = last.targets[0] if isinstance(last, _ast.Assign) else last.target
        if isinstance(target, _ast.Name) and last.value:
            tree.body.append(_ast.Expr(_ast.Name(target.id, _ast.Load(), **place_of(last)), **place_of(last)))


def reading(names: set[str]) -> _ast.Module:
    """A tree that reads these variables, and is not meant to be compiled."""
    return _ast.Module([_ast.Expr(_ast.Name(name, _ast.Load())) for name in names], [])


def blocks_of(statement: _ast.AST) -> list[list[_ast.stmt]]:
    clauses = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    blocks = (getattr(clause, field, None) for clause in clauses for field in ("body", "orelse", "finalbody"))
    return [block for block in blocks if block]


def take_future_imports(tree: _ast.Module) -> list[_ast.stmt]:
    """IPython compiles each statement alone, so they may come anywhere in a cell."""
    imports = [statement for statement in tree.body if getattr(statement, "module", None) == "__future__"]
    tree.body = [statement for statement in tree.body if statement not in imports]
    return imports


def put_first(statements: list[_ast.stmt], tree: _ast.Module) -> None:
    """But for a docstring."""
    import ast

    start = 0 if ast.get_docstring(tree) is None else 1
    tree.body[start:start] = statements


def drop_globals(block: list[_ast.stmt]) -> None:
    """Outside functions they mean nothing. Python refuses one that follows a use of its name, and IPython does not."""
    for index, statement in enumerate(block):
        if isinstance(statement, _ast.Global):
            block[index] = _ast.Pass(**place_of(statement))
        for inner in [] if isinstance(statement, SCOPES) else blocks_of(statement):
            drop_globals(inner)


def allow_return(tree: _ast.Module, filename: str) -> None:
    """A top-level `return` becomes a `break` from a loop around the cell. An exception would trip `with` and `try`."""
    strays: list[_ast.stmt] = []
    if not _break_at_returns(tree.body, strays):
        return
    if strays:
        word = type(strays[0]).__name__.lower()
        raise SyntaxError(f"'{word}' outside loop", (filename, strays[0].lineno, None, None))
    place = place_of(tree.body[0])
    tree.body = [_ast.While(_ast.Constant(1, **place), [*tree.body, _ast.Break(**place)], [], **place)]


def _break_at_returns(block: list[_ast.stmt], strays: list[_ast.stmt]) -> bool:
    """Whether the block has a `return`. `strays` gets each `break` and `continue` that has no loop within it."""
    found = False
    statements = block[:]
    block[:] = []
    for statement in statements:
        place = place_of(statement)
        if isinstance(statement, _ast.Return):
            value = [statement.value] if statement.value else []
            block += [_ast.Expr(_call(RETURN, value, place), **place), _ast.Break(**place)]
            found = True
            continue
        block.append(statement)
        if isinstance(statement, (_ast.Break, _ast.Continue)):
            strays.append(statement)
        for inner in [] if isinstance(statement, SCOPES) else blocks_of(statement):
            repeats = isinstance(statement, LOOPS) and inner is statement.body
            if _break_at_returns(inner, [] if repeats else strays):
                found = True
                if repeats:
                    block.append(_ast.If(_call(HAS_RETURNED, [], place), [_ast.Break(**place)], [], **place))
    return found
