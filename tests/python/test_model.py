"""The model that `model_at` gives: its hook points, padding, second derivatives and text."""

import abrupt
import pytest
import torch
import transformers
from tiny import TINY, weights_file
from tokenizers import Tokenizer, models, pre_tokenizers


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """A small GPT-2 of transformers, and the run that is made of it."""
    folder = tmp_path_factory.mktemp("gpt2")
    torch.manual_seed(0)
    sizes = {"vocab_size": 5, "n_positions": 6, "n_embd": 4, "n_layer": 1, "n_head": 2, "n_inner": 5}
    config = transformers.GPT2Config(**sizes, initializer_range=0.5, bos_token_id=0, eos_token_id=0)
    theirs = transformers.GPT2LMHeadModel(config).eval()
    theirs.set_attn_implementation("eager")
    theirs.save_pretrained(folder / "model")
    with pytest.warns(abrupt.AbruptWarning, match="dropout is off"):
        return theirs, abrupt.import_hugging_face(folder / "model", folder / "run", overrides={"device": "cpu"})


TOKENS = torch.tensor([[0, 0, 3, 1, 4, 2], [2, 4, 1, 0, 0, 0], [0, 1, 0, 0, 3, 2], [1, 2, 3, 4, 1, 2]])


def test_a_test_of_names_reaches_the_norms(imported):
    theirs, run = imported
    logits = run.model_at().run_with_hooks(
        TOKENS, [(lambda name: name == "ln_final.hook_normalized", lambda x, _: 0 * x)]
    )
    torch.testing.assert_close(logits, theirs.lm_head(theirs.transformer.ln_f.bias).expand_as(logits))
    _, cache = run.model_at().run_with_cache(TOKENS, lambda name: name.endswith("hook_scale"))
    assert list(cache) == ["blocks.0.ln1.hook_scale", "blocks.0.ln2.hook_scale", "ln_final.hook_scale"]


@pytest.mark.parametrize("points", [lambda name: "hook_nothing" in name, []], ids=["a test", "a list"])
def test_choosing_no_hook_point_is_an_error(imported, points):
    model = imported[1].model_at()
    with pytest.raises(abrupt.InputError, match="no hook point is chosen"):
        model.run_with_hooks(TOKENS, [(points, lambda x, _: 0 * x)])
    with pytest.raises(abrupt.InputError, match="no hook point is chosen"):
        model.run_with_cache(TOKENS, points)


@pytest.mark.parametrize("hooked", [False, True])
def test_positions_count_the_tokens_that_are_there(imported, hooked):
    theirs, run = imported
    model, mask = run.model_at(), TOKENS > 0
    batch = abrupt.Batch(tokens=TOKENS, targets=TOKENS, attention_mask=mask)
    logits = model.run_with_cache(batch)[0] if hooked else model(batch)
    expected = theirs(TOKENS, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits
    torch.testing.assert_close(logits[mask], expected[mask], atol=1e-5, rtol=0)
    torch.testing.assert_close(logits[:1, 2:], model(TOKENS[:1, 2:]), atol=1e-5, rtol=0)


def test_a_mask_for_each_query_moves_no_position(imported):
    theirs, run = imported
    mask = TOKENS > 0
    logits = run.model_at()(abrupt.Batch(tokens=TOKENS, targets=TOKENS, attention_mask=mask[:, None].repeat(1, 6, 1)))
    expected = theirs(TOKENS, attention_mask=mask, position_ids=torch.arange(6)[None]).logits
    torch.testing.assert_close(logits[mask], expected[mask], atol=1e-5, rtol=0)


@abrupt.register_task("test.padded")
class Padded(abrupt.Task):
    def __init__(self, left=False, by_query=False):
        self.left, self.by_query = left, by_query

    def info(self):
        return abrupt.TaskInfo(positions=6, vocabulary=5, outputs=5)

    def batch(self, split, indices, generator):
        tokens = torch.randint(5, (len(indices), 6), generator=generator)
        lengths = torch.randint(1, 7, (len(indices), 1), generator=generator)
        places = (torch.arange(6) + lengths * self.left) % 6
        tokens, real = tokens.gather(1, places.expand_as(tokens)), places < lengths
        mask = real[:, None].repeat(1, 6, 1) if self.by_query else real
        return abrupt.Batch(tokens=tokens, targets=(tokens + places) % 5, weights=real.float(), attention_mask=mask)


@pytest.mark.parametrize("kernels", ["tuned", "reference"])
def test_padding_on_either_side_trains_alike_and_on_the_right_changes_no_bit(tmp_path, kernels):
    def trained(name, **task):
        config = TINY | {"task": {"type": "test.padded", **task}, "optimizer": {"type": "sgd", "learning_rate": 0.1}}
        return abrupt.train(config, tmp_path / name, overrides={"kernels": kernels})

    right = trained("right")
    assert weights_file(right) == weights_file(trained("by_query", by_query=True))
    torch.testing.assert_close(trained("left", left=True).weights_at(), right.weights_at(), atol=1e-4, rtol=0)


def test_curvature_of_a_checkpoint_is_that_of_the_same_model_in_transformers(imported):
    theirs, run = imported
    model = run.model_at()

    def loss(logits):
        return torch.nn.functional.cross_entropy(logits.mT, TOKENS.flip(1))

    found = abrupt.curvature(lambda: loss(model(TOKENS)), model.weights.values())
    expected = abrupt.curvature(lambda: loss(theirs(TOKENS).logits), theirs.parameters())
    for key in ("top", "bottom", "trace"):
        assert found[key] == pytest.approx(expected[key], rel=1e-3)
    assert not any(weight.requires_grad for weight in model.weights.values())

    steering = torch.zeros(4, requires_grad=True)
    hooks = [("hook_embed", lambda embedded, _: embedded + steering)]
    hessian = torch.autograd.functional.hessian(
        lambda shift: loss(theirs(inputs_embeds=theirs.transformer.wte(TOKENS) + shift).logits), steering
    )
    found = abrupt.curvature(lambda: loss(model.run_with_hooks(TOKENS, hooks)), steering)
    assert found["trace"] == pytest.approx(hessian.trace().item(), rel=1e-3)


def test_measures_of_first_derivatives_keep_the_tuned_kernels(imported):
    theirs, run = imported
    model, outputs = run.model_at(), []

    def noise_scale(forward, parameters):
        def loss(batch):
            tokens = TOKENS[batch % len(TOKENS)][None]
            return torch.nn.functional.cross_entropy(forward(tokens).mT, tokens.flip(1))

        return abrupt.gradient_noise(loss, parameters, batches=8)["noise_scale"]

    def recorded(tokens):
        outputs.append(model(tokens))
        return outputs[-1]

    found = noise_scale(recorded, model.weights.values())
    assert found == pytest.approx(noise_scale(lambda tokens: theirs(tokens).logits, theirs.parameters()), rel=1e-3)
    assert torch.equal(outputs[0], model(TOKENS[:1]))  # the reference kernels round otherwise


def test_weights_that_require_gradients_have_second_derivatives(imported):
    theirs, run = imported
    model = run.model_at()

    def second_derivative(logits, weight):
        (slope,) = torch.autograd.grad(logits.square().mean(), weight, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), weight)

    weight = model.weights["pos_embed.weight"].requires_grad_()
    expected = second_derivative(theirs(TOKENS).logits, theirs.transformer.wpe.weight)
    torch.testing.assert_close(second_derivative(model(TOKENS), weight), expected, atol=1e-4, rtol=1e-3)


def test_to_tokens_takes_texts_of_one_length(imported):
    model = imported[1].model_at()
    model.tokenizer = Tokenizer(models.WordLevel({"a": 0, "loss": 1, "drops": 2}))
    model.tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    assert model.to_tokens(["a loss", "loss drops"]).tolist() == [[0, 1], [1, 2]]
    with pytest.raises(abrupt.InputError, match="from 1 to 2 tokens.*pads and masks"):
        model.to_tokens(["a", "a loss"])
    with pytest.raises(abrupt.InputError, match="a text or a list of texts"):
        model.to_tokens(3)


@pytest.mark.parametrize("names", [len, ["probes", len]])
def test_analyze_takes_names_and_says_so_to_a_function(imported, names):
    with pytest.raises(abrupt.InputError, match="takes the names of analyses"):
        abrupt.analyze(imported[1], names)
