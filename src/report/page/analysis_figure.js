// What the analyses share: selecting rows of a tidy table, and drawing them at a step or through training.

const where = (rows, wanted) =>
  rows.filter((row) => Object.entries(wanted).every(([key, value]) => row[key] === value));
const column = (rows, key) => rows.map((row) => row[key] ?? null);
const levels = (rows, key) => distinct(column(rows, key));
const words = (name) => String(name).replaceAll("_", " ");

const SYMBOLS = ["circle", "square", "triangle-up", "triangle-down", "x", "star", "cross"];
const VIRIDIS = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#8ccf3f"];
const BLUES = [
  [0, "#ffffff"],
  [0.25, "#c6dbef"],
  [0.5, "#6baed6"],
  [0.75, "#2171b5"],
  [1, "#08306b"],
];
const DIVERGING = [
  [0, "#2166ac"],
  [0.25, "#92c5de"],
  [0.5, "#f7f7f7"],
  [0.75, "#f4a582"],
  [1, "#b2182b"],
];
const REFERENCE = { color: "#000000", width: 2 };

/** Layers are ordered, so their colours are too: from dark to light. */
function layerLine(layer, layers) {
  const place = (layer / Math.max(layers - 1, 1)) * (VIRIDIS.length - 2) + 1;
  const [below, above] = [Math.floor(place), Math.ceil(place)].map((index) => VIRIDIS[index].match(/\w\w/g));
  const mix = (hex, index) => parseInt(hex, 16) + (place % 1) * (parseInt(above[index], 16) - parseInt(hex, 16));
  return { color: `rgb(${below.map(mix).map(Math.round)})`, width: 2 };
}

const colourBar = (title, more = {}) => ({
  title: { text: label(title), side: "right", font: { size: 13 } },
  thickness: 10,
  outlinewidth: 0,
  exponentformat: "power",
  ...more,
});

function errorBars(rows, key, color) {
  return { array: column(rows, `${key}_se`), color, thickness: 1, width: 0, visible: rows.length <= 30 };
}

/** Column `y` of the rows over their column `x`, with its standard errors. */
function rowSeries(name, rows, x, y, line) {
  return { ...series(name, column(rows, x), column(rows, y), line), error_y: errorBars(rows, y, line.color) };
}

function rowBars(name, rows, labels, key, color) {
  const bars = { type: "bar", orientation: "h", marker: { color }, error_x: errorBars(rows, key, INK) };
  return { name: label(name), y: labels.map(label), x: column(rows, key), ...bars };
}

const barAxis = () =>
  axis("", { type: "category", autorange: "reversed", showgrid: false, ticks: "", ticksuffix: " " });

/** An axis that holds 0 and the `values` of many steps, so that it stays still while the slider moves. */
function steadyAxis(title, values) {
  const [low, high] = [-largest(values.map((value) => -value)), largest(values)];
  const padding = (high - low) / 12 || 1;
  return axis(title, { range: [low === 0 ? 0 : low - padding, high + padding] });
}

/** A figure of `rows`, part of the table of one of a run's analyses. */
class AnalysisFigure extends Figure {
  constructor({ cards, run, suffix }, rows, { title, ...options }) {
    super(cards, { title: title + suffix, ...options });
    this.run = run;
    this.rows = rows;
    this.steps = levels(rows, "step");
    [this.drop] = dropsOf(run, mainMetric([run]));
  }

  /** Adds a choice of the positions over which `key` is taken, at first the watched ones. Gives the column's name. */
  group(key) {
    const names = Object.keys(this.rows[0]).filter((name) => name.startsWith(`${key}_`) && !name.endsWith("_se"));
    const groups = ["all", ...names.map((name) => name.slice(key.length + 1))];
    const watched = groups.find((group) => mainMetric([this.run]).endsWith(`_${group}`));
    const group = this.choice("positions", groups, watched);
    return () => (group() === "all" ? key : `${key}_${group()}`);
  }

  phase(step) {
    if (!this.drop) return "";
    if (step < this.drop.plateau_start) return " · before the plateau";
    if (step <= this.drop.start) return " · on the plateau";
    return step < this.drop.end ? " · in the drop" : " · after the drop";
  }

  /** The values of `key` that a steady axis should hold: those of the shown step, and all from the plateau on. */
  steadyValues(key) {
    return column(
      this.rows.filter(({ step }) => step === this.step() || step >= (this.drop?.plateau_start ?? 1)),
      key,
    );
  }

  /** Shows `draw(rows, width)` for the rows of the step that a slider chooses. */
  atStep(draw, first = this.steps.at(-1)) {
    const step = this.slider(this.steps, first, (chosen) => `step ${number(chosen)}${this.phase(chosen)}`);
    this.show((width) => draw(where(this.rows, { step: step() }), width));
  }

  /** Shows `draw()`, `{key, lines, yaxis, shapes}`: column `key` of each line's rows, with the drop shaded. */
  throughTraining(draw) {
    showThroughTraining(this, [this.run], () => {
      const { key, lines, yaxis = axis(key), shapes = [] } = draw();
      const data = lines.map(({ name, rows, line, ...more }) => {
        const trace = rowSeries(name, rows, "step", key, line);
        if (this.steps.length > 4 || more.mode) return { ...trace, marker: { ...trace.marker, size: 4 }, ...more };
        // Nothing is known between so few steps, so the points speak and the lines only join them.
        const symbol = line.color === REFERENCE.color ? "diamond" : (SYMBOLS[COLOURS.indexOf(line.color)] ?? "circle");
        const marker = { color: line.color, size: 8, symbol: line.dash === "dot" ? `${symbol}-open` : symbol };
        return { ...trace, line: { ...line, width: 1, dash: "2px,3px" }, marker, cliponaxis: false, ...more };
      });
      const drops = dropsOf(this.run, mainMetric([this.run]));
      const bands = drops.map((drop) => dropBand(this.run, drop));
      if (/^(loss|copy_error)/.test(key)) Object.assign(yaxis, { rangemode: "tozero", ...framed(data, drops) });
      const hovermode = lines.length > 12 ? "closest" : "x unified";
      return { data, layout: { yaxis, shapes: [...bands, ...shapes], showlegend: true, hovermode } };
    });
  }
}

/** A grey line of what chance scores, from column `from` of `rows` and under the name `key`. */
function chanceLine(name, rows, from, key) {
  const chances = rows.map((row) => ({ step: row.step, [key]: row[from] }));
  return { name, rows: chances, line: { color: GREY, width: 1.2, dash: "5px,4px" }, mode: "lines" };
}

/** One line for each value that the rows have in column `key`. */
function linesBy(rows, key) {
  const changes = levels(rows, key).filter((value) => value !== "none");
  return levels(rows, key).map((value) => ({
    name: words(value),
    rows: where(rows, { [key]: value }),
    line: value === "none" ? REFERENCE : lineOf(changes.indexOf(value)),
  }));
}

function linesByLayer(rows, name = (layer) => `layer ${layer}`) {
  const layers = levels(rows, "layer");
  return layers.map((layer, index) => ({
    name: name(layer),
    rows: where(rows, { layer }),
    line: layerLine(index, layers.length),
  }));
}
