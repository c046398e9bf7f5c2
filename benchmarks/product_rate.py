"""A GPU's rate: its best large matrix product. Answers as peer.py does, with the seconds that one FLOP takes."""

import json
import sys
import time

import torch


def main() -> None:
    precision, device, threads = sys.argv[1], torch.device(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(threads)
    side = 8192 if device.type == "cuda" else 2048
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    left, right, output = torch.randn(3, side, side, dtype=dtype, device=device)

    def seconds() -> float:
        start = time.perf_counter()
        torch.mm(left, right, out=output)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - start) / (2 * side**3)

    for line in sys.stdin:
        samples = [seconds() for _ in range(int(line))]
        print(json.dumps({"seconds": samples, "peak_memory_bytes": 0}), flush=True)


if __name__ == "__main__":
    main()
