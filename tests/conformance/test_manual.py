"""The manual names every flag of the command and every key of a config."""

import re

import pytest
from abrupt import InputError, load_config
from conftest import ROOT

MANUAL = "\n".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
# A name counts only inside code, since many keys are also ordinary words.
CODE = "\n".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))
DEFAULTS = {"task": {"type": "markov_chain"}, "model": {"type": "gpt2"}, "optimizer": {"type": "adam"}}
# The types that do not go with those defaults, each with a shipped config that it goes with.
SHIPPED = {
    "causal_mechanisms": "cond_fip_encoder",
    "causal_order": "causal_order",
    "causal_table": "fip",
    "random_causal_table": "fip",
    "cond_fip": "cond_fip_encoder",
    "cond_fip_encoder": "cond_fip_encoder",
    "fip": "fip",
    "order_model": "causal_order",
}


def is_named(name):
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", CODE) is not None


def flags(abrupt, *command):
    """Each flag of a command and of its subcommands, with the command that has it."""
    options, _, subcommands = abrupt(*command, "--help").stdout.partition("SUBCOMMANDS:")
    for flag in re.findall(r"--[a-z][\w-]*", options):
        yield " ".join(command), flag
    for name in re.findall(r"^  (\S+)", subcommands, re.MULTILINE):
        yield from flags(abrupt, *command, name)


def built_in_types(section):
    """The types that the error for an unknown one offers. Those with a dot were registered by other tests."""
    with pytest.raises(InputError, match="must be one of") as error:
        load_config(DEFAULTS, {f"{section}.type": "?"})
    return [name for name in str(error.value).partition("must be one of ")[2].split(", ") if "." not in name]


def keys(config, path=()):
    if isinstance(config, dict):
        for key, value in config.items():
            yield (*path, key)
            yield from keys(value, (*path, key))
    elif isinstance(config, list):
        for value in config:
            yield from keys(value, path)


def test_the_manual_names_every_flag(abrupt):
    found = set(flags(abrupt))
    assert {("", "--help"), ("train", "--set"), ("causal fit", "--order")} <= found
    missing = sorted(f"{command} {flag}".strip() for command, flag in found if not is_named(flag))
    assert not missing, f"no page in docs/ names {missing}"


@pytest.mark.parametrize("section", ["task", "model", "optimizer"])
def test_the_manual_names_every_type_and_key(section, tmp_path):
    (tmp_path / "text.txt").write_text("a small text. " * 5000)
    (tmp_path / "table.csv").write_text("a,b\n" + "".join(f"{row},{row * row % 17}\n" for row in range(200)))
    needed = {
        "text": {"task.path": str(tmp_path / "text.txt")},
        "causal_table": {"task.path": str(tmp_path / "table.csv"), "task.order": ["a", "b"]},
        "cond_fip": {"task.queries": 4},
        "bert": {"task.type": "matrix_completion"},
    }
    types = built_in_types(section)
    assert DEFAULTS[section]["type"] in types
    found = {(section, name) for name in types}
    for name in types:
        base = ROOT / "configs" / "cpu" / f"{SHIPPED[name]}.json" if name in SHIPPED else DEFAULTS
        found |= set(keys(load_config(base, {f"{section}.type": name} | needed.get(name, {}))))
    missing = sorted(".".join(path) for path in found if not is_named(path[-1]))
    assert not missing, f"no page in docs/ names {missing}"
