"""The manual names every flag of the command and every key of a config, and its examples use none that is gone."""

import ast
import re
import shlex

import abrupt as package
import pytest
from abrupt import InputError, load_config
from conftest import ROOT, code_blocks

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


def all_code_blocks(*languages):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*/README.md"))]:
        for _, code in code_blocks(page, *languages):
            yield page.name, code


def test_the_manuals_commands_have_their_flags_and_configs(abrupt):
    known = set(flags(abrupt))
    lines = [
        (page, line)
        for page, code in all_code_blocks("sh", "console")
        for line in re.findall(r"^(?:\$ )?abrupt (.*)", code.replace("\\\n", " "), re.MULTILINE)
    ]
    assert len(lines) > 50
    for page, line in lines:
        words = shlex.split(line, comments=True)
        if words[0] == "--plugin":  # which only the Python package's command has
            words = words[2:]
        command = " ".join(words[: 2 if words[0] == "causal" else 1])
        assert (command, "--help") in known, (page, line)
        used = {word.partition("=")[0] for word in words if word.startswith("--")} - {"--plugin"}
        assert all((command, flag) in known or ("", flag) in known for flag in used), (page, line)
        assert all((ROOT / word).exists() for word in words if word.startswith("configs/")), (page, line)


def test_the_manuals_python_parses_and_names_what_the_package_has():
    names = {
        (page, node.attr)
        for page, code in all_code_blocks("python")
        for node in ast.walk(ast.parse(code, page))
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "abrupt"
    }
    assert ("README.md", "train") in names
    assert not [(page, name) for page, name in names if not hasattr(package, name)]


def test_the_version_is_the_changelogs_newest(abrupt):
    newest = re.search(r"^## (\d+\.\d+\.\d+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert newest == package.__version__
    assert newest in abrupt("--version").stdout.split()
