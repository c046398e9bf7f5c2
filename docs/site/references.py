"""Fills in the Python and C++ references. It only reads the source, so the site needs no build of the library."""

import ast
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

from sphinx.application import Sphinx

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "python" / "abrupt"
HEADERS = ROOT / "include" / "abrupt"

Definition = ast.FunctionDef | ast.ClassDef


@functools.cache
def parse(module: str) -> ast.Module:
    return ast.parse((PACKAGE / f"{module}.py").read_text())


def public_names(module: str) -> list[str]:
    body = parse(module).body
    for node in body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return [name for name in ast.literal_eval(node.value) if not name.startswith("_")]
    return [node.name for node in body if isinstance(node, Definition) and not node.name.startswith("_")]


def find(module: str, name: str) -> Definition:
    """The definition of a name in a module, or in the module from which it is imported."""
    for node in reversed(parse(module).body):  # an implementation follows its overloads
        if isinstance(node, Definition) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return find(str(node.module).removeprefix("abrupt."), name)
    raise LookupError(f"{module}.py exports {name}, which is neither a function nor a class")


def directive(kind: str, signature: str, body: str, options: str = "", fence: str = "````") -> str:
    return f"{fence}{{py:{kind}}} {signature}\n{options}\n\n{body}\n{fence}\n"


def parameters(function: ast.FunctionDef) -> str:
    return ast.unparse(function.args).removeprefix("self").removeprefix("cls").removeprefix(", ")


def describe_function(function: ast.FunctionDef, kind: str) -> str:
    decorators = {ast.unparse(decorator).rpartition(".")[2] for decorator in function.decorator_list}
    returns = ast.unparse(function.returns) if function.returns else "None"
    text = ast.get_docstring(function) or ""
    if decorators & {"property", "cached_property"}:
        return directive("property", function.name, text, f":type: {returns}")
    return directive(kind, f"{function.name}({parameters(function)}) -> {returns}", text)


def describe_class(definition: ast.ClassDef) -> str:
    signature = definition.name
    paragraphs = [ast.get_docstring(definition) or ""]
    if bases := [f"`{name}`" for name in map(ast.unparse, definition.bases) if not name.startswith("_")]:
        paragraphs.append(f"Derives from {' and '.join(bases)}.")
    members: dict[str, str] = {}
    for node in definition.body:
        if isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
            default = f"\n:value: {ast.unparse(node.value)}" if node.value else ""
            members[name] = directive("attribute", name, "", f":type: {ast.unparse(node.annotation)}{default}")
        elif isinstance(node, ast.FunctionDef) and node.name == "__init__":
            signature += f"({parameters(node)})"
            paragraphs.append(ast.get_docstring(node) or "")
        elif isinstance(node, ast.FunctionDef) and "overload" not in map(ast.unparse, node.decorator_list):
            members.setdefault(node.name, describe_function(node, "method"))  # a property's setter comes second
    paragraphs += [text for name, text in members.items() if not name.startswith("_") or name == "__call__"]
    return directive("class", signature, "\n\n".join(paragraphs), fence="`````")


def python_reference() -> Iterator[str]:
    submodules = [name for name in public_names("__init__") if (PACKAGE / f"{name}.py").exists()]
    for module in ["__init__", *submodules]:
        title = "abrupt" if module == "__init__" else f"abrupt.{module}"
        yield f"## `{title}`\n\n```{{py:module}} {title}\n```\n\n{ast.get_docstring(parse(module)) or ''}\n"
        for definition in (find(module, name) for name in public_names(module) if name not in submodules):
            if isinstance(definition, ast.ClassDef):
                yield describe_class(definition)
            else:
                yield describe_function(definition, "function")


def cpp_reference() -> Iterator[str]:
    headers = sorted((path.relative_to(HEADERS) for path in HEADERS.rglob("*.hpp")), key=lambda h: (h.parent, h.name))
    for folder, group in itertools.groupby(headers, lambda header: header.parent):
        yield f"## `{Path('abrupt') / folder}/`\n"
        for header in group:
            text = (HEADERS / header).read_text()
            # A header that only includes others is shown whole.
            declarations = text[text.find("\nnamespace ") + 1 :].strip()
            yield f"### `{header}`\n\n````cpp\n{declarations}\n````\n"


def fill_in(app: Sphinx, page: str, source: list[str]) -> None:
    if write := {"docs/python-reference": python_reference, "docs/cpp-reference": cpp_reference}.get(page):
        source[0] += "\n" + "\n".join(write())


def setup(app: Sphinx) -> None:
    app.connect("source-read", fill_in)
