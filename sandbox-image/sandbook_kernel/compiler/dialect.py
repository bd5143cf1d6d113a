"""Turns a cell as models and Jupyter users write it into Python, with every line at its own number."""

from __future__ import annotations

import _ast as ast
import re

from ..magics import commands, ipython
from .nodes import blocks_of, call_builtin, place_of, walk

# Patterns that a lone magic does not need are compiled when they are first used.
# The line between two cells of a script in the "percent" format.
MARKER = re.compile(r"^# %%(?: .*)?$", re.MULTILINE)
STARTS_WITH_MARKER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*?# %%(?: .*)?\n")
FENCE = re.compile(r"[ \t]*(?:`{3,}|~{3,})[ \t]*[\w+-]*[ \t]*$")
CLOSING_FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})\s*\Z", re.MULTILINE)
INLINE_FENCE = re.compile(r"\A(\s*)(`+)(?:python3? )?([^`\n]+)\2\s*\Z")
CELL_MAGIC = re.compile(r"([ \t]*)%%(\w+)[ \t]*(.*)")
TARGET = r"[^\W\d][\w.]*(?:\[[^\]\n]*\])*"
# An indent, perhaps an assignment, and the rest with the lines that a backslash joins to it.
LINE_MAGIC = re.compile(
    rf"([ \t]*)((?:{TARGET}[ \t]*,[ \t]*)*{TARGET}[ \t]*=[ \t]*)?(!!?|%%?\w+|pip3?(?= +install ))[ \t]*((?:.*\\\n)*.*)"
)
SUBJECT = r"%{0,2}(?:[^\W\d]|\*)[\w.*]*(?:\[[^\]\n]*\][\w.]*)*"
QUESTION = rf"([ \t]*)(?:(\?\??)[ \t]*({SUBJECT})|({SUBJECT})(\?\??))[ \t]*(?:#.*)?$"
# What decides where a statement ends: comments, strings, brackets and line ends.
STRINGS = (rf"{q * 3}[^\\{q}]*(?:(?:\\.|{q}(?!{q * 2}))[^\\{q}]*)*{q * 3}|{q}(?:\\.|[^\\{q}\n])*{q}" for q in "'\"")
TOKEN = r"(?s)#[^\n]*|\\\n|[()\[\]{}\n]|" + "|".join(STRINGS)
DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


class Section:
    """A cell, or one cell of a script."""

    def __init__(self, first_line: int) -> None:
        self._first_line = first_line
        # Whole lines: as written, and as Python. A comment, a fence or a blank line is no Python at all.
        self._pieces: list[tuple[str, str]] = []
        self._magic_lines: set[int] = set()
        # Each line that starts with `%time`, and for `%%time` the first line.
        self._timed_lines: set[int] = set()
        self._timed_from: int | None = None
        self.next_line = first_line
        # The words in its magics, any of which may be a variable that they read.
        self.words_in_magics: set[str] = set()
        self.has_code = self.is_fenced = False

    def add(self, written: str, python: str) -> None:
        if python and python != written:
            self._magic_lines.add(self.next_line)
            self.words_in_magics.update(re.findall(r"\w+", written))
        self._pieces.append((written, python))
        self.has_code = self.has_code or bool(python)
        self.next_line += written.count("\n")

    def time_next_line(self) -> None:
        self._timed_lines.add(self.next_line)

    def time_the_rest(self) -> None:
        self._timed_from = self.next_line

    def remove_margin(self) -> None:
        code = [python for _, python in self._pieces if python]
        margin = code[0][: len(code[0]) - len(code[0].lstrip(" \t"))] if code else ""
        if margin and all(python.startswith(margin) for python in code):
            self._pieces = [(_dedent(written, margin), _dedent(python, margin)) for written, python in self._pieces]

    def written(self) -> str:
        return "".join(written for written, _ in self._pieces)

    def comments(self) -> str:
        return "".join("\n" if python else written for written, python in self._pieces)

    def python(self) -> str:
        lines = (python + "\n" * (written.count("\n") - python.count("\n")) for written, python in self._pieces)
        return "\n" * (self._first_line - 1) + "".join(lines)

    def finish(self, tree: ast.Module) -> None:
        """Adds what text could not say."""
        if self._magic_lines:
            self._widen_magic_lines(tree)
        if self._timed_lines:
            self._add_timers(tree.body)
        if self._timed_from and tree.body:
            tree.body = [_timed(tree.body)]

    def _widen_magic_lines(self, tree: ast.Module) -> None:
        """Their columns are the translation's, so a traceback must point at no part of what was written."""
        lines = dict(enumerate(self.written().encode().split(b"\n"), self._first_line))
        for node in walk(tree):
            if isinstance(node, (ast.stmt, ast.expr, ast.keyword, ast.arg)):
                if node.lineno in self._magic_lines:
                    node.col_offset = len(lines[node.lineno]) - len(lines[node.lineno].lstrip())
                if node.end_lineno in self._magic_lines:
                    node.end_col_offset = len(lines[node.end_lineno].rstrip())

    def _add_timers(self, block: list[ast.stmt]) -> None:
        for line in sorted(self._timed_lines.intersection(statement.lineno for statement in block)):
            self._timed_lines.remove(line)
            indexes = [index for index, statement in enumerate(block) if statement.lineno == line]
            timed = slice(indexes[0], indexes[-1] + 1)
            block[timed] = [_timed(block[timed])]
        for statement in block:
            for inner in blocks_of(statement):
                self._add_timers(inner)


def _timed(statements: list[ast.stmt]) -> ast.stmt:
    place = place_of(statements[0])
    timer = call_builtin(commands.BUILTIN, ast.Constant(commands.TIMER, **place))
    return ast.With([ast.withitem(timer)], statements, **place)


def _dedent(text: str, margin: str) -> str:
    """A string that has lines left of the margin was not indented with the code, and stays as it is."""
    first, *rest = text.split("\n")
    if all(line.startswith(margin) or not line.strip() for line in rest):
        rest = [line.removeprefix(margin) for line in rest]
    return "\n".join([first.removeprefix(margin), *rest])


def _end_of_statement(source: str, start: int) -> int:
    depth = 0
    for token in re.compile(TOKEN).finditer(source, start):
        depth += DEPTH.get(token[0], 0)
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(source)


def _magic(name: str, line: str, *body: str) -> str:
    """The call is made from the cell's own frame, since IPython looks there for variables."""
    if commands.has(name, line):
        return f"{commands.BUILTIN}({', '.join(map(repr, (name, line, *body)))})"
    method = "run_cell_magic" if body else "run_line_magic"
    return f"{ipython.BUILTIN}().{method}({', '.join(map(repr, (name.lstrip('%'), line, *body)))})"


def _question(marks: str, subject: str) -> str:
    if subject.startswith("mcp_") and "*" not in subject:
        return f"print({subject}.__doc__)"
    return _magic("%psearch" if "*" in subject else "%pinfo2" if marks == "??" else "%pinfo", subject)


def translate(source: str, filename: str) -> list[Section]:
    """A script whose code starts after a `# %%` line has a section for each of its cells."""
    source = INLINE_FENCE.sub(r"\1\3", source)
    return _Reader(source if source.endswith("\n") else source + "\n", filename).sections()


class _Reader:
    def __init__(self, source: str, filename: str) -> None:
        self._source = source
        self._filename = filename
        self._is_script = bool(STARTS_WITH_MARKER.match(source))
        self._position = 0
        self._section = Section(1)

    def sections(self) -> list[Section]:
        sections = [self._section]
        while self._position < len(self._source):
            line = self._source[self._position : self._source.index("\n", self._position)]
            if self._is_script and MARKER.match(line):
                self._section = Section(self._section.next_line)
                sections.append(self._section)
            self._read(line)
        for section in sections:
            section.remove_margin()
        return sections

    def _take(self, end: int, python: str | None = None) -> None:
        written = self._source[self._position : end]
        self._position = end
        self._section.add(written, written if python is None else python)

    def _read(self, line: str) -> None:
        section = self._section
        end_of_line = self._position + len(line) + 1
        if line.lstrip()[:1] in ("", "#"):
            self._take(end_of_line, "")
        elif FENCE.match(line) and (section.is_fenced or not section.has_code):
            section.is_fenced = True
            self._take(end_of_line, "")
        elif line.rstrip() == "?":
            self._take(end_of_line, f"{ipython.BUILTIN}().show_usage()")
        elif "?" in line and (question := re.match(QUESTION, line)):
            self._take(end_of_line, question[1] + _question(question[2] or question[5], question[3] or question[4]))
        elif (magic := CELL_MAGIC.match(line)) and not section.has_code:
            self._read_cell_magic(magic, end_of_line)
        elif magic := LINE_MAGIC.match(self._source, self._position):
            self._read_line_magic(magic)
        else:
            self._take(_end_of_statement(self._source, self._position))

    def _read_cell_magic(self, magic: re.Match[str], end_of_line: int) -> None:
        indent = magic[1]
        name = "%%" + magic[2]
        arguments = magic[3]
        if name == "%%time":
            self._section.time_the_rest()
            return self._take(end_of_line, "")
        marker = MARKER.search(self._source, end_of_line) if self._is_script else None
        end = marker.start() if marker else len(self._source)
        body = self._source[end_of_line:end]
        if self._section.is_fenced:
            body = CLOSING_FENCE.sub("", body)
        if marker:
            body = body.rstrip("\n") + "\n"
        return self._take(end, indent + _magic(name, arguments, _dedent(body, indent)))

    def _read_line_magic(self, magic: re.Match[str]) -> None:
        indent, assignment, name, arguments = magic.groups("")
        name = "%pip" if name.startswith("pip") else "!!" if name == "!" and assignment else name
        if name.startswith("%%"):
            raise self._error(f"{name} must be the first line of its cell")
        if name == "%time" and not arguments.startswith(("%", "!", "--")):
            end = _end_of_statement(self._source, magic.start(4))
            self._section.time_next_line()
            self._take(end, indent + assignment + (self._source[magic.start(4) : end].strip() or "pass"))
        else:
            self._check(name)
            self._take(magic.end() + 1, indent + assignment + _magic(name, arguments.replace("\\\n", " ")))

    def _check(self, name: str) -> None:
        if name in ("%resume", "%undo", "%redo", "%diff"):
            raise self._error(f"{name} must be the first line of its cell")
        if name == "%restart":
            raise self._error("%restart must be the first or the last line of its cell, and takes no arguments")

    def _error(self, message: str) -> SyntaxError:
        line = self._source[self._position :].partition("\n")[0]
        return SyntaxError(message, (self._filename, self._section.next_line, None, line))
