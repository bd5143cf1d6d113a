"""IPython's shell, fitted to this kernel, which goes on compiling the cells, showing values and describing errors."""

from __future__ import annotations

import builtins
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from IPython.core.displaypub import DisplayPublisher
from IPython.core.error import StdinNotImplementedError
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from traitlets.config import Config

from ..compiler import nodes
from ..output import bundles, display, tracebacks
from ..packages import installer
from ..worker import history
from . import commands, shell

# mypy: allow-untyped-calls, no-warn-unused-ignores, disable-error-code="override"

# IPython's printer takes many seconds for a million items.
MAX_PRETTY_PRINTED = 50_000
SETTINGS = {
    # Its database would bring a thread and a file that a rollback cannot keep.
    "HistoryManager": {"enabled": False, "hist_file": ":memory:"},
    "InteractiveShell": {"colors": "nocolor", "display_page": True},
    # Like `repr`, so that values do not change their layout once IPython runs.
    "PlainTextFormatter": {"max_width": sys.maxsize, "max_seq_length": 0},
}


class Publisher(DisplayPublisher):
    def publish(self, data: Any, *_: Any, transient: Any = None, update: bool = False, **__: Any) -> None:
        display.send(data, (transient or {}).get("display_id"), update)

    def clear_output(self, wait: bool = False) -> None:
        display.clear_output(wait)


class Formatter(DisplayFormatter):
    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        if image := bundles.of_image(obj):
            return image, {}
        if type(obj) in (list, tuple, dict, set) and len(text := repr(obj)) > MAX_PRETTY_PRINTED:
            return bundles.with_browsable({bundles.PLAIN: text}, obj), {}
        bundle, metadata = super().format(obj, include, exclude)
        return bundles.with_browsable(bundle, obj), metadata


class Shell(InteractiveShell):
    _run_inner_cell: Callable[[str], object]
    # The errors that IPython caught in the running cell, as it does for `%run` and `%%capture`.
    _failures: list[BaseException]

    @classmethod
    def start(cls, main: ModuleType, run_inner_cell: Callable[[str], object]) -> Shell:
        folder = os.path.join(os.environ.get("TMPDIR", "/tmp"), ".ipython")
        os.makedirs(folder, exist_ok=True)
        self = cls.instance(config=Config(SETTINGS), user_module=main, ipython_dir=folder, display_pub_class=Publisher)
        self._run_inner_cell = run_inner_cell
        self._failures = []
        self.register_magic_function(installer.pip, magic_name="pip")
        # What ipykernel adds to IPython's magics.
        self.run_line_magic("load_ext", "storemagic")
        self.register_magic_function(lambda _: None, magic_name="autosave")
        self.register_magic_function(lambda _: display.clear_output(wait=False), magic_name="clear")
        for pager in ("less", "more"):
            self.magics_manager.register_alias(pager, "cat")
        self.execution_count = len(history.inputs) - 1
        self.last_execution_result = ExecutionResult(_describe_cell(""))
        return self

    def init_builtins(self) -> None:
        own_display = vars(builtins)["display"]
        super().init_builtins()
        vars(builtins).update(display=own_display, get_ipython=self.get_ipython)
        vars(builtins)[nodes.SHOW] = _show
        self.builtin_trap.auto_builtins = {}  # type: ignore[union-attr]

    def init_user_ns(self) -> None:
        """The history's names are built-in ones here, but IPython's magics look for these among the variables."""
        manager: Any = self.history_manager
        manager.input_hist_parsed = manager.input_hist_raw = history.inputs
        manager.output_hist = history.outputs
        self.push({"_ih": history.inputs, "_oh": history.outputs, "_dh": manager.dir_hist}, interactive=False)

    def init_displayhook(self) -> None:
        """It sets these names as variables, which would hide the built-in ones that hold the last values."""
        variables = dict(self.user_ns)
        super().init_displayhook()
        for name in ("_", "__", "___"):
            vars(builtins).setdefault(name, self.user_ns.pop(name, ""))
        self.user_ns.update(variables)

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)  # type: ignore[arg-type]

    def init_sys_modules(self) -> None:
        """`__main__` is in its place already."""

    def init_virtualenv(self) -> None:
        """The kernel sets the path."""

    def init_prompts(self) -> None:
        """`sys.ps1` would tell libraries that there is a terminal."""

    def enable_gui(self, gui: object = None) -> None:
        """There are no windows."""

    def enable_matplotlib(self, gui: object = None) -> tuple[str, str]:
        """Figures are always shown inline."""
        return "inline", "inline"

    def system(self, command: str) -> None:
        caller = sys._getframe(1)
        commands.system(shell.expand(command, {**self.user_ns, **caller.f_locals}))

    def set_next_input(self, text: str, replace: bool = False) -> None:
        print(text)

    def ask_yes_no(self, prompt: str, default: str | None = None, interrupt: str | None = None) -> bool:
        """With nobody to ask, magics such as `%reset` go on, as they do in any notebook that runs unattended."""
        try:
            return (input(prompt + " ").strip().lower() or default) in ("y", "yes")
        except EOFError as error:
            raise StdinNotImplementedError(str(error)) from None

    def reset(self, new_session: bool = True, aggressive: bool = False) -> None:
        history.forget_outputs()
        super().reset(new_session=False, aggressive=aggressive)

    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        error = (exc_tuple or sys.exc_info())[1] or getattr(sys, "last_value", None)
        if isinstance(error, KeyboardInterrupt) and error is sys.exc_info()[1]:
            raise error
        # `safe_execfile` and its kin run the user's files.
        if error and sys._getframe(1).f_code.co_name.startswith("safe_"):
            self._failures.append(error)
        elif error:
            print(tracebacks.describe([error])["traceback"], file=sys.stderr)

    def run_cell(self, raw_cell: str, store_history: bool = False, silent: bool = False, *_: Any, **__: Any) -> Any:
        outcome: Any = ExecutionResult(_describe_cell(raw_cell))
        try:
            outcome.result = self._run_inner_cell(raw_cell)
            if not silent:
                _show(outcome.result)
        except Exception as error:
            outcome.error_in_exec = error
            self._failures.append(error)
        if "matplotlib.pyplot" in sys.modules:
            display.show_figures()
        return outcome

    def begin_cell(self, number: int, source: str) -> None:
        self.execution_count = number
        self._failures = []
        self.events.trigger("pre_execute")
        self.events.trigger("pre_run_cell", _describe_cell(source))

    def end_cell(self, source: str, value: object, errors: list[BaseException]) -> None:
        """Adds the errors that IPython caught."""
        errors[:0] = [error for error in self._failures if error not in errors]
        self._failures = []
        outcome: Any = ExecutionResult(_describe_cell(source))
        outcome.execution_count = self.execution_count
        outcome.result = value
        self.last_execution_result = outcome  # `%xdel` needs one.
        if errors:
            # For `%debug` and `%tb`.
            outcome.error_in_exec = error = errors[-1]
            vars(sys).update(
                last_type=type(error), last_value=error, last_traceback=error.__traceback__, last_exc=error
            )
        self.events.trigger("post_execute")
        self.events.trigger("post_run_cell", outcome)
        self._end_thread_of_scripts()

    def _end_thread_of_scripts(self) -> None:
        """`%%sh` and its kin leave one, and a rollback would then have to run every cell again."""
        scripts = self.magics_manager.registry.get("ScriptMagics")
        loop = getattr(scripts, "event_loop", None)
        if loop and not scripts.bg_processes:
            scripts.event_loop = None
            threads = [thread for thread in threading.enumerate() if vars(thread).get("_target") == loop.run_forever]
            loop.call_soon_threadsafe(loop.stop)
            for thread in threads:
                thread.join()
                loop.close()


def _show(value: object) -> None:
    if value is not None:
        display.publish(value)


def _describe_cell(source: str) -> Any:
    """What IPython's events are given. Its own class for this takes other arguments in each version."""
    flags = {"store_history": True, "silent": False, "shell_futures": True}
    return SimpleNamespace(raw_cell=source, transformed_cell=source, cell_id=None, cell_meta=None, **flags)
