"""FiP's training step in PyTorch, with its authors' layers. It answers as peer.py does."""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import torch
from causica.nn.fip import CausalDecoderLayer
from peer import compiled
from safetensors.torch import load_file
from torch import Tensor, nn

NAMES = {f"attn.{name}": f"self_attn.w_{name[0]}" for name in ("query", "key", "value", "output")}
NAMES |= {"mlp.input": "feed_forward.fc1", "mlp.output": "feed_forward.fc2", "attn_norm": "norm1", "mlp_norm": "norm2"}


class Fip(nn.Module):
    def __init__(self, weights: dict[str, Tensor], model: dict[str, Any], mask: Tensor) -> None:
        super().__init__()
        self.mask = mask
        sizes = [model[key] for key in ("width", "heads", "head_width", "mlp_width")]
        self.blocks = nn.ModuleList(
            CausalDecoderLayer(*sizes, 0.0, len(mask), "causal") for _ in range(model["layers"])
        )
        for index, block in enumerate(self.blocks):
            for ours, theirs in NAMES.items():
                parts = {kind: weights[f"blocks.{index}.{ours}.{kind}"] for kind in ("weight", "bias")}
                block.get_submodule(theirs).load_state_dict(parts)
        names = [
            "embed.weight",
            "pos_embed.weight",
            "readout.scales",
            "readout.shifts",
            "readout.weight",
            "readout.bias",
        ]
        self.rest = nn.ParameterList(weights[name] for name in names)

    def loss(self, rows: Tensor) -> Tensor:
        directions, offsets, scales, shifts, weight, bias = self.rest
        cells, state = rows[..., None] * directions + offsets, offsets[None]
        for block in self.blocks:
            state = block(state, cells, cells, self.mask)
        return nn.functional.mse_loss(nn.functional.linear(state * scales + shifts, weight, bias)[..., 0], rows)


def main() -> None:
    folder, kind = Path(sys.argv[1]), sys.argv[2]
    config = json.loads((folder / "run/config.json").read_text())
    torch.set_flush_denormal(True)
    torch.set_num_threads(config["threads"])
    batch = load_file(folder / "batch.safetensors")
    table, weights = batch["targets"], load_file(folder / "run/checkpoints/000000000/weights.safetensors")
    model = Fip(weights, config["model"], batch["attention_mask"][0])
    loss = compiled(model.loss, table.device) if kind == "compiled" else model.loss
    optimizer = torch.optim.Adam(model.parameters(), config["optimizer"]["learning_rate"], fused=True)

    def step() -> float:
        start = time.perf_counter()
        torch.autograd.backward(loss(table[torch.randperm(len(table))]))
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    first_loss = loss(table).item()
    step()  # which compiles the backward pass
    print(json.dumps({"loss": first_loss}), flush=True)
    for line in sys.stdin:
        seconds = [step() for _ in range(int(line))]
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps({"seconds": seconds, "peak_memory_bytes": memory}), flush=True)


if __name__ == "__main__":
    main()
