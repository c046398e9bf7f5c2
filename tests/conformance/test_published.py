"""Published models give Hugging Face's loss on a real text, and train on.

This downloads 1 GB, so it runs only if ABRUPT_TEST_TEXT names an English text of 30 kB or more. With -s it prints the
table of docs/hugging-face.md.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from conftest import ROOT, TINY
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from test_import import assert_same_folder, sets

TEXT = os.environ.get("ABRUPT_TEST_TEXT")
MODELS = ["distilbert/distilgpt2", "google-bert/bert-base-uncased", "HuggingFaceTB/SmolLM2-135M-Instruct"]
MODELS += ["EleutherAI/pythia-14m"]
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
SMALL = {"task.sequence_length": 64, "task.held_out_fraction": 0.2, "device": TINY["device"]}
SMALL |= {"train.steps": 10, "train.batch_size": 4, "train.eval_size": 16, "train.keep_optimizer": "last"}

pytestmark = pytest.mark.skipif(not TEXT, reason="it downloads models; ABRUPT_TEST_TEXT names a text to measure on")


@torch.no_grad()
def agreed_loss(abrupt, run, folder, mask, scratch):
    ours = abrupt.json("eval", run, "--out", scratch)["loss"]
    batch = load_file(scratch)
    tokens, targets = batch["tokens"], batch["targets"]
    if mask is None:
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        theirs = model(tokens, labels=tokens, shift_labels=targets)
    else:
        model = transformers.AutoModelForMaskedLM.from_pretrained(folder, dtype=torch.float32)
        theirs = model(tokens, labels=targets.masked_fill(tokens != mask, -100))
    assert ours == pytest.approx(theirs.loss.item(), rel=1e-5)
    return ours


@pytest.mark.parametrize("name", MODELS)
def test_a_published_model_has_its_loss_and_trains_on(abrupt, tmp_path, name):
    files = [Path(hf_hub_download(name, file)) for file in FILES]
    source, run, shard = files[0].parent, tmp_path / "run", tmp_path / "text.bin"
    subprocess.run([sys.executable, ROOT / "examples" / "tokenize_text.py", source, TEXT, shard], check=True)
    abrupt("import", source, "--out", run, *sets(SMALL | {"task.path": str(shard)}))
    mask = json.loads((run / "config.json").read_text())["task"]["mask_token"]
    assert mask == transformers.AutoTokenizer.from_pretrained(source).mask_token_id
    before = agreed_loss(abrupt, run, source, mask, tmp_path / "eval")
    abrupt("export", run, "--out", tmp_path / "back")
    assert_same_folder(tmp_path / "back", source)

    abrupt("resume", run)
    abrupt("export", run, "--out", tmp_path / "trained")
    after = agreed_loss(abrupt, run, tmp_path / "trained", mask, tmp_path / "eval")
    assert after < before
    print(f"| `{name}` | {before:.4f} | {after:.4f} |")


@torch.no_grad()
def test_pythia_has_its_logits_in_fp64(tmp_path):
    """In fp32 rounding alone moves them by 0.01, in `transformers` too."""
    import abrupt

    source = [Path(hf_hub_download(MODELS[-1], file)) for file in FILES][0].parent
    run = abrupt.import_hugging_face(source, tmp_path / "run", text=TEXT, overrides=SMALL)
    ours, tokens = run.model_at(), run.held_out().tokens
    for weight in ours.weights.values():
        weight.data = weight.double()
    theirs = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float64)
    torch.testing.assert_close(ours(tokens).cpu(), theirs(tokens).logits, rtol=0, atol=1e-8)
