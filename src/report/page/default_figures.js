// Figures for a program's own analysis that declares none: each column of numbers by step.

const MOST_DEFAULT_FIGURES = 12;
const MOST_DEFAULT_LINES = 200; // enough for a line for each head of GPT-2

/** The fewest columns of labels that tell the rows of one step apart, or null if all of them together do not. */
function labelColumns(rows) {
  const isLabel = (key) => rows.some((row) => ["string", "boolean"].includes(typeof row[key]));
  const areEnough = (keys) =>
    distinct(rows.map((row) => JSON.stringify([row.step, row.split, ...keys.map((key) => row[key])]))).length ===
    rows.length;
  const columns = columnsOf(rows).filter((key) => key !== "split");
  const places = ["layer", "head"].filter((key) => columns.includes(key));
  let labels = distinct([...places, ...columns.filter(isLabel)]);
  if (!areEnough(labels)) return null;
  for (const key of labels.toReversed()) {
    const fewer = labels.filter((other) => other !== key);
    if (areEnough(fewer)) labels = fewer;
  }
  return labels;
}

/** Declared `figures`, and the `rows` for them. Both are empty if the table makes no lines. */
function defaultFigures(stored) {
  const labels = labelColumns(stored);
  if (!labels || stored.length < 2) return { figures: [], rows: [] };
  const columns = columnsOf(stored);
  const isError = (key) => key.endsWith("_se") && columns.includes(key.slice(0, -3));
  const measures = columns
    .filter((key) => !["step", "final_step", "layer", "head"].includes(key) && !isError(key))
    .filter((key) => isNumeric(stored, key) && valuesIn(stored, [key]).length > 0);

  // A figure has one column for its series, so several labels are joined in a new column.
  const series = labels.join(", ");
  const nameOf = (row) => labels.map((key) => valueName(key, row[key] ?? null)).join(", ");
  const rows = labels.length > 1 ? stored.map((row) => ({ ...row, [series]: nameOf(row) })) : stored;
  if (levels(rows, series).length > MOST_DEFAULT_LINES) return { figures: [], rows: [] };
  const figureOf = (key) => ({ kind: "lines", title: key, x: "step", y: [key], series });
  return { figures: measures.slice(0, MOST_DEFAULT_FIGURES).map(figureOf), rows };
}
