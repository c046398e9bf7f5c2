// Figures of the final model's circuit: its drawing, which follows a slider through training, and its edges' curves.

const MOST_DRAWN_EDGES = 40;
const MOST_EDGE_CURVES = 7; // one for each colour

/** The rows of one edge, each with the faithfulness of its step. */
const faithfulnessRows = (rows) => where(rows, { writer: rows[0].writer, reader: rows[0].reader });

function describeFaithfulness({ faithfulness, random_faithfulness: random }) {
  if (faithfulness == null) {
    return "No faithfulness at this step: the model is hardly better than on a counterfactual input.";
  }
  const percent = (share) => `${Math.round(100 * share)}%`;
  return `Faithfulness: ${percent(faithfulness)}. Random circuits of this size: ${percent(random)}.`;
}

/** The watched curve above the circuit's faithfulness, with a marker at `step`. */
function circuitTimeline({ run, rows, drops }, step, isBeside) {
  const metric = mainMetric([run]);
  const curve = curveOf(run, metric) ?? { steps: [], values: [] };
  const watched = { ...series(metric, curve.steps, curve.values, lineOf(0)), mode: "lines", showlegend: false };
  const marker = { x: [step], y: [valueAt(curve, step)], mode: "markers", marker: { color: INK, size: 9 } };
  const shares = [
    ["circuit", "faithfulness", { color: INK, width: 2 }],
    ["random circuits", "random_faithfulness", { color: GREY, width: 1.5, dash: "dot" }],
  ].map(([name, key, line]) => ({ ...rowSeries(name, faithfulnessRows(rows), "step", key, line), yaxis: "y2" }));
  const cursor = { type: "line", x0: step, x1: step, yref: "paper", y0: 0, y1: 1, line: { color: INK, width: 1 } };
  const layout = {
    height: isBeside ? 420 : 290,
    margin: { l: 56, r: 14, t: 8, b: 44 },
    legend: { orientation: "h", x: 0, y: 0.4, yanchor: "bottom", font: { size: 12 } },
    xaxis: axis("step", { anchor: "y2", showgrid: false, tickformat: ",.9~g", hoverformat: ",d" }),
    yaxis: axis(metric, { domain: [0.53, 1], ...framed([watched], drops) }),
    yaxis2: {
      ...steadyAxis("faithfulness", [1, ...shares.flatMap(({ y }) => y)]),
      domain: [0, 0.4],
      tickformat: ".0%",
    },
    shapes: [...drops.map((drop) => dropBand(run, drop)), cursor],
  };
  return { data: [watched, { ...marker, showlegend: false, hoverinfo: "skip" }, ...shares], layout };
}

/** The drawing of a circuit, beside a plot that shows where in training the slider is. */
class CircuitFigure extends AnalysisFigure {
  constructor(place, rows, { edges, kinds = {}, column: key }) {
    const cut = edges.length > MOST_DRAWN_EDGES ? `The ${MOST_DRAWN_EDGES} strongest of the ${edges.length}` : "The";
    const caption =
      `${cut} edges of the final model's circuit, read upwards. An edge's width is the square root of its effect: the rise in ` +
      `${key.replace("effect", "loss")} when that edge alone is patched. Point at an edge for its numbers.`;
    super(place, rows, { title: "Circuit", caption });
    this.key = key;
    const drawn = edges.slice(0, MOST_DRAWN_EDGES).map(({ writer, reader, appears_at: appearsAt }) => {
      const own = where(rows, { writer, reader });
      const peak = largest(column(own, key).map(Math.abs));
      return { from: parseNode(writer, kinds), to: parseNode(reader, kinds), rows: own, appearsAt, peak };
    });
    this.top = largest(column(drawn, "peak")) || 1;
    this.edges = drawn.map((edge) => ({ ...edge, room: edgeWidth(edge.peak, this.top) }));

    this.drawing = element("div", { class: "drawing" });
    this.faithfulness = note();
    this.tooltip = element("div", { class: "tooltip", role: "tooltip", hidden: "" });
    this.atStep((_, width) => circuitTimeline(this, this.step(), width < this.drawing.clientWidth));
    const beside = element("div", { class: "beside" }, this.plot, this.faithfulness);
    const kind = this.steps.length > 1 ? "circuit with-curve" : "circuit";
    this.card.append(element("div", { class: kind }, beside, this.drawing), this.tooltip);
  }

  rowOf(edge) {
    return where(edge.rows, { step: this.step() })[0] ?? {};
  }

  svg(width) {
    const effects = this.edges.map((edge) => this.rowOf(edge)[this.key] ?? 0);
    return circuitDrawing(this.edges, effects, this.top, width);
  }

  showTooltip(edge, { clientX, clientY }) {
    const { [this.key]: effect, [`${this.key}_se`]: error, method } = this.rowOf(edge);
    const lines = [
      edgeName(edge),
      `${method === "exact" ? "effect" : "estimated effect"} ${number(effect)}${error ? ` ± ${number(error)}` : ""}`,
      ...(this.steps.length > 1 ? [`appears at step ${number(edge.appearsAt)}`] : []),
    ];
    Object.assign(this.tooltip, { textContent: lines.join("\n"), hidden: false });
    const left = Math.min(clientX + 12, document.documentElement.clientWidth - this.tooltip.offsetWidth - 4);
    this.tooltip.style.cssText = `left: ${left}px; top: ${clientY - this.tooltip.offsetHeight - 12}px`;
  }

  redraw() {
    if (this.steps.length > 1) super.redraw();
    else this.width = this.plot.clientWidth;
    this.faithfulness.textContent = describeFaithfulness(this.rowOf(this.edges[0]));
    this.tooltip.hidden = true;
    this.drawing.replaceChildren(this.svg(this.drawing.clientWidth));
    for (const [index, line] of this.drawing.querySelectorAll(".edge").entries()) {
      line.onmousemove = (event) => this.showTooltip(this.edges[index], event);
      line.onmouseleave = () => this.tooltip.toggleAttribute("hidden", true);
    }
  }

  save() {
    const text = new XMLSerializer().serializeToString(this.svg(PAPER_WIDTH));
    this.download(`data:image/svg+xml,${encodeURIComponent(text)}`);
  }
}

/** Draws the circuit that `found`, its findings, describe, if the run has one. */
function showCircuit(run, analyses, found) {
  const rows = where(analyses, { name: "circuit" })[0]?.rows ?? [];
  if (!found?.edges?.length || rows.length === 0) return;
  const splits = levels(rows, "split");
  const split = splits.includes("held_out") ? "held_out" : splits[0];
  const place = { cards: section(), run, suffix: split === "held_out" ? "" : ` (${split})` };
  new CircuitFigure(place, where(rows, { split }), found);
}

function circuitFigures(place, rows) {
  const figure = new AnalysisFigure(place, rows, {
    title: "Effects of the strongest edges",
    caption: "The rise in loss when one edge is patched. An edge whose line rises in the amber band forms in the drop.",
    oneStepCaption: "The rise in loss when one edge is patched.",
  });
  const effect = figure.group("effect");
  figure.throughTraining(() => {
    const strongest = where(rows, { step: figure.steps.at(-1) }).sort((a, b) => b[effect()] - a[effect()]);
    const lines = strongest.slice(0, MOST_EDGE_CURVES).map(({ writer, reader }, index) => ({
      name: edgeName({ from: parseNode(writer, {}), to: parseNode(reader, {}) }),
      rows: where(rows, { writer, reader }),
      line: lineOf(index),
    }));
    return { key: effect(), lines };
  });
}
