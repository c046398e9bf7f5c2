"""What surrounds a call into the core: PyTorch's modes, a progress bar, and Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from tqdm import tqdm

from abrupt import _core
from abrupt._values import Row


@contextmanager
def default_types() -> Iterator[None]:
    """The core shares LibTorch with the caller, whose autocast, default dtype or TF32 would change its results."""
    with ExitStack() as stack:
        _core.suspend_matmul_settings()
        stack.callback(_core.restore_matmul_settings)
        if (dtype := torch.get_default_dtype()) != torch.float32:
            torch.set_default_dtype(torch.float32)
            stack.callback(torch.set_default_dtype, dtype)
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


class Progress:
    """The core calls `show` and `should_stop` a few times a second."""

    def __init__(self, title: str, visible: bool) -> None:
        self.title, self.visible = title, visible
        self.interrupted = False
        self.bar: Any = None

    def show(self, done: float, total: int, facts: Row | None) -> None:
        if not self.visible:
            return
        if self.bar is None:
            redraws = sys.stderr.isatty() or "ipykernel" in sys.modules  # a log file keeps every line
            self.bar = tqdm(
                desc=self.title,
                total=total,
                initial=done,
                mininterval=0.25 if redraws else 10,
                miniters=0,
                bar_format="{l_bar}{bar:20}| {n:g}/{total} [{elapsed}<{remaining}{postfix}]",
            )
        shown = {key: facts[key] for key in ("loss", "analysis", "checkpoint") if facts and key in facts}
        self.bar.set_postfix(shown, refresh=False)
        self.bar.update(round(done, 2) - self.bar.n)

    def begin_stage(self, sentence: str) -> None:
        """For a call of several stages, each of which has its own bar."""
        self.close()
        self.bar = None
        if self.visible:
            print(sentence, file=sys.stderr)

    def should_stop(self) -> bool:
        return self.interrupted

    def finish(self) -> None:
        """For a call that reports only what it is about to do."""
        if self.bar is not None and not self.interrupted:
            self.bar.n = self.bar.total

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@contextmanager
def long_call(title: str = "", visible: bool = False) -> Iterator[Progress]:
    """A first Ctrl-C lets the core save and stop before KeyboardInterrupt is raised. A second does not wait."""
    progress = Progress(title, visible)

    def interrupt(*_: object) -> None:
        progress.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with ExitStack() as stack, default_types(), torch.inference_mode(False), torch.enable_grad():
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
            stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        _core.keep_freed_memory(True)
        stack.callback(_core.keep_freed_memory, False)
        stack.callback(progress.close)
        try:
            yield progress
        finally:
            if progress.interrupted:
                raise KeyboardInterrupt from None
