"""Slow work, away from the supervisor's loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Not in an executor, for whose blocked threads the supervisor's exit would wait."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="slow work", daemon=True).start()
    return future


async def off_the_loop(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(in_thread(work))
