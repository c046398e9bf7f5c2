"""Declares the figures that the report draws with its own scripts, and those of a table that declares none."""

import re
from collections.abc import Callable, Iterator, Sequence

from abrupt._figure_declared import Declared, is_numeric, levels, select, value_name
from abrupt._values import Row

Figures = Iterator[tuple[Declared, Sequence[Row]]]  # each figure with the rows to draw it from

STRONGEST_EDGES = 12
METHODS = {"model": "model", "exact": "least nuclear norm", "penalized": "penalised", "copying": "copying"}


def _part_name(name: str) -> str:
    """Such as "head 1.3 q" for blocks.1.attn.3.q."""
    name = re.sub(r"^blocks\.(\d+)\.attn\.(\d+)", r"head \1.\2", name)
    return re.sub(r"\.([qkv])$", r" \1", re.sub(r"^blocks\.(\d+)\.mlp$", r"MLP \1", name))


def _state_name(index: int) -> str:
    return f"after layer {index - 1}" if index else "embedding"


def with_readable_names(analysis: str, rows: list[Row]) -> list[Row]:
    if analysis in ("probes", "logit_lens", "transport"):
        # A row of a hidden state has a `hook`, and its `layer` numbers the states from the embedding on.
        return [row | {"layer": _state_name(row["layer"])} if "hook" in row else row for row in rows]
    if analysis in ("circuit", "composition", "direct_attribution"):
        return [row | {key: _part_name(row[key]) for key in ("writer", "reader") if key in row} for row in rows]
    return rows


def _attention(rows: Sequence[Row]) -> Figures:
    rows = select(rows, {"mask": "random"})
    last = select(rows, {"step": rows[-1]["step"]})
    scores = [key for key in last[0] if f"{key}_chance" in last[0] and is_numeric(last, key)]
    scores.sort(key=lambda key: -max((row[key] or 0) - (row[f"{key}_chance"] or 0) for row in last))
    heads = [row | {"name": value_name("head", row)} for row in rows]
    first_head = select(rows, {"layer": rows[0]["layer"], "head": rows[0]["head"]})
    for score in scores:
        chance = [{"step": row["step"], "name": "chance", score: row.get(f"{score}_chance")} for row in first_head]
        yield Declared(f"Attention score: {score}", [score], series="name"), [*heads, *chance]


def _ablation(rows: Sequence[Row]) -> Figures:
    heads = select(rows, {"scope": "head"})
    yield Declared("Damage by head", ["layer"], "heat_map", "head", color="damage"), heads
    named_heads = [row | {"name": value_name("head", row)} for row in heads]
    yield Declared("Damage through training", ["damage"], series="name"), named_heads
    names = {"none": "intact", "all": "all heads"}
    for scope in ("layer", "kind"):
        if select(rows, {"scope": scope}):
            own = select(rows, {"scope": [scope, *names]})
            named = [row | {"name": names.get(row["scope"]) or value_name(scope, row)} for row in own]
            yield Declared(f"Loss under ablation, by {scope}", ["loss"], series="name"), named


def _patching(rows: Sequence[Row]) -> Figures:
    patched = select(rows, {"scope": "layer"})
    by = "layer" if len(levels(patched, "layer")) >= len(levels(patched, "hook")) else "hook"
    names = {"none": "no patch", "all": "all layers"}
    named = [row | {"name": names.get(row["scope"]) or value_name(by, row)} for row in rows]
    yield Declared("Patching", ["slope" if "slope" in rows[0] else "logit_difference"], series="name"), named


def _embeddings(rows: Sequence[Row]) -> Figures:
    for measure, noun in (("tokens", "token"), ("positions", "position")):
        if own := select(rows, {"measure": measure}):
            label = next((key for key in ("value", "column", "token") if key in own[0]), noun)
            points = [
                {"step": row["step"], "PC 1": x, "PC 2": y, label: row[label][index] if label in row else index}
                for row in own
                for index, (x, y) in enumerate(zip(row["pc1"], row["pc2"], strict=True))
            ]
            series, color = (label, "") if label == "column" else ("", label)
            title = f"{noun.capitalize()} embeddings"
            yield Declared(title, ["PC 2"], "scatter", "PC 1", series=series, color=color), points
    names = {"sign_r2": "token sign", "size_r2": "token size", "row_share": "row", "column_share": "column"}
    share = "share of variance explained"
    shares = [{"step": row["step"], "name": names[key], share: row[key]} for row in rows for key in names if key in row]
    yield Declared("Structure of the embeddings", [share], series="name"), shares


def _geometry(rows: Sequence[Row]) -> Figures:
    def name(row: Row) -> str:
        if row["component"] == "residual":
            return "embedding" if row["layer"] is None else f"after layer {row['layer']}"
        return str(row["component"]) + ("" if row.get("layer") is None else f", layer {row['layer']}")

    yield Declared("Geometry", ["value"], series="name", menu="measure"), [row | {"name": name(row)} for row in rows]


def _named_methods(rows: Sequence[Row], *methods: str) -> list[Row]:
    return [row | {"method": METHODS[row["method"]]} for row in select(rows, {"method": list(methods)})]


def _baseline(rows: Sequence[Row]) -> Figures:
    compared = _named_methods(rows, "model", "exact", "copying")
    yield Declared("Model against baseline", ["loss"], x="mask_probability", series="method"), compared
    if penalized := _named_methods(rows, "penalized"):
        alike = select(_named_methods(rows, "model", "exact"), {"mask_probability": penalized[0]["mask_probability"]})
        flat = [row | {"penalty": penalty} for row in alike for penalty in levels(penalized, "penalty")]
        by_penalty = Declared("Penalised baseline", ["loss"], x="penalty", series="method", log_x=True)
        yield by_penalty, [*flat, *penalized]


def _generalization(rows: Sequence[Row]) -> Figures:
    compared = _named_methods(rows, "model", "exact", "copying")
    yield Declared("On other matrices", ["loss"], "bars", "setting", series="method"), compared


def _circuit(rows: Sequence[Row]) -> Figures:
    edges = [row | {"edge": f"{row['writer']} → {row['reader']}"} for row in rows]
    ranked = sorted(select(edges, {"step": rows[-1]["step"]}), key=lambda row: -abs(row["effect"] or 0))
    strongest = [row for last in ranked[:STRONGEST_EDGES] for row in select(edges, {"edge": last["edge"]})]
    yield Declared("Effects of the strongest edges", ["effect"], series="edge"), strongest
    columns = [key for key in ("faithfulness", "random_faithfulness") if is_numeric(rows, key)]
    one_a_step = {row["step"]: {key: row.get(key) for key in ("step", *columns)} for row in rows}
    yield Declared("Faithfulness of the circuit", columns), list(one_a_step.values())


def each_number_by_step(rows: Sequence[Row]) -> Figures:
    """A figure for each column of numbers, with a line for each combination of the label columns.

    Names and truth values are labels. So are whole numbers, as far as they are needed to tell the rows apart.
    """
    columns = [key for key in dict.fromkeys(key for row in rows for key in row) if key not in ("step", "split")]

    def holding(*types: type) -> list[str]:
        return [key for key in columns if {type(row.get(key)) for row in rows} - {type(None)} in ({t} for t in types)]

    def count_places(keys: list[str]) -> int:
        return len({tuple(map(row.get, ("step", *keys))) for row in rows})

    labels = [key for key in holding(str, bool, int) if key in ("layer", "head") or not is_numeric(rows, key)]
    for key in (*holding(int), *holding(float)[:1]):  # a first column of fractions may be a setting, such as a scale
        if count_places([*labels, key]) > count_places(labels):
            labels.append(key)

    def name(row: Row) -> str:
        has_head = "head" in labels and "." in value_name("head", row) and is_numeric([row], "head")
        return ", ".join(value_name(key, row) for key in labels if not (key == "layer" and has_head))

    series = " and ".join(labels)
    named = [row | {series: name(row)} for row in rows] if labels else rows
    for key in columns:
        if key not in labels and is_numeric(rows, key) and not (key.endswith("_se") and key[:-3] in columns):
            yield Declared(key, [key], series=series), [row for row in named if key in row]


BUILT_IN: dict[str, Callable[[Sequence[Row]], Figures]] = {
    "ablation": _ablation,
    "attention": _attention,
    "baseline": _baseline,
    "circuit": _circuit,
    "embeddings": _embeddings,
    "generalization": _generalization,
    "geometry": _geometry,
    "patching": _patching,
}
