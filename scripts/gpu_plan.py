"""What to do with a GPU that comes for minutes, the most valuable first. Repeat the call to go on."""

import argparse
import hashlib
import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from timed_steps import OutOfTime, Steps

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / "build/cuda/bin"
PAPER = ROOT / "configs/paper"

# Kernels and precision, with the error that the smoke test allows in a weight's change. bf16 keeps 8 bits.
PATHS = {"fused-bf16": 0.1, "tuned-bf16": 0.1, "fused-fp32": 0.01, "tuned-fp32": 0.01}
# With so large an epsilon, Adam's steps follow the size of the gradient too, and not just its sign.
SMOKE = {"train.steps": 3, "train.batch_size": 64, "train.eval_size": 8, "optimizer.eps": 1e-3}
REHEARSAL = {"model.width": 48, "model.layers": 1, "train.steps": 3, "train.batch_size": 4, "train.eval_size": 4}
# The short ones come first.
OTHERS = ["moving_window_sum", "causal_matrix_completion", "histogram", "rank_1", "normal", "masked_only"]
OTHERS += ["real_inputs", "width", "one_head", "mixed_sizes", "components", "depth", "large"]


class Plan:
    def __init__(self, steps: Steps, rehearse: bool) -> None:
        self.steps, self.rehearse = steps, rehearse
        self.device = "cpu" if rehearse else "cuda"
        self.runs = steps.work / "runs"

    def abrupt(self, *arguments: object, spare: float = 0, limit: float = float("inf")) -> str:
        return self.steps.run(BIN / "abrupt", *arguments, spare=spare, limit=limit)

    def settings(self, path: str, more: dict[str, object] | None = None) -> list[str]:
        kernels, precision = path.split("-")
        chosen = {"device": self.device, "kernels": kernels, "precision": precision, "train.keep_optimizer": "last"}
        return [f"--set={key}={value}" for key, value in (chosen | (more or {}) | self.shrunk()).items()]

    def shrunk(self) -> dict[str, int]:
        return REHEARSAL if self.rehearse else {}

    def build(self, target: str) -> None:
        self.steps.run(ROOT / "scripts/gpu.sh", "build", target)

    def weights_change(self, path: str, device: str) -> dict[str, np.ndarray]:
        run = self.steps.work / "smoke"
        shutil.rmtree(run, ignore_errors=True)
        self.abrupt(
            "train", PAPER / "main.json", "--out", run, *self.settings(path, {**SMOKE, "device": device}), limit=60
        )
        first, last = (load_file(step / "weights.safetensors") for step in sorted(run.glob("checkpoints/[0-9]*")))
        return {name: last[name] - first[name] for name in first if first[name].ndim == 2}

    def smoke(self, path: str, expected: dict[str, np.ndarray]) -> float:
        """Checks a few steps of the paper's model against the CPU's and against themselves, and times a step."""
        if not expected:
            expected.update(self.weights_change("tuned-fp32", "cpu"))
        changes, again = (self.weights_change(path, self.device) for _ in range(2))
        for name, change in changes.items():
            error = np.linalg.norm(change - expected[name]) / np.linalg.norm(expected[name])
            if not error <= PATHS[path]:
                raise RuntimeError(f"the change of {name} is off by {error:.3g} of the CPU's")
            if not np.array_equal(change, again[name]):
                raise RuntimeError(f"{name} does not repeat bit for bit")
        timed = self.abrupt("bench", PAPER / "main.json", "--steps", 20, "--json", *self.settings(path), limit=60)
        return float(json.loads(timed[timed.index("{") : timed.rindex("}") + 1])["seconds_per_step"])

    def paper(self, path: str) -> None:
        """Trains for as long as leaves time to analyse, and analyses however far that came."""
        run = self.runs / path / "main"
        settings = self.settings(path, {"train.checkpoint_every": 2000})
        try:
            self.abrupt("train", PAPER / "main.json", "--out", run, "--resume", *settings, spare=self.steps.left() / 6)
        except OutOfTime:
            self.analyze(run)
            raise
        self.analyze(run)

    def analyze(self, run: Path) -> None:
        try:
            self.abrupt("analyze", run)
        finally:
            self.steps.archive("paper.tar.gz", [*run.glob("report.html"), *run.glob("analysis/*.jsonl")])

    def unit_tests(self, pattern: str) -> None:
        self.build("abrupt_tests")
        self.steps.run(BIN / "abrupt_tests", "--gtest_brief=1", f"--gtest_filter={pattern}", limit=180)

    def conformance_tests(self) -> None:
        """Those whose peers are installed wherever PyTorch and Hugging Face's libraries are."""
        names = ["streams"]
        if not self.rehearse:
            names += ["devices", "together", "resume", "fork", "optimizers", "hugging_face"]
        files = [ROOT / f"tests/conformance/test_{name}.py" for name in names]
        chosen = os.environ | {"ABRUPT_BIN": str(BIN), "ABRUPT_TEST_DEVICE": self.device}
        self.steps.run(sys.executable, "-m", "pytest", "-q", *files, limit=240, env=chosen)

    def bench(self, kernels: str) -> str:
        shapes = (
            ["2,8,1,2,4", "--rounds", "1", "--peers", "eager-plain"] if self.rehearse else ["quick", "7,768,4,8,256"]
        )
        options = ["--command", BIN / "abrupt", "--device", self.device, "--kernels", kernels, "--shapes", *shapes]
        return self.steps.run(sys.executable, ROOT / "benchmarks/train_step.py", *options, limit=240)

    def together(self) -> str:
        tiny = ["--shape", "2,8,1,2,4", "--runs", "2", "--steps", "3", "--rounds", "1", "--peers", "eager-plain"]
        options = ["--command", BIN / "abrupt", "--device", self.device, "--kernels", "fused"]
        options += tiny if self.rehearse else []
        return self.steps.run(sys.executable, ROOT / "benchmarks/together.py", *options, limit=240)

    def other(self, name: str, path: str) -> None:
        more: dict[str, object] = {"train.checkpoint_every": 10000}
        if name == "components":
            more["train.start_from.run"] = self.runs / path / "main"
        options = ["--out", self.runs / path / name, *self.settings(path, more)]
        if self.rehearse and name == "width":  # whose grid overrides the rehearsal's width
            options += ["--index", 0]
        self.abrupt("sweep", PAPER / f"{name}.json", *options)

    def follow(self) -> None:
        steps = self.steps
        steps.take("build", partial(self.build, "abrupt_command"), again=True)
        if steps.outcome("build") != "passed":
            return
        steps.forget_unless(hashlib.sha256((BIN / "abrupt").read_bytes()).hexdigest())

        expected: dict[str, np.ndarray] = {}
        seconds: dict[str, float] = {}
        for path in PATHS:
            if path.endswith("fp32") and seconds:
                break  # it cannot be faster
            if result := steps.take(f"smoke {path}", partial(self.smoke, path, expected)):
                seconds[path] = result
        fastest = min(seconds, key=seconds.__getitem__, default=None)
        if fastest:
            steps.take(f"paper {fastest}", partial(self.paper, fastest))

        # These cannot go on half-way, so each waits for a call that has the time.
        for name, pattern in (("kernel tests", "GpuOps.*"), ("other unit tests", "-GpuOps.*")):
            steps.take(name, partial(self.unit_tests, "Device*" if self.rehearse else pattern), needs=120)
        for kernels in ("fused", "tuned"):
            steps.take(f"bench {kernels}", partial(self.bench, kernels), needs=120)
        steps.take("bench together", self.together, needs=120)
        steps.take("conformance tests", self.conformance_tests, needs=120)
        for name in OTHERS if fastest else []:
            steps.take(f"{name} {fastest}", partial(self.other, name, str(fastest)), needs=20)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/gpu.sh all", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="the call ends within this time (default: 10)")
    parser.add_argument("--out", type=Path, required=True, help="gets at most 4 files of 16 MB")
    parser.add_argument("--work", type=Path, default=ROOT / "runs/gpu-work", help="keeps the runs between calls")
    parser.add_argument("--rehearse", action="store_true", help="take every step on the CPU, at a tiny size")
    options = parser.parse_args()
    steps = Steps(options.work.resolve(), options.out, 60 * options.minutes - 30)  # the rest is for stopping
    try:
        Plan(steps, options.rehearse).follow()
    finally:
        steps.collect()
    outcomes = {name: steps.outcome(name) for name in steps.status["steps"]}
    for outcome in ("passed", "failed", "unfinished", "waiting"):
        print(f"{outcome}: {', '.join(name for name in outcomes if outcomes[name] == outcome) or 'none'}")
    return int("failed" in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
