"""The causal models against models made of their authors' layers, with our weights copied in."""

import json

import pytest
import torch
from conftest import TINY
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

fip = pytest.importorskip("causica.nn.fip")

WIDTH, HEADS, HEAD_WIDTH, MLP_WIDTH, LAYERS, VARIABLES = 10, 3, 4, 7, 2, 5
SIZES = {"width": WIDTH, "heads": HEADS, "head_width": HEAD_WIDTH, "mlp_width": MLP_WIDTH, "layers": LAYERS}
ENCODER = SIZES | {"readout_width": 6}
TABLES = {"variables": VARIABLES, "samples": 9}
NAMES = {f"self_attn.w_{name[0]}": f"attn.{name}" for name in ("query", "key", "value", "output")}
NAMES |= {f"norm_{name[0]}": f"{name}_norm" for name in ("query", "key", "value")}
NAMES |= {"feed_forward.fc1": "mlp.input", "feed_forward.fc2": "mlp.output"}
NAMES |= {"norm1": "attn_norm", "norm2": "mlp_norm", "norm": "mlp_norm"}


class Theirs:
    """In fp64. Tables are [table, sample, variable]."""

    def __init__(self, weights):
        self.weights = {name: value.double().requires_grad_() for name, value in weights.items()}

    def filled(self, module, prefix):
        for name, _ in list(module.named_parameters()):
            path, kind = name.rsplit(".", 1)
            if path in NAMES:
                owner = module.get_submodule(path)
                delattr(owner, kind)
                setattr(owner, kind, self.weights[f"{prefix}{NAMES[path]}.{kind}"])
        return module

    def layer(self, prefix, attention, kind=fip.AmortizedDecoderLayer):
        return self.filled(kind(WIDTH, HEADS, HEAD_WIDTH, MLP_WIDTH, 0.0, VARIABLES, attention), prefix)

    def linear(self, name, x):
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name, x):
        return F.layer_norm(x, [WIDTH], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def fip(self, tables, mask):
        state = self.weights["pos_embed.weight"].expand(len(tables), -1, -1)
        cells = tables.mT * self.weights["embed.weight"] + state
        for index in range(LAYERS):
            state = self.layer(f"blocks.{index}.", "causal", fip.CausalDecoderLayer)(state, cells, cells, mask[:, None])
        return self.linear("readout", state * self.weights["readout.scales"] + self.weights["readout.shifts"])

    def order_model(self, tables, _):
        encoder = fip.AmortizedEncoder(WIDTH, HEADS, HEAD_WIDTH, LAYERS, MLP_WIDTH, 0.0)
        for index in range(LAYERS):
            self.filled(encoder.decoder_layers_nodes[index], f"blocks.{index}.variables.")
            self.filled(encoder.decoder_layers_samples[index], f"blocks.{index}.samples.")
        encoder.emb_data.forward, encoder.norm = lambda x: self.linear("embed", x), nn.Identity()
        cells = self.norm("pool_norm", self.norm("final_norm", encoder(tables)))
        return F.pad(self.linear("readout", F.normalize(self.linear("pool", cells).amax(1), dim=-1)), (1, 0))

    def with_graph(self, prefix, state, mask):
        for index in range(LAYERS):
            state = self.layer(f"{prefix}.blocks.{index}.samples.", "standard")(*[state.transpose(1, 2)] * 3, None)
            across = self.layer(f"{prefix}.blocks.{index}.variables.", "causal")
            state = across(*[state.transpose(1, 2)] * 3, mask[:, None, None])
        return self.norm(f"{prefix}.final_norm", state)

    def embeddings(self, tables, mask):
        return self.with_graph("encoder", self.linear("encoder.embed", tables[..., None]), mask)

    def cond_fip_encoder(self, tables, mask):
        hidden = F.leaky_relu(self.linear("encoder.readout.0", self.embeddings(tables, mask)))
        return self.linear("encoder.readout.2", F.leaky_relu(self.linear("encoder.readout.1", hidden)))[..., 0].mT

    def cond_fip(self, tables, mask):
        """Their package has the attention and the MLP of the decoder's layer, but not its modulation."""
        samples, rows = tables.split(TABLES["samples"], 1)
        cells = self.with_graph("condition", self.linear("condition.input", self.embeddings(samples, mask)), mask)
        pooled = self.norm("condition.pool_norm", cells.amax(1, keepdim=True))
        directions, state, condition = (
            self.norm(f"condition.{name}_norm", self.linear(f"condition.{name}", pooled))
            for name in ("directions", "offsets", "modulation")
        )
        cells = rows[..., None] * directions + state
        for index in range(LAYERS):
            layer = self.layer(f"blocks.{index}.", "causal")
            shift, scale, gate, *for_mlp = self.linear(f"blocks.{index}.modulation", F.silu(condition)).chunk(6, -1)
            read = [(1 + scale) * x + shift for x in (layer.norm_q(state), layer.norm_k(cells), layer.norm_v(cells))]
            state = state + gate * layer.self_attn(*read, mask[:, None, None])
            shift, scale, gate = for_mlp
            state = state + gate * layer.feed_forward((1 + scale) * layer.norm(state) + shift)
        return self.linear("readout", self.norm("final_norm", state))[..., 0].mT


CASES = {
    "fip": ({"type": "random_causal_table", "variables": VARIABLES, "rows": 100}, SIZES),
    "order_model": ({"type": "causal_order"} | TABLES, SIZES),
    "cond_fip_encoder": ({"type": "causal_mechanisms"} | TABLES, ENCODER),
    "cond_fip": ({"type": "causal_mechanisms", "queries": 4} | TABLES, SIZES | {"encoder": ENCODER}),
}


def outputs_of(model, theirs, batch):
    return getattr(theirs, model)(batch["features"].double().mT, batch.get("attention_mask"))


@pytest.mark.parametrize("kernels", ["tuned", "reference"])
@pytest.mark.parametrize("model", CASES)
def test_outputs_and_gradients_are_those_of_the_authors_layers(abrupt, tmp_path, model, kernels):
    """Adam first moves every norm and bias off its first value. One step of SGD at a rate of 1 shows the gradients."""
    task, sizes = CASES[model]
    train = {"steps": 6, "batch_size": 3, "eval_size": 4}
    config = TINY | {"task": task, "model": {"type": model} | sizes, "train": train, "kernels": kernels}
    (tmp_path / "config.json").write_text(json.dumps(config))
    run, fork = tmp_path / "run", tmp_path / "fork"
    abrupt("train", tmp_path / "config.json", "--out", run)
    abrupt("fork", run, "--out", fork, '--set=optimizer={"type":"sgd","learning_rate":1}', "--set=train.steps=7")
    abrupt("eval", run, "--logits", "--out", tmp_path / "eval.safetensors")
    abrupt("batch", fork, "--step", 6, "--out", tmp_path / "batch.safetensors")
    before, after = (load_file(fork / f"checkpoints/00000000{step}/weights.safetensors") for step in (6, 7))
    theirs = Theirs(before)

    held_out = load_file(tmp_path / "eval.safetensors")
    torch.testing.assert_close(held_out["logits"], outputs_of(model, theirs, held_out).float())

    batch = load_file(tmp_path / "batch.safetensors")
    outputs, targets = outputs_of(model, theirs, batch), batch["targets"].double()
    if model == "order_model":
        F.binary_cross_entropy_with_logits(outputs[..., 1], targets).backward()
    else:
        F.mse_loss(outputs.squeeze(-1), targets).backward()
    for name, weight in theirs.weights.items():
        unused = model == "cond_fip" and name.startswith("encoder.readout")
        gradient = torch.zeros_like(weight) if unused else weight.grad
        torch.testing.assert_close(before[name] - after[name], gradient.float(), msg=lambda text, n=name: n + text)
