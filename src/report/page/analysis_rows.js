// What the analyses share: selecting rows of a tidy table, and turning them into lines, bars and axes.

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
const ROUNDING = 1e-6; // what single precision leaves of a difference between equal values near 1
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

/** Whether every value of the columns `keys` is within three standard errors of 0, or within `rounding` of 0. */
function isOnlyNoise(rows, keys, rounding = 0) {
  const isNoise = (row, key) => Math.abs(row[key] ?? 0) <= Math.max(3 * (row[`${key}_se`] ?? 0), rounding);
  return rows.every((row) => keys.every((key) => isNoise(row, key)));
}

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
