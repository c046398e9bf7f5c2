// Figures of what the model does without a head, or with a state from another input: ablation and patching.

/** An axis of a grid of cells, with one tick for each. */
function gridAxis(title, count, range, more = {}) {
  const bare = { showgrid: false, showline: false, ticks: "", automargin: false };
  return axis(title, { tickvals: Array.from({ length: count }, (_, index) => index), range, ...bare, ...more });
}

function ablationMap(place, rows) {
  const damages = columnsOf(rows).filter((key) => key.startsWith("damage") && !key.endsWith("_se"));
  if (isOnlyNoise(rows, damages, ROUNDING)) {
    omitFigure(place, "Damage by head", "Ablating one head never changes the loss by more than its error.");
    return;
  }
  const [layers, heads] = ["layer", "head"].map((key) => levels(rows, key).length);
  const figure = new AnalysisFigure(place, rows, {
    title: "Damage by head",
    caption: "Each cell is the rise in loss when that head's attention is made uniform: the model needs the red ones.",
    half: heads <= 4,
  });
  const damage = figure.group("damage");
  figure.atStep((atStep, width) => {
    const top = largest(figure.steadyValues(damage()).map(Math.abs)) || 1;
    const cellWidth = (width - 130) / heads;
    const decimals = Math.min(Math.max(1 - Math.floor(Math.log10(top)), 1), 8);
    const value = (row) => fixed(row[damage()], decimals);
    const kind = (row) => (row.kind === "other" || cellWidth < 76 ? "" : `<br>${label(words(row.kind))}`);
    const cells = {
      type: "heatmap",
      ...{ x: column(atStep, "head"), y: column(atStep, "layer"), z: column(atStep, damage()), xgap: 2, ygap: 2 },
      ...{ zmin: -top, zmax: top, colorscale: DIVERGING, colorbar: colourBar(damage()) },
      text: atStep.map((row) => value(row) + kind(row)),
      customdata: column(atStep, `${damage()}_se`),
      texttemplate: cellWidth > 40 ? "%{text}" : "",
      textfont: { size: cellWidth < 100 ? 11 : 12 },
      hovertemplate: "layer %{y}, head %{x}: %{z:.3~g} ± %{customdata:.2~g}<extra></extra>",
    };
    const layout = {
      height: 50 + layers * Math.max(44, Math.min(290 / layers, 120)),
      margin: { l: 44, t: 44, b: 6, r: 14 },
      xaxis: gridAxis("head", heads, [-0.5, heads - 0.5], { side: "top" }),
      yaxis: gridAxis("layer", layers, [layers - 0.5, -0.5]),
    };
    return { data: [cells], layout };
  });
}

function ablationFigures(place, rows) {
  ablationMap(place, where(rows, { scope: "head" }));
  const figure = new AnalysisFigure(place, rows, {
    title: "Loss under ablation",
    caption: "A line that parts from the intact model's marks attention that the model has come to rely on.",
    oneStepCaption: "A bar that is longer than the intact model's marks attention that the model relies on.",
    half: largest(column(rows, "head")) < 4,
  });
  const loss = figure.group("loss");
  const scope = figure.choice("by", ["layer", "kind"]);
  figure.throughTraining(() => {
    const scoped = where(rows, { scope: scope() });
    const lines = [
      ...(scope() === "layer" ? linesByLayer(scoped) : linesBy(scoped, "kind")),
      { name: "all heads", rows: where(rows, { scope: "all" }), line: { ...REFERENCE, dash: "dot" } },
      { name: "intact", rows: where(rows, { scope: "none" }), line: REFERENCE },
    ];
    return { key: loss(), lines };
  });
}

/** What patching measures under each kind of loss, and the levels that tell what the output follows. */
const PATCHING = {
  slope: {
    reading: "a slope near 1 means that the patch carries the answer",
    marks: [
      [1, "follows the patch"],
      [-1, "follows the input"],
    ],
  },
  logit_difference: {
    reading: "above 0 it prefers the donor's answer to the input's own, so the patch carries the answer",
    marks: [[0, "no preference"]],
  },
};

/** A line for each patched hook, which goes by its layer if each has one of its own. */
function linesByPatch(rows) {
  const hooks = levels(rows, "hook");
  const layers = levels(rows, "layer").filter((layer) => layer != null);
  if (layers.length >= hooks.length) return linesByLayer(rows);
  return hooks.map((hook, index) => ({ name: hook, rows: where(rows, { hook }), line: lineOf(index) }));
}

function patchingFigures(place, rows) {
  const measure = "slope" in rows[0] ? "slope" : "logit_difference";
  const { reading, marks } = PATCHING[measure];
  const isAttention = levels(rows, "hook").every((hook) => !hook || hook.endsWith("attn.hook_z"));
  const patched = isAttention ? "attention's output" : "a hidden state";
  const figure = new AnalysisFigure(place, rows, {
    title: `Patching ${patched}`,
    caption: `The model sees one input but gets ${patched} from another, the donor: ${reading}.`,
  });
  const key = figure.group(measure);
  figure.throughTraining(() => ({
    key: key(),
    lines: [
      ...linesByPatch(where(rows, { scope: "layer" })),
      { name: "all layers", rows: where(rows, { scope: "all" }), line: { ...REFERENCE, dash: "dot" } },
      { name: "no patch", rows: where(rows, { scope: "none" }), line: REFERENCE },
    ],
    shapes: marks.map(([level, name], index) => ({ ...levelLine(level, LEVEL_DASHES[index]), name, showlegend: true })),
    yaxis: steadyAxis(key(), [...marks.map(([level]) => level), ...column(rows, key())]),
  }));
}
