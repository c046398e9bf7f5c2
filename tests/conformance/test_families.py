"""GPT-NeoX and LLaMA's relatives compute what they do in `transformers`, coming in and going out."""

import json

import pytest
import torch
from test_import import (
    GROUPED,
    MLP,
    assert_same_folder,
    assert_same_logits,
    assert_same_model,
    edit_config,
    edit_tensors,
    load,
    refusal,
    save_random,
    sets,
)

# Of a head's three frequencies, the first stays, the second is blended and the third is slowed.
LLAMA_3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 0.2, "high_freq_factor": 1.0}
LLAMA_3 |= {"original_max_position_embeddings": 12}
SCALED = {"rope_parameters": LLAMA_3 | {"rope_theta": 50.0}}
PARTLY = {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0, "partial_rotary_factor": 0.7}}
WINDOW = {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 0}
NEOX = "GPTNeoXForCausalLM"
FAMILIES = {
    "pythia": (NEOX, MLP | PARTLY),
    "neox in series": (NEOX, MLP | PARTLY | {"use_parallel_residual": False, "attention_bias": False}),
    "llama 3": ("LlamaForCausalLM", MLP | SCALED),
    "llama with wide heads": ("LlamaForCausalLM", GROUPED | {"head_dim": 10, "attention_bias": True}),
    "llama with mlp biases": ("LlamaForCausalLM", MLP | {"mlp_bias": True}),
    "mistral": ("MistralForCausalLM", GROUPED | {"sliding_window": 4}),
    "qwen2": ("Qwen2ForCausalLM", GROUPED | {"tie_word_embeddings": True}),
    "qwen3": ("Qwen3ForCausalLM", GROUPED | WINDOW | {"head_dim": 8}),
    "olmo2": ("Olmo2ForCausalLM", GROUPED | {"eos_token_id": 2}),
}


@pytest.mark.parametrize("key", FAMILIES)
def test_logits_and_gradients_are_the_same_and_the_model_comes_back(abrupt, text, tmp_path, key):
    assert_same_model(abrupt, save_random(tmp_path / "source", *FAMILIES[key]), text, tmp_path)


@pytest.mark.parametrize(
    ("key", "older"),
    [
        ("pythia", {"rotary_emb_base": 30, "rotary_pct": 0.34}),
        ("llama 3", {"rope_theta": 30, "rope_scaling": LLAMA_3}),
        ("mistral", {"sliding_window": None}),
        ("qwen2", {"sliding_window": 3, "use_sliding_window": False, "max_window_layers": 0}),
        ("qwen2", {"sliding_window": 3, "use_sliding_window": True, "max_window_layers": 2}),
    ],
    ids=str,
)
def test_the_keys_of_older_releases_mean_the_same(abrupt, text, tmp_path, key, older):
    source = save_random(tmp_path / "source", *FAMILIES[key])
    config = json.loads((source / "config.json").read_text())
    kept = {name: value for name, value in config.items() if name not in ("rope_parameters", "layer_types")}
    (source / "config.json").write_text(json.dumps(kept | older))
    abrupt("import", source, "--out", tmp_path / "run", *sets(text))
    assert_same_logits(abrupt, tmp_path / "run", load(source), tmp_path)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        (NEOX, {"type": "gpt_neox", "width": 24, "heads": 3}),
        ("LlamaForCausalLM", {"rotary_base": 50, "rotary_scaling": {"factor": 4, "original_positions": 12}}),
        ("LlamaForCausalLM", {"attention_biases": "query_key_value"}),
        ("MistralForCausalLM", {"type": "mistral", "attention_window": 3}),
        ("Qwen2ForCausalLM", {"type": "qwen2", "key_heads": 1, "attention_window": 3}),
        ("Qwen3ForCausalLM", {"type": "qwen3", "heads": 4, "head_width": 6}),
        ("Olmo2ForCausalLM", {"type": "olmo2", "key_heads": 1}),
    ],
    ids=str,
)
def test_a_model_trained_here_is_the_same_there(abrupt, text, tmp_path, name, model):
    changes = {f"model.{key}": value for key, value in ({"type": "llama"} | model).items()}
    run = abrupt.train(tmp_path / "run", {"task": {"type": "text"}, "train.steps": 5} | text | changes)
    abrupt("export", run, "--out", tmp_path / "export")
    theirs = load(tmp_path / "export")
    assert type(theirs).__name__ == name
    assert_same_logits(abrupt, run, theirs, tmp_path)


@pytest.mark.parametrize("kind", ["gpt_neox", "qwen2"])
def test_a_model_of_matrices_is_a_classifier_there(abrupt, tmp_path, kind):
    run = abrupt.train(tmp_path / "run", {"model.type": kind, "model.width": 24, "train.steps": 5})
    abrupt("export", run, "--out", tmp_path / "export")
    assert_same_logits(abrupt, run, load(tmp_path / "export"), tmp_path)


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("gpt2", "parallel_branches", True),
        ("bert", "head_width", 4),
        ("llama", "attention_window", 3),
        ("llama", "rotary_fraction", 0.34),
        ("llama", "query_key_norm", "each_head"),
        ("mistral", "attention_biases", "all"),
        ("qwen2", "attention_biases", "all"),
        ("qwen3", "biases", True),
        ("olmo2", "norm_place", "pre"),
    ],
)
def test_what_a_family_cannot_express_is_not_exported(abrupt, tmp_path, kind, key, value):
    run = abrupt.train(tmp_path / "run", {"model.type": kind, f"model.{key}": value, "train.steps": 0})
    assert f"model.{key} is" in abrupt("export", run, "--out", tmp_path / "export", status=2).stderr


@pytest.mark.parametrize(
    ("key", "changes", "named"),
    [
        ("pythia", {"rope_theta": 7}, "rope_theta"),
        ("pythia", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "rotary_fraction"),
        ("llama 3", {"rope_parameters": {"rope_type": "llama3"}}, "rope_parameters.factor"),
        ("llama 3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("qwen2", {"rope_scaling": {"type": "yarn", "factor": 4.0}}, "rope_scaling.type"),
        ("qwen2", WINDOW | {"max_window_layers": 1, "layer_types": None}, "max_window_layers"),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("qwen3", {"layer_types": ["linear_attention", "linear_attention"]}, "layer_types"),
        ("olmo2", {"rope_parameters": {"full_attention": {"rope_theta": 7}}}, "rope_parameters.full_attention"),
    ],
    ids=str,
)
def test_a_setting_that_would_change_the_output_is_refused_by_name(abrupt, tmp_path, key, changes, named):
    edit_config(source := save_random(tmp_path / "source", *FAMILIES[key]), changes)
    message = refusal(abrupt, source)
    assert f"{named} is" in message and "config.json" in message


def test_a_tensor_of_an_unusual_type_comes_back_unless_the_model_needs_it(abrupt, tmp_path):
    source = save_random(tmp_path / "source", *FAMILIES["qwen2"])
    kinds = [torch.uint16, torch.uint32, torch.uint64, torch.float8_e4m3fn, torch.float8_e5m2]
    edit_tensors(source, lambda tensors: tensors | {str(kind): torch.arange(15).view(3, 5).to(kind) for kind in kinds})
    assert "kept for the export: torch.float8_e4m3fn" in abrupt("import", source, "--out", tmp_path / "first").stderr
    abrupt("export", tmp_path / "first", "--out", tmp_path / "back")
    assert_same_folder(tmp_path / "back", source)

    name = "model.norm.weight"
    edit_tensors(source, lambda tensors: tensors | {name: tensors[name].to(torch.float8_e4m3fn)})
    assert f"{name} as F8_E4M3" in refusal(abrupt, source)


def test_a_pickle_is_left_to_the_python_package(abrupt, tmp_path):
    source = save_random(tmp_path / "source", *FAMILIES["pythia"])
    torch.save(load(source).state_dict(), source / "pytorch_model.bin")
    (source / "model.safetensors").unlink()
    assert "abrupt.import_hugging_face" in refusal(abrupt, source)
