"""The kernel's modules in this process, with a host that is a few functions."""

import contextlib
import json
import os
import sys
import tempfile
import threading
import unittest
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from unittest import mock

SOURCES = Path(__file__).resolve().parents[2] / "sandbox-image"
sys.path.insert(0, str(SOURCES))
# It would stay for every later test. `tests/sandbook/ipython.rs` has those that need it.
sys.modules["IPython"] = None


def _code_as_in_a_sandbox(loader, name, usual=SourceFileLoader.get_code):
    """The kernel tells its own frames by the file names that `boot.py` gives them."""
    is_kernel = name.startswith("sandbook_kernel")
    return compile(loader.get_source(name), f"<{name}>", "exec") if is_kernel else usual(loader, name)


SourceFileLoader.get_code = _code_as_in_a_sandbox

from sandbook_kernel.api import cell_globals  # noqa: E402
from sandbook_kernel.transport import link, wire  # noqa: E402
from sandbook_kernel.worker.interpreter import Interpreter, Outcome  # noqa: E402
from sandbook_kernel.worker.reserve import Reserve  # noqa: E402


class Host:
    """`mcp_s.give(x)` answers x, `fail()` fails, and `meet(n, x)` answers x once n calls are waiting."""

    def __init__(self):
        self.requests, self.shown, self._meeting = [], [], []
        # How many calls of `late` were made while an earlier one had not been answered.
        self.overtaken, self._late = 0, []

    def request(self, name, arguments):
        arguments = json.loads(link.encode(arguments))
        self.requests.append((name, arguments))
        answer = link.Answer(self, len(self.requests))
        getattr(self, arguments.get("tool", name))(answer, *arguments.get("args", [arguments]))
        return answer

    def send(self, *_):
        pass

    def give(self, answer, value):
        answer.settle(wire.REPLY, json.dumps({"value": value}).encode())

    def late(self, answer, value, seconds=0.003):
        self.overtaken += any(earlier.payload is None for earlier in self._late)
        self._late = [answer]
        timer = threading.Timer(seconds, self.give, [answer, value])
        timer.daemon = True
        timer.start()

    def allow(self, answer, _):
        self.late(answer, None)

    def plain(self, answer, plain):
        answer.settle(wire.REPLY, json.dumps(plain).encode())

    def fail(self, answer):
        answer.settle(wire.FAILURE, b"it failed")

    def show(self, answer, arguments):
        self.shown.append(arguments["shown"])
        self.give(answer, None)

    def meet(self, answer, count, value):
        alarm = threading.Timer(20, answer.settle, [wire.FAILURE, b"the calls did not overlap"])
        alarm.daemon = True
        alarm.start()
        self._meeting.append((answer, value, alarm))
        if len(self._meeting) == count:
            while self._meeting:
                answer, value, alarm = self._meeting.pop()
                alarm.cancel()
                self.give(answer, value)


MAIN = ModuleType("__main__")
INTERPRETER = Interpreter(vars(MAIN), Reserve(os.open(os.devnull, os.O_RDONLY)))
cell_globals.install()
cell_globals.set_servers({"s": "mcp_s"})


class Case(unittest.TestCase):
    number = 0

    def setUp(self):
        self.host = link._current = Host()
        vars(MAIN).clear()
        vars(MAIN)["__name__"] = "__main__"
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def execute(self, source):
        """What the cell wrote and showed, and its traceback."""
        Case.number += 1
        outcome, self.host.shown = Outcome(), []
        with _captured() as file, mock.patch.dict(os.environ), _as_main():
            INTERPRETER.execute(Case.number, source, outcome)
            file.seek(0)
            written = file.read()
        texts = [shown.get("value", {"text": "[image]"})["text"] for shown in self.host.shown + outcome.shown]
        return (written + "\n".join(texts)).strip("\n"), outcome.errors and outcome.describe_errors()["traceback"]

    def out(self, source):
        text, traceback = self.execute(source)
        self.assertFalse(traceback, f"\n{source}\n{traceback}")
        return text

    def error(self, source):
        text, traceback = self.execute(source)
        self.assertTrue(traceback, f"\n{source}\ngave {text}")
        return traceback

    def check(self, cases):
        for source, expected in cases.items():
            with self.subTest(source):
                self.assertEqual(self.out(source), expected)


@contextlib.contextmanager
def _as_main():
    runner, sys.modules["__main__"] = sys.modules["__main__"], MAIN
    try:
        yield
    finally:
        sys.modules["__main__"] = runner


@contextlib.contextmanager
def _captured():
    saved = {fd: os.dup(fd) for fd in (1, 2)}
    with tempfile.TemporaryFile("a+", buffering=1, encoding="utf-8") as file:
        try:
            for fd in saved:
                os.dup2(file.fileno(), fd)
            with contextlib.redirect_stdout(file), contextlib.redirect_stderr(file):
                yield file
        finally:
            for fd, copy in saved.items():
                os.dup2(copy, fd)
                os.close(copy)
