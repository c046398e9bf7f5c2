"""Runs named steps against a deadline, remembers their outcomes between calls, and keeps the results collected."""

import contextlib
import gzip
import json
import os
import signal
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

LARGEST_FILE = 16_000_000
COLLECT_EVERY = 20  # seconds
TIME_TO_STOP = 15


class OutOfTime(Exception):
    """The deadline came. A step that this ends is tried again by the next call."""


class Steps:
    """Runs live under `work`. `out` gets a few small files, which are whole at any moment."""

    def __init__(self, work: Path, out: Path, seconds: float) -> None:
        self.work, self.out = work, out
        self.deadline = time.monotonic() + seconds
        for folder in (work, out):
            folder.mkdir(parents=True, exist_ok=True)
        self.file = work / "status.json"
        self.status: dict[str, Any] = json.loads(self.file.read_text()) if self.file.exists() else {"steps": {}}

    def left(self) -> float:
        return self.deadline - time.monotonic()

    def forget_unless(self, version: str) -> None:
        """Outcomes hold only for the version of the program that gave them."""
        if self.status.get("version") != version:
            self.status = {"version": version, "steps": {"build": self.status["steps"].get("build")}}

    def outcome(self, name: str) -> str | None:
        outcome: str | None = (self.status["steps"].get(name) or {}).get("outcome")
        return outcome

    def take(self, name: str, step: Callable[[], Any], again: bool = False, needs: float = 0) -> Any:
        """Gives what the step returned, now or in an earlier call. It waits unless `needs` seconds are left."""
        if again or self.outcome(name) not in ("passed", "failed"):
            start = time.monotonic()
            entry: dict[str, Any] = {"outcome": "waiting"}
            if self.left() > needs:
                self.status["steps"][name] = {"outcome": "running"}
                self.collect()
                try:
                    entry = {"outcome": "passed", "result": step()}
                except OutOfTime:
                    entry = {"outcome": "unfinished"}
                except Exception as error:  # whatever it was, the other steps go on
                    entry = {"outcome": "failed", "error": str(error)}
                print(f"{name}: {entry['outcome']} {entry.get('error', '')}", flush=True)
            self.status["steps"][name] = entry | {"seconds": round(time.monotonic() - start)}
        return self.status["steps"][name].get("result")

    def run(self, *command: object, spare: float = 0, limit: float = float("inf"), **options: Any) -> str:
        """Gives the command's output. It is interrupted `spare` seconds before the deadline, or fails after `limit`."""
        if self.left() <= spare:
            raise OutOfTime
        words = [str(word) for word in command]
        last_moment = min(self.deadline - spare, time.monotonic() + limit)
        with open(self.work / "log.txt", "a+", errors="replace") as log:
            print("$", *words, file=log, flush=True)
            start = log.tell()
            process = subprocess.Popen(words, stdout=log, stderr=log, start_new_session=True, **options)
            try:
                while process.poll() is None and (seconds := last_moment - time.monotonic()) > 0:
                    try:
                        process.wait(min(seconds, COLLECT_EVERY))
                    except subprocess.TimeoutExpired:
                        self.collect()
            finally:
                was_cut = stop(process)
            if was_cut:
                raise OutOfTime if self.left() <= spare else RuntimeError(f"{words[0]} took over {limit:.0f} s")
            if process.returncode != 0:
                raise RuntimeError(f"{' '.join(words[:3])} ended with status {process.returncode}; see log.txt")
            log.seek(start)
            return log.read()

    def collect(self) -> None:
        for file in (self.file, self.out / "status.json"):
            with replacing(file) as new:
                new.write_text(json.dumps(self.status, indent=2))
        if (log := self.work / "log.txt").exists():
            with replacing(self.out / "log.txt") as new:
                new.write_bytes(log.read_bytes()[-LARGEST_FILE:])
        names = ("config.json", "run.json", "summary.json", "metrics.jsonl", "study.json", "runs.jsonl")
        self.archive("curves.tar.gz", [file for name in names for file in self.work.glob(f"runs/**/{name}")])

    def archive(self, name: str, files: list[Path]) -> None:
        """Packs the files, the smallest first, for as long as they surely fit."""
        with replacing(self.out / name) as new, open(new, "wb") as raw, tarfile.open(None, "w:gz", raw) as tar:
            for file in sorted(files, key=lambda file: file.stat().st_size):
                if raw.tell() + len(gzip.compress(file.read_bytes(), 1)) > 0.95 * LARGEST_FILE:
                    self.status.setdefault("left_out", {})[name] = f"{file.name} and larger files"
                    break
                tar.add(file, file.relative_to(self.work))


def stop(process: "subprocess.Popen[bytes]") -> bool:
    """Interrupts a command and all that it started, so that training saves its step. False if it had ended."""
    if process.poll() is not None:
        return False
    os.killpg(process.pid, signal.SIGINT)
    try:
        process.wait(TIME_TO_STOP)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return True


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[Path]:
    new = file.with_name("new")
    yield new
    new.replace(file)
