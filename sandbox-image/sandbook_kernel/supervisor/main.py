"""The first process of the sandbox: relays whole frames, collects output and replaces a dead worker.

It runs no cell code, so it still answers while the worker is stuck, and a worker that dies in
mid-frame cannot corrupt the host's stream. When the host's stream ends it exits, and the
backend then ends everything else in the sandbox.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import fcntl
import os
import select
import sys
import time

from ..recovery.reruns import Reruns
from ..transport import codec, descriptors, shortcut, wire
from . import proxy_setup
from .worker_manager import WorkerManager

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .router import Router
    from .script_pipes import ScriptPipes

PIPE_SIZE = 1 << 20
F_SETPIPE_SZ = 1031
# Output gathers for this long, so that a printing loop makes few frames and a quick cell only one.
OUTPUT_PAUSE = 0.002
INTERRUPT_INTERVAL = 0.7
INTERRUPTS_BEFORE_KILL = 3
SERVER_CHECK_INTERVAL = 0.1


class Channel:
    """The connection of the worker, or of a process that a cell forked."""

    def __init__(self, fd: int, number: int) -> None:
        self.fd = fd
        self.number = number
        self.decoder = wire.Decoder()
        self.unsent = bytearray()


class Supervisor:
    def __init__(self) -> None:
        self.host_in = os.dup(0)
        self.host_out = os.dup(1)
        self.host_decoder = wire.Decoder()
        self.scratch = memoryview(bytearray(PIPE_SIZE))
        self.output, output_writer = os.pipe()
        for pipe in (self.output, self.host_in, self.host_out):
            _enlarge(pipe)

        # A process connects by sending a socket through the door. Having no address, it is closed to outsiders.
        self.listener, self.door = _socket.socketpair()

        self.child_exits, notifier = os.pipe()
        os.set_blocking(notifier, False)
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.siginterrupt(_signal.SIGCHLD, False)
        _signal.set_wakeup_fd(notifier, warn_on_full_buffer=False)

        self.poller = select.poll()
        self.output_poller = select.poll()
        self.output_poller.register(self.output, select.POLLIN)
        for fd in (self.host_in, self.output, self.child_exits, self.listener.fileno()):
            self.poller.register(fd, select.POLLIN)
        self.sockets = proxy_setup.Sockets(self.poller)
        self.router: Router | None = None
        self.channels: dict[int, Channel] = {}
        self.channels_made = 0
        self.workers = WorkerManager(lambda: self.fork_worker(output_writer))

        self.worker: Channel | None = None
        # A worker opens this just before its channel, and its main thread reads it between cells.
        self.commands = Channel(-1, 0)
        self.grant_changes = 0
        self.setup = b""
        self.workspace = b""
        self.variables = b""
        self.held: list[tuple[int, int, bytes]] = []
        # Of a death or an undo. They go to the host when the next worker has said what it could restore.
        self.reports: list[tuple[int, int, dict[str, Any]]] = []
        self.reruns = Reruns()
        self.script_pipes: ScriptPipes | None = None
        self.cell = 0
        self.running = False
        self.interrupts = 0
        self.next_interrupt: float | None = None
        self.output_resumes: float | None = None
        self.next_server_check: float | None = None

    def fork_worker(self, output_writer: int) -> int:
        pid = os.fork()
        if pid:
            return pid
        try:
            _signal.set_wakeup_fd(-1)
            _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(output_writer, 1)
            os.dup2(output_writer, 2)
            self.listener.close()
            descriptors.close_all_but(0, 1, 2, self.door.fileno(), *shortcut.DESCRIPTORS)
            if self.workspace:
                from ..project import interpreter

                interpreter.become_worker(self.workspace, self.door.fileno())
            from ..worker.main import Worker

            Worker(self.door).serve()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(70)

    def serve(self) -> None:
        self.workers.start_worker()
        while True:
            for fd, events in self.poller.poll(self.milliseconds_to_wait()):
                if fd in self.channels:
                    if events & select.POLLOUT:
                        self.send(self.channels[fd], b"")
                    if events & ~select.POLLOUT:
                        self.read_channel(self.channels[fd])
                elif fd == self.host_in:
                    self.read_host()
                elif fd == self.output:
                    self.tell_host(self.take_output())
                    self.pause_output()
                elif self.script_pipes and self.script_pipes.owns(fd):
                    self.tell_host(self.script_pipes.ready(fd, events))
                elif fd == self.child_exits:
                    self.reap()
                elif fd == self.listener.fileno():
                    self.accept()
                else:
                    self.loaded_router().ready(fd, events)
                    self.schedule_server_check()
            if self.output_resumes or self.next_interrupt or self.next_server_check:
                self.run_timers()

    def loaded_router(self) -> Router:
        if not self.router:
            from .router import Router

            self.router = Router(self.sockets, self.poller, self.tell_host)
        return self.router

    def schedule_server_check(self) -> None:
        if not self.next_server_check and self.loaded_router().is_holding_calls():
            self.next_server_check = time.monotonic() + SERVER_CHECK_INTERVAL

    def loaded_script_pipes(self) -> ScriptPipes:
        if not self.script_pipes:
            from .script_pipes import ScriptPipes

            self.script_pipes = ScriptPipes(self.poller)
        return self.script_pipes

    def milliseconds_to_wait(self) -> float | None:
        if not (self.output_resumes or self.next_interrupt or self.next_server_check):
            return None
        due = min(moment for moment in (self.output_resumes, self.next_interrupt, self.next_server_check) if moment)
        return max(0, due - time.monotonic()) * 1000

    def run_timers(self) -> None:
        now = time.monotonic()
        if self.output_resumes and now >= self.output_resumes:
            self.output_resumes = None
            self.poller.modify(self.output, select.POLLIN)
        if self.next_interrupt and now >= self.next_interrupt:
            self.interrupts += 1
            forced = self.interrupts > INTERRUPTS_BEFORE_KILL
            self.next_interrupt = None if forced else now + INTERRUPT_INTERVAL
            if forced or self.worker:
                self.workers.signal_worker(_signal.SIGKILL if forced else _signal.SIGINT)
            if self.router:
                self.router.abort_held_calls()
        if self.next_server_check and now >= self.next_server_check:
            self.next_server_check = None
            self.loaded_router().look_for_new_servers()
            self.schedule_server_check()

    def read(self, fd: int) -> bytes:
        """`os.read` with room for a full pipe would map and unmap memory for each small frame."""
        return bytes(self.scratch[: os.readv(fd, (self.scratch,))])

    def tell_host(self, frames: bytes) -> None:
        written = os.write(self.host_out, frames) if frames else 0
        while written < len(frames):
            written += os.write(self.host_out, memoryview(frames)[written:])

    def take_output(self) -> bytes:
        """Frames with what has been printed, if anything has."""
        errors = self.script_pipes.take_errors() if self.script_pipes else b""
        if not self.output_poller.poll(0):
            return errors
        return wire.frame(wire.OUTPUT, self.cell, self.read(self.output)) + errors

    def pause_output(self) -> None:
        self.poller.modify(self.output, 0)
        self.output_resumes = time.monotonic() + OUTPUT_PAUSE

    def read_host(self) -> None:
        if self.router and self.host_decoder.is_between_frames():
            data = self.router.relay.read_past_data(self.host_in, self.scratch)
        elif not (data := self.read(self.host_in)):
            os._exit(0)
        for kind, number, payload in self.host_decoder.feed(data):
            if kind == wire.PART or kind in wire.ANSWERS:
                for channel in self.channels.values():
                    if channel.number == number >> 32:
                        self.send(channel, wire.frame(kind, number & 0xFFFFFFFF, payload))
            elif wire.OPEN <= kind <= wire.HANDED:
                self.loaded_router().from_host(kind, number, payload)
            elif kind == wire.CERTIFICATES:
                proxy_setup.trust(payload, needs_images_too=bool(number))
            elif kind == wire.INTERRUPT:
                if self.running and number == self.cell and not self.interrupts:
                    self.next_interrupt = time.monotonic()
            elif kind == wire.INPUT:
                self.loaded_script_pipes().give_input(number, payload)
            elif kind == wire.RESTART:
                self.restart()
            else:
                if kind in wire.RUNS:
                    self.begin_cell(kind, number)
                elif kind == wire.WORKSPACE:
                    self.follow_workspace(payload)
                self.held.append((kind, number, payload))
                self.release_held()

    def follow_workspace(self, view: bytes) -> None:
        """Before the first cell, no variable is lost by changing to the Python of the workspace's environment."""
        self.workspace = view
        self.sockets.follow_workspace(codec.loads(view))
        if not self.cell:
            from ..project import interpreter

            if interpreter.other_python(view):
                self.restart()

    def begin_cell(self, kind: int, number: int) -> None:
        self.tell_host(self.take_output())
        self.pause_output()
        self.cell = number
        self.running = True
        for note in self.reruns.prepare_files(number, kind == wire.RERUN, self.workers.worker):
            self.tell_host(wire.frame(wire.OUTPUT, number, f"{note}\n".encode(errors="replace")))

    def release_held(self) -> None:
        while self.held and self.worker:
            kind, number, payload = self.held[0]
            if kind == wire.UNDO and self.workers.awaits_checkpoint:
                return
            del self.held[0]
            if kind == wire.UNDO:
                self.undo()
                continue
            if kind == wire.SETUP:
                self.setup = wire.frame(kind, number, payload)
            elif kind == wire.SCRIPT:
                is_terminal = codec.loads(payload)["invocation"]["input_is_terminal"]
                self.tell_host(self.loaded_script_pipes().open(number, is_terminal, self.listener))
            elif kind == wire.VARIABLES:
                self.variables = payload
            if kind in (wire.WORKSPACE, wire.VARIABLES):
                self.send_grant_change(self.worker, kind, payload)
            else:
                self.send(self.commands, wire.frame(kind, number, payload))

    def send_grant_change(self, worker: Channel, kind: int, payload: bytes) -> None:
        """It goes both ways, since it must take effect before later answers and also before later commands."""
        self.grant_changes += 1
        for channel in (worker, self.commands):
            self.send(channel, wire.frame(kind, self.grant_changes, payload))

    def undo(self) -> None:
        if self.workers.undo():
            self.worker = None
            self.reports.append((wire.UNDONE, 0, {}))
        else:
            self.tell_host(wire.frame(wire.UNDONE, 0, b"null"))

    def restart(self) -> None:
        self.worker = None
        self.reports.clear()
        self.end_cell()
        self.workers.restart()
        self.reruns.bring_files_back(self.workers.worker)

    def greet_worker(self, channel: Channel, greeting: dict[str, Any]) -> None:
        self.worker = channel
        self.workers.worker_is_ready()
        self.tell_host(wire.frame(wire.READY, 0, greeting.pop("python").encode()))
        rollback = {**greeting, "restored": self.workers.last_cell}
        while self.reports:
            kind, number, report = self.reports.pop(0)
            self.tell_host(wire.frame(kind, number, codec.dumps({**report, "rollback": rollback}).encode()))
        if self.variables:
            self.send_grant_change(channel, wire.VARIABLES, self.variables)
        self.send(self.commands, wire.frame(wire.NUMBERED, channel.number) + self.setup)
        self.release_held()

    def accept(self) -> None:
        try:
            purpose, fd = descriptors.receive_with_data(self.listener, 1)
            if purpose == wire.DOOR_LISTENER:
                return self.sockets.add_listener(fd)
        except OSError:
            return
        os.set_blocking(fd, False)
        self.channels_made += 1
        self.channels[fd] = Channel(fd, self.channels_made)
        self.poller.register(fd, select.POLLIN)
        if purpose == wire.DOOR_COMMANDS:
            self.commands = self.channels[fd]

    def send(self, channel: Channel, message: bytes) -> None:
        was_blocked = bool(channel.unsent)
        channel.unsent += message
        try:
            del channel.unsent[: os.write(channel.fd, channel.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            channel.unsent.clear()
        if was_blocked or channel.unsent:
            self.poller.modify(channel.fd, select.POLLIN | (select.POLLOUT if channel.unsent else 0))

    def read_channel(self, channel: Channel) -> bool:
        """Handles one read's worth of frames. False when there was nothing to read."""
        try:
            data = self.read(channel.fd)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self.poller.unregister(channel.fd)
            os.close(self.channels.pop(channel.fd).fd)
            if channel is self.commands:
                self.commands = Channel(-1, 0)
            elif channel is self.worker:
                self.worker = None
                self.workers.signal_worker(_signal.SIGKILL)
            return False
        for kind, number, payload in channel.decoder.feed(data):
            self.handle(channel, kind, number, payload)
        return True

    def handle(self, channel: Channel, kind: int, number: int, payload: bytes) -> None:
        if kind in (wire.REQUEST, wire.CANCEL):
            self.tell_host(self.take_output() + wire.frame(kind, channel.number << 32 | number & 0xFFFFFFFF, payload))
        elif kind == wire.READY and number == self.workers.worker:
            self.greet_worker(channel, codec.loads(payload))
        elif channel is not self.worker:
            return
        elif kind == wire.DONE:
            self.tell_host(self.take_output() + wire.frame(kind, number, payload))
            self.workers.cell_finished(number)
            self.end_cell()
        elif kind == wire.CHECKPOINT:
            self.workers.add_checkpoint(number)
            self.release_held()
        elif kind in (wire.INSPECTED, wire.INPUT_WANTED, wire.EXITED):
            self.tell_host(self.take_output() + wire.frame(kind, number, payload))

    def end_cell(self) -> None:
        if self.script_pipes:
            self.script_pipes.close_input()
        self.running = False
        self.interrupts = 0
        self.next_interrupt = None
        self.held = [message for message in self.held if message[0] not in wire.RUNS]

    def reap(self) -> None:
        os.read(self.child_exits, 4096)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid == self.workers.worker:
                self.replace_worker(status)
            else:
                self.workers.forget(pid)

    def replace_worker(self, status: int) -> None:
        while self.worker and self.read_channel(self.worker):
            pass
        self.worker = None
        self.tell_host(self.take_output())
        report = {"status": os.waitstatus_to_exitcode(status), "forced": self.interrupts > INTERRUPTS_BEFORE_KILL}
        self.reports.append((wire.DIED, self.cell if self.running else 0, report))
        self.end_cell()
        self.workers.recover()


def _enlarge(pipe: int) -> None:
    try:
        fcntl.fcntl(pipe, F_SETPIPE_SZ, PIPE_SIZE)
    except OSError:
        return  # A socket, or the user's pipe quota is spent: the usual size is only slower.


def main() -> None:
    try:
        Supervisor().serve()
    except BrokenPipeError:
        os._exit(0)
