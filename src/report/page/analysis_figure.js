// What the analyses share: selecting rows of a tidy table, and drawing them at a step or through training.

/** Entries of `ANALYSES`, which the scripts of src/methods/ add, for before and after the core's own. */
const METHOD_SECTIONS = { first: [], last: [] };

const where = (rows, wanted) =>
  rows.filter((row) => Object.entries(wanted).every(([key, value]) => (row[key] ?? null) === value));
const column = (rows, key) => rows.map((row) => row[key] ?? null);
const levels = (rows, key) => distinct(column(rows, key));
const columnsOf = (rows) => distinct(rows.flatMap(Object.keys));
/** A name with spaces for its underscores, unless it is one to be typed, as a hook's is. */
const words = (name) => (/^\w+$/.test(name) ? String(name).replaceAll("_", " ") : String(name));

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
const MOST_NAMED = 40; // a longer legend would dwarf its plot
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

const barAxis = (title = "") =>
  axis(title, { type: "category", autorange: "reversed", showgrid: false, ticks: "", ticksuffix: " " });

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
    this.drops = dropsOf(run, mainMetric([run]));
    [this.drop] = this.drops;
  }

  /**
   * Adds a choice among the task's groups of positions over which all of `keys` are taken, at first the watched one.
   * Returns a function that gives the column of a key, by default the first.
   */
  group(...keys) {
    const columns = columnsOf(this.rows);
    const ofTask = this.run.curves.flatMap(({ metric }) => metric.match(/^loss_(.+)/)?.[1] ?? []);
    const groups = ofTask.filter((name) => keys.every((key) => columns.includes(`${key}_${name}`)));
    const watched = groups.find((name) => mainMetric([this.run]).endsWith(`_${name}`));
    const group = this.choice("positions", ["all", ...groups], watched);
    return (key = keys[0]) => (group() === "all" ? key : `${key}_${group()}`);
  }

  phase(step) {
    if (!this.drop) return "";
    if (step < this.drop.plateau_start) return " · before the plateau";
    if (step <= this.drop.start) return " · on the plateau";
    return step < this.drop.end ? " · in the drop" : " · after the drop";
  }

  /** The rows that a steady axis should hold: those of the shown step, and all from the plateau on. */
  steadyRows() {
    return this.rows.filter(({ step }) => step === this.step() || step >= (this.drop?.plateau_start ?? 1));
  }

  steadyValues(key) {
    return column(this.steadyRows(), key);
  }

  /** Shows `draw(rows, width)` for the rows of the step that a slider chooses. */
  atStep(draw, first = this.steps.at(-1)) {
    const step = this.slider(this.steps, first, (chosen) => `step ${number(chosen)}${this.phase(chosen)}`);
    this.show((width) => draw(where(this.rows, { step: step() }), width));
  }

  /** Shows `draw(width)`, `{key, lines, yaxis, shapes, height}`: column `key`, or its own, of each line's rows. */
  throughTraining(draw) {
    showThroughTraining(this, [this.run], (width) => {
      const { key, lines, yaxis = axis(key), shapes = [], height } = draw(width);
      const data = lines.map(({ name, rows, line, key: own = key, ...more }) => {
        const trace = rowSeries(name, rows, "step", own, line);
        if (this.steps.length > 4 || more.mode) return { ...trace, marker: { ...trace.marker, size: 4 }, ...more };
        // Nothing is known between so few steps, so the points speak and the lines only join them.
        const symbol = line.color === REFERENCE.color ? "diamond" : (SYMBOLS[COLOURS.indexOf(line.color)] ?? "circle");
        const marker = { color: line.color, size: 8, symbol: line.dash === "dot" ? `${symbol}-open` : symbol };
        return { ...trace, line: { ...line, width: 1, dash: "2px,3px" }, marker, cliponaxis: false, ...more };
      });
      const bands = this.drops.map((drop) => dropBand(this.run, drop));
      const isError = /^(loss|copy_error)/.test(key) && yaxis.type !== "log";
      if (isError) Object.assign(yaxis, { rangemode: "tozero", range: undefined, ...framed(data, this.drops) });
      const hovermode = lines.length > 12 ? "closest" : "x unified";
      const showlegend = lines.filter((line) => line.showlegend !== false).length <= MOST_NAMED;
      return { data, layout: { height, yaxis, shapes: [...bands, ...shapes], showlegend, hovermode } };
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
