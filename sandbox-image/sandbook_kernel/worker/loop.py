"""The event loop that lives as long as the variables, and asyncio's tolerance of plain values."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import selectors
import threading
from collections.abc import Awaitable, Callable, Generator, Iterable
from typing import Any

from ..api import calls, pending
from ..transport.link import Answer
from . import hooks, script

USE_AWAIT = "asyncio.run() cannot be used in a cell with a top-level await, or in a coroutine: use `await ...` instead"
# A quick call takes less time than going round the loop does.
QUICK_ANSWER = 0.005

_usual_get_running_loop = asyncio.get_running_loop
_usual_create_task = asyncio.BaseEventLoop.create_task
_usual_run_until_complete = asyncio.BaseEventLoop.run_until_complete


def _has_nothing_else_to_do(loop: asyncio.AbstractEventLoop) -> bool:
    """No callback, no timer, no order to stop, and no descriptor but the one that wakes it."""
    if not isinstance(loop, asyncio.SelectorEventLoop):
        return False
    state = vars(loop)
    return not (state["_ready"] or state["_scheduled"] or state["_stopping"]) and len(state["_selector"].get_map()) == 1


def arrival(answer: Answer) -> Generator[Any, None, None]:
    """Suspends the current task until the answer comes. Cancelling the task cancels the call."""
    loop = _usual_get_running_loop()
    if _has_nothing_else_to_do(loop) and answer.comes_within(QUICK_ANSWER):
        return
    future = loop.create_future()

    def resolve() -> None:
        if not future.done():
            future.set_result(None)

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(resolve)

    answer.on_arrival(wake)
    try:
        yield from future.__await__()
    except asyncio.CancelledError:
        answer.cancel()
        raise


class SessionLoop:
    def __init__(self) -> None:
        self._loop = _new_loop()
        self._cell: asyncio.Task[Any] | None = None
        self._interrupted = False
        self._gathers: list[asyncio.Future[Any]] = []
        self._make_asyncio_forgiving()
        self.prepare()

    def prepare(self) -> None:
        self._pid = os.getpid()
        if self._loop.is_closed():
            self._loop = _new_loop()
        if threading.current_thread() is threading.main_thread():
            asyncio.set_event_loop(self._loop)
        self._gathers.clear()

    def turn_until_readable(self, fd: int) -> None:
        """Keeps tasks running between cells. It returns early if one of them stops the loop."""
        self._loop.add_reader(fd, self._loop.stop)
        try:
            self._loop.run_forever()
        finally:
            self._loop.remove_reader(fd)

    def is_closed(self) -> bool:
        return self._loop.is_closed()

    def run_cell(self, work: Awaitable[Any]) -> Any:
        # The error travels as a value, since asyncio drops the traceback of a cancellation.
        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await work, None
            except BaseException as error:
                return None, error

        self._interrupted = False
        task = self._cell = self._loop.create_task(outcome())
        try:
            value, error = self._loop.run_until_complete(task)
        except BaseException:
            # Raised in another task. The cell must not go on in the background.
            task.cancel()
            raise
        finally:
            self._cell = None
        if isinstance(error, asyncio.CancelledError) and self._interrupted:
            raise KeyboardInterrupt().with_traceback(error.__traceback__)
        if error:
            raise error
        return value

    def cancel_waiting_cell(self) -> bool:
        """Interrupts a cell that is suspended at an `await`. False if some code is running instead."""
        if not self._cell or asyncio.current_task(self._loop) or self._interrupted:
            return False
        self._interrupted = True
        self._loop.call_soon_threadsafe(self._cell.cancel)
        return True

    def is_gather(self, value: object) -> bool:
        return any(value is gather for gather in self._gathers)

    def finish_gathers(self) -> list[BaseException]:
        """Waits for gathered calls that the cell never awaited, and returns their errors."""
        errors = []
        for gather in self._gathers:
            if not gather.done():
                self.run_cell(asyncio.wait([gather]))
            unread = getattr(gather, "_log_traceback", False)
            if unread and isinstance(error := gather.exception(), Exception):
                errors.append(error)
        self._gathers.clear()
        return list(errors)

    def rebuild_after_fork(self) -> None:
        """The copy has lost its sockets and threads, and its tasks would repeat calls already made."""
        loop: Any = self._loop
        if not loop.is_closed():
            loop._close_self_pipe()
            loop._make_self_pipe()
            loop._default_executor = None
            for task in asyncio.all_tasks(loop):
                task.cancel()

    def _schedule(self, work: Any) -> asyncio.Future[Any]:
        """A future for anything, on the running loop or else on the session's."""
        if type(work) is pending.PendingCall:
            return _create_task(self._loop_for(work), work)
        awaitable: Awaitable[Any] = pending.awaitable(work)
        return asyncio.tasks.ensure_future(awaitable, loop=self._loop_for(work))

    def _loop_for(self, work: Any) -> asyncio.AbstractEventLoop:
        if asyncio.isfuture(work):
            return work.get_loop()
        on_main_thread = threading.current_thread() is threading.main_thread()
        return asyncio._get_running_loop() or (asyncio.get_event_loop() if on_main_thread else _thread_loop())

    def _make_asyncio_forgiving(self) -> None:
        def replace(function: Callable[..., Any]) -> None:
            original = getattr(asyncio, function.__name__)
            stand_in = functools.wraps(original)(lambda *values, **options: function(original, *values, **options))
            stand_in.__module__ = "asyncio"  # Where pickle looks for it.
            setattr(asyncio, function.__name__, stand_in)

        def get_running_loop(original: Any, /) -> Any:
            """As in Jupyter, every cell has one. asyncio itself does not ask here, so a cell can still run another."""
            if loop := asyncio._get_running_loop():
                return loop
            is_in_a_cell = os.getpid() == self._pid and threading.current_thread() is threading.main_thread()
            return self._loop if is_in_a_cell and not script.is_plain_python else original()

        def all_tasks(original: Any, /, loop: Any = None) -> Any:
            return original(loop or asyncio.get_running_loop())

        def gather(original: Any, /, *work: Any, **options: Any) -> Any:
            if not work:
                return original(**options)
            futures = {id(item): self._schedule(item) for item in {id(item): item for item in work}.values()}
            future = original(*(futures[id(item)] for item in work), **options)
            future._sandbook_calls = [item for item in work if type(item) is pending.PendingCall]
            if future._sandbook_calls and future.get_loop() is self._loop:
                self._gathers = [other for other in self._gathers if not _is_spent(other)] + [future]
            return future

        def create_task(_: Any, /, coro: Any, **options: Any) -> Any:
            return self._loop_for(coro).create_task(pending.awaitable(coro), **options)

        def ensure_future(original: Any, /, coro_or_future: Any, *, loop: Any = None) -> Any:
            return original(pending.awaitable(coro_or_future), loop=loop) if loop else self._schedule(coro_or_future)

        def wait_for(original: Any, /, fut: Any, *rest: Any, **options: Any) -> Any:
            return original(pending.awaitable(fut), *rest, **options)

        def shield(original: Any, /, arg: Any) -> Any:
            return original(self._schedule(arg))

        def wait(original: Any, /, fs: Iterable[Any], **options: Any) -> Any:
            return original([self._schedule(item) for item in fs], **options)

        def as_completed(original: Any, /, fs: Iterable[Any], **options: Any) -> Any:
            return wait(original, fs, **options)

        def run(original: Any, /, main: Any, **options: Any) -> Any:
            if asyncio._get_running_loop():
                if asyncio.iscoroutine(main):
                    main.close()
                raise RuntimeError(USE_AWAIT)
            if asyncio.isfuture(main):
                return main.get_loop().run_until_complete(main)
            if type(main) is pending.PendingCall or not (pending.is_awaitable(main) or callable(main)):
                return pending.result_of(main)
            try:
                return original(main, **options)
            finally:
                if threading.current_thread() is threading.main_thread():
                    asyncio.set_event_loop(self._loop)

        for function in (gather, create_task, ensure_future, wait_for, shield, wait, as_completed, run):
            replace(function)
        replace(get_running_loop)
        replace(all_tasks)
        # Django refuses to query a database where it finds a loop.
        hooks.after_import("django.utils.asyncio", lambda it: vars(it).update(get_running_loop=_usual_get_running_loop))
        # Task groups make their tasks this way too.
        asyncio.BaseEventLoop.create_task = _create_task  # type: ignore[assignment,method-assign]
        asyncio.BaseEventLoop.run_until_complete = _run_until_complete  # type: ignore[assignment,method-assign]


def _create_task(loop: Any, coro: Any, **options: Any) -> asyncio.Task[Any]:
    if type(coro) is not pending.PendingCall:
        is_value = not (asyncio.iscoroutine(coro) or callable(coro))
        return _usual_create_task(loop, pending.awaitable(coro) if is_value else coro, **options)
    calls.unawaited.pop(id(coro), None)
    task = _usual_create_task(loop, pending.arrived(coro), **options)
    # A task that is cancelled before its first step never reaches the call.
    task.add_done_callback(lambda _: coro.close())
    return task


def _run_until_complete(loop: asyncio.BaseEventLoop, future: Any) -> Any:
    return _usual_run_until_complete(loop, future if callable(future) else pending.awaitable(future))


def _is_spent(future: asyncio.Future[Any]) -> bool:
    return future.done() and not getattr(future, "_log_traceback", False)


def _new_loop() -> asyncio.AbstractEventLoop:
    # An epoll descriptor would be shared with every checkpoint; poll keeps no state in the system.
    loop = asyncio.SelectorEventLoop(selectors.PollSelector())
    loop.set_exception_handler(_complain)
    return loop


def _complain(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An interrupt inside asyncio can drop a cell's own task, and a later cell should not hear of that."""
    task = context.get("task")
    work = task.get_coro() if isinstance(task, asyncio.Task) else None
    if not getattr(work, "__qualname__", "").startswith(SessionLoop.run_cell.__qualname__):
        loop.default_exception_handler(context)


def _thread_loop() -> asyncio.AbstractEventLoop:
    try:
        return asyncio.get_event_loop()
    except RuntimeError:
        asyncio.set_event_loop(asyncio.new_event_loop())
        return asyncio.get_event_loop()
