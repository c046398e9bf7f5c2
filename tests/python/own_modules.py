"""Modules written as researchers write them, with no thought of this library, and the lines that register them."""

import math
import os
import signal

import abrupt
import torch
import torch.nn.functional as F
from torch import nn


class SelfAttention(nn.Module):
    def __init__(self, width, heads, dropout):
        super().__init__()
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.heads, self.dropout = heads, dropout

    def forward(self, x):
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.c_attn(x).chunk(3, 2))
        y = F.scaled_dot_product_attention(q, k, v, dropout_p=self.dropout * self.training, is_causal=True)
        return self.c_proj(y.transpose(1, 2).contiguous().view_as(x))


class Block(nn.Module):
    def __init__(self, width, attention, dropout=0.0):
        super().__init__()
        self.ln_1, self.attn, self.ln_2 = nn.LayerNorm(width), attention, nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, width), nn.Dropout(dropout)
        )

    def forward(self, x):
        x = x + self.attn(self.ln_1(x))
        return x + self.mlp(self.ln_2(x))


class GPT(nn.Module):
    def __init__(self, vocabulary, positions, width, make_block):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(positions, width)
        self.h = nn.ModuleList(make_block() for _ in range(2))
        self.ln_f, self.lm_head = nn.LayerNorm(width), nn.Linear(width, vocabulary, bias=False)
        self.lm_head.weight = self.wte.weight
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, idx, targets=None):
        x = self.wte(idx) + self.wpe(torch.arange(idx.size(1), device=idx.device))
        for block in self.h:
            x = block(x)
        logits = self.lm_head(self.ln_f(x))
        return logits, None if targets is None else F.cross_entropy(logits.mT, targets)


@abrupt.register_model("test.gpt")
def gpt(task, width=16, heads=2, dropout=0.1):
    return GPT(
        task.vocabulary, task.positions, width, lambda: Block(width, SelfAttention(width, heads, dropout), dropout)
    )


@abrupt.register_model("test.encoder")
class Encoder(nn.Module):
    def __init__(self, task, masked=True):
        super().__init__()
        self.embed, self.positions = nn.Embedding(task.vocabulary, 16), nn.Parameter(torch.randn(task.positions, 1, 16))
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32), 2, enable_nested_tensor=False)
        self.head, self.masked = nn.Linear(16, task.outputs), masked

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.size(1)) if self.masked else None
        states = self.encoder(self.embed(tokens.t()) + self.positions[: tokens.size(1)], mask)
        return self.head(states).transpose(0, 1)


@abrupt.register_model("test.opt")
def opt(task):
    from transformers import OPTConfig, OPTForCausalLM

    sizes = {"hidden_size": 16, "word_embed_proj_dim": 16, "ffn_dim": 32, "num_attention_heads": 2}
    return OPTForCausalLM(OPTConfig(vocab_size=task.vocabulary, num_hidden_layers=2, **sizes))


class Head(nn.Module):
    def __init__(self, width, size):
        super().__init__()
        self.key, self.query, self.value = (nn.Linear(width, size, bias=False) for _ in range(3))
        self.register_buffer("tril", torch.ones(64, 64).tril())

    def forward(self, x):
        scores = self.query(x) @ self.key(x).mT / math.sqrt(x.size(2))
        return scores.masked_fill(self.tril[: x.size(1), : x.size(1)] == 0, -math.inf).softmax(-1) @ self.value(x)


class SeparateHeads(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.heads, self.proj = nn.ModuleList(Head(width, width // 4) for _ in range(4)), nn.Linear(width, width)

    def forward(self, x):
        return self.proj(torch.cat([head(x) for head in self.heads], 2))


@abrupt.register_model("test.separate_heads")
def separate_heads(task):
    return GPT(task.vocabulary, task.positions, 16, lambda: Block(16, SeparateHeads(16)))


class RunningMean(nn.Module):
    """Mixes positions with no softmax, so that its heads must be declared."""

    def __init__(self, width):
        super().__init__()
        self.value, self.out = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x):
        return self.out(self.value(x).cumsum(1) / torch.arange(1, x.size(1) + 1)[:, None])


def running_mean(task):
    return GPT(task.vocabulary, task.positions, 16, lambda: Block(16, RunningMean(16)))


abrupt.register_model("test.undeclared")(running_mean)
abrupt.register_model("test.declared", output_projections="h.*.attn.out", heads=4)(running_mean)


@abrupt.register_model("test.batch_norm")
class WithBatchNorm(nn.Module):
    def __init__(self, task):
        super().__init__()
        self.embed, self.hidden = nn.Embedding(task.vocabulary, 8), nn.Linear(8, 8)
        self.norm, self.head = nn.BatchNorm1d(8), nn.Linear(8, task.outputs)
        self.temperature = nn.Parameter(torch.tensor(1.0))
        self.register_buffer("noise", torch.randn(8))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, tokens):
        self.calls = self.calls + 1
        return self.head(self.norm(self.hidden(self.embed(tokens) + self.noise).mT).mT.relu()) / self.temperature


@abrupt.register_callback("test.kill")
def kill(model, batch):
    """Kills the process at its third row of metrics, if KILL is set."""
    kill.rows = getattr(kill, "rows", 0) + 1
    if os.environ.get("KILL") and kill.rows == 3:
        os.kill(os.getpid(), signal.SIGKILL)
