"""The process that holds the variables and runs the cells."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import builtins
import os
import sys
import warnings
from types import ModuleType

from ..api import cell_globals
from ..compiler import cells
from ..packages import package_path
from ..recovery import checkpoint, recorded_modules, recording
from ..transport import codec, link, shortcut, wire
from ..transport.commands import Commands
from . import environment, filters, workspace
from .interpreter import Interpreter, Outcome
from .reserve import Reserve
from .streams import Streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .loop import SessionLoop
    from .script import Script

# A fork keeps two cores busy for longer than a reply takes to reach the agent.
REPLY_MILLISECONDS = 2
REHEARSAL = "value = [1 + 1]\nwrite(f'{value}'[:0])"
REHEARSAL_OF_A_CALL = "value = await mcp_server.tool(key=1)\nprint(value)"


class _Pattern:
    """A regular expression that imports `re` only when it is used."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    def match(self, text: str) -> object:
        import re

        return re.match(self.pattern, text)

    def __reduce__(self) -> tuple[Any, ...]:
        import re

        return re.compile, (self.pattern,)


def _ignore_warnings(category: type[Warning], pattern: str) -> None:
    filters: Any = warnings.filters
    filters.insert(0, ("ignore", _Pattern(pattern), category, None, 0))


class Worker:
    def __init__(self, door: _socket.socket) -> None:
        os.setpgid(0, 0)
        self.door = door
        self.streams = Streams()
        self.main = sys.modules["__main__"] = ModuleType("__main__")
        vars(self.main).update(__builtins__=builtins, __builtin__=builtins)
        sys.argv[:] = [""]
        self.interruptible = False
        self.tools_seen: set[str] = set()
        self.is_resuming = False
        self.reserve = Reserve(self.streams.output_fd)
        self.interpreter = Interpreter(vars(self.main), self.reserve)
        package_path.add()
        # The link's reader is a thread that a script would not have.
        _ignore_warnings(DeprecationWarning, "This process .* is multi-threaded")
        # An interrupt can come before the loop has taken up the cell.
        _ignore_warnings(RuntimeWarning, r"coroutine '(<module>|SessionLoop\..*)' was never awaited")
        cell_globals.install()
        recorded_modules.install()
        self.connect({})
        # While the host sends the first cell.
        filters.install()

    def connect(self, rollback: dict[str, Any]) -> None:
        self.pid = os.getpid()
        self.last_grant_change = 0
        self.changing_grants = _thread.allocate_lock()
        self.commands = Commands(self.door)
        self.link = link.connect(self.door, self.follow_grant_change)
        self.report(wire.READY, self.pid, {"python": sys.version.split()[0], **rollback})

    @property
    def loop(self) -> SessionLoop | None:
        return self.interpreter.loop

    def follow_grant_change(self, kind: int, number: int, payload: bytes) -> None:
        """Each comes to the main thread and to the link's reader, and the first to get it acts."""
        with self.changing_grants:
            if number > self.last_grant_change:
                self.last_grant_change = number
                (workspace if kind == wire.WORKSPACE else environment).follow(payload)

    def next_command(self) -> tuple[int, int, bytes]:
        while True:
            try:
                if self.loop and not self.loop.is_closed():
                    if not self.commands.wait(0):
                        self.loop.turn_until_readable(self.commands.fd)
                    has_come = self.commands.wait(0)
                else:
                    has_come = self.commands.wait(None)
            except BaseException:
                # From a signal handler or a task that a cell left behind.
                sys.excepthook(*sys.exc_info())
                continue
            if has_come and (command := self.commands.take()):
                return command

    def serve(self) -> None:
        while True:
            kind, number, payload = self.next_command()
            if kind == wire.SETUP:
                self.set_up(codec.loads(payload))
            elif kind == wire.INSPECT:
                from .inspection import answer

                self.report(wire.INSPECTED, number, answer(codec.loads(payload), vars(self.main)))
            elif kind == wire.NUMBERED and shortcut.DESCRIPTORS:
                self.link.shortcut = shortcut.Shortcut(number)
            elif kind in (wire.WORKSPACE, wire.VARIABLES):
                self.follow_grant_change(kind, number, payload)
            elif kind == wire.RUN:
                self.report(wire.DONE, number, self.run(number, payload.decode(), None))
                self.take_checkpoint()
            elif kind == wire.SCRIPT:
                self.run_script(number, **codec.loads(payload))
            elif kind == wire.RERUN:
                self.rerun(number, **codec.loads(payload))
            elif kind == wire.END_RESUME:
                self.end_resume(number)

    def run_script(self, number: int, source: str, invocation: dict[str, Any]) -> None:
        from .script import Script

        script = Script(number, source, invocation, vars(self.main))
        done = self.run(number, source, None, script)
        script.clean_up()
        self.report(wire.DONE, number, done)
        if not script.is_last:
            self.take_checkpoint()

    def rerun(self, number: int, source: str, clock_and_random: str) -> None:
        if not self.is_resuming:
            from ..recovery import leftovers

            self.is_resuming = True
            leftovers.note()
        self.report(wire.DONE, number, self.run(number, source, clock_and_random))
        # Most cells take longer to fork than to run, so a resume that crashes starts again instead.
        self.link.send(wire.CHECKPOINT)

    def end_resume(self, number: int) -> None:
        if self.is_resuming:
            from ..recovery import leftovers

            self.is_resuming = False
            leftovers.end()
        self.report(wire.DONE, number, {"shown": []})
        self.take_checkpoint()

    def take_checkpoint(self) -> None:
        self.let_the_reply_pass()
        while woken := checkpoint.take(self.streams.output_fd, self.commands.fd):
            self.connect(self.take_over(woken))
        self.rehearse()

    def let_the_reply_pass(self) -> None:
        """Any command ends the wait, and is acted on only after the checkpoint."""
        try:
            self.commands.wait(REPLY_MILLISECONDS)
        except BaseException:
            sys.excepthook(*sys.exc_info())  # From a signal handler that a cell left behind.

    def rehearse(self) -> None:
        """After a fork, each first write to a page copies it. This makes the usual ones before the next cell."""
        try:
            if self.commands.wait(0):
                return
            self.prepare()
            cell = cells.Cell(0, REHEARSAL, {"write": sys.stdout.write})
            cell.start(cell.parts[0])
            if self.loop and not self.commands.wait(0):
                cells.Cell(0, REHEARSAL_OF_A_CALL, {})
            codec.dumps({"shown": [], "names": cell.usage.report(ran_to_its_end=True)})
            self.reserve.hold()
            self.reserve.release_descriptors()
        except BaseException:
            return  # A cell has broken something that the next one may not need.

    def prepare(self) -> None:
        _signal.signal(_signal.SIGINT, self.on_interrupt)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, (_signal.SIGINT,))
        self.streams.restore()

    def report(self, kind: int, number: int, message: object) -> None:
        self.link.send(kind, number, codec.dumps(message).encode(errors="replace"))

    def set_up(self, setup: dict[str, Any]) -> None:
        cell_globals.set_servers(setup["servers"])
        namespace = vars(self.main)
        # The host may send a tool after cells have run, and their variables must stay as they are.
        variables = dict(namespace)
        for name, source in setup["tools"].items():
            if name not in self.tools_seen and name not in variables:
                cells.define_saved_tool(name, source, namespace)
                namespace.update(variables)
        self.tools_seen.update(setup["tools"])

    def take_over(self, woken: checkpoint.Checkpoint) -> dict[str, Any]:
        """Gives what the host is to know of the rollback."""
        from ..recovery import takeover

        try:
            if self.loop:
                self.loop.rebuild_after_fork()
            self.interpreter.notice_new_packages()
            return {"notes": takeover.mend(woken)}
        except takeover.CannotTakeOver as obstacle:
            return {"obstacle": str(obstacle)}
        except Exception as error:
            return {"obstacle": f"taking over failed with {error!r}"}

    def on_interrupt(self, *_: object) -> None:
        if os.getpid() != self.pid:
            raise KeyboardInterrupt
        if self.interruptible and not (self.loop and self.loop.cancel_waiting_cell()):
            raise KeyboardInterrupt

    def run(
        self, number: int, source: str, clock_and_random: str | None, script: Script | None = None
    ) -> dict[str, Any]:
        self.prepare()
        if script:
            script.begin()
        workspace.begin_cell()
        outcome = Outcome()
        try:
            try:
                recording.begin(clock_and_random)
                self.interruptible = self.link.is_in_a_cell = True
                self.interpreter.execute(number, source, outcome, script.file if script else None)
                if script:
                    script.finish(outcome)
            finally:
                self.interruptible = self.link.is_in_a_cell = False
        except BaseException as error:
            outcome.errors.append(error)
        self.reserve.release_descriptors()
        self.streams.restore()
        if os.getpid() != self.pid:
            _end_forked_child(outcome)
        if workspace.is_writable():
            checkpoint.flush_files()
        if outcome.exit and all(error is outcome.exit for error in outcome.errors):
            code = outcome.exit.code
            self.report(wire.EXITED, number, code & 0xFF if isinstance(code, int) else int(code is not None))
        workspace.end_cell()
        done = {"shown": outcome.shown, **recording.end(bool(outcome.errors)), "names": outcome.describe_names()}
        if outcome.errors:
            done.update(error=outcome.describe_errors(), trouble=workspace.trouble(outcome.errors[0]))
        return done


def _end_forked_child(outcome: Outcome) -> None:
    """A child that runs off the end of its cell exits, as it would at the end of a script."""
    error = outcome.errors[0] if outcome.errors else SystemExit(0)
    if isinstance(error, SystemExit) and isinstance(error.code or 0, int):
        os._exit(int(error.code or 0) & 0xFF)
    print(outcome.describe_errors()["traceback"], file=sys.stderr)
    os._exit(1)
