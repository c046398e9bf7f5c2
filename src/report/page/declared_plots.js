// The four kinds of declared figure. Each takes the declaration, with the columns of the reader's choice in it, and a
// view: the `rows` to draw, and the `held` rows, of all steps, that its axes must hold while the slider moves.

const valuesIn = (rows, keys) => keys.flatMap((key) => column(rows, key)).filter(Number.isFinite);
const isNumeric = (rows, key) => rows.every((row) => row[key] == null || typeof row[key] === "number");
const categories = (rows, key) => column(rows, key).map((value) => label(words(value ?? "none")));

/** An axis from the least to the largest of `values`. */
function spanningAxis(title, values, isLog) {
  const places = isLog ? values.filter((value) => value > 0).map(Math.log10) : values;
  const scale = scaled(isLog ? "log" : "linear", values);
  if (places.length === 0) return axis(title, scale);
  const [low, high] = [Math.min, Math.max].map((pick) => places.reduce((a, b) => pick(a, b)));
  const padding = (high - low) / 20 || 0.5;
  return axis(title, { ...scale, range: [low - padding, high + padding] });
}

function placeAxis({ x, log_x: isLog }, held) {
  if (!isNumeric(held, x)) return axis(words(x), { type: "category", showgrid: false });
  const places = distinct(valuesIn(held, [x]));
  const ticks = places.length <= 8 && places.every(Number.isInteger) && x !== "step" ? { tickvals: places } : {};
  return { ...spanningAxis(words(x), places, isLog), ...ticks, showgrid: false };
}

/** An axis for the values and their errors. A share runs from 0 to 1, so that noise does not look like a result. */
function measureAxis({ kind, y, log_y: isLog }, held) {
  const title = y.length > 2 ? "value" : y.join(", ");
  const ends = (row, key) => [-1, 0, 1].map((side) => row[key] + side * (row[`${key}_se`] ?? 0));
  const values = y.flatMap((key) => held.filter((row) => row[key] != null).flatMap((row) => ends(row, key)));
  if (isLog) return spanningAxis(title, kind === "bars" ? values.flatMap((value) => [value, value / 2]) : values, true);
  if (y.every((key) => /^(r2|cka|accuracy)(_|$)/.test(key))) return steadyAxis(title, [1, -0.01, ...values]);
  return kind === "bars" ? steadyAxis(title, values) : spanningAxis(title, values, false);
}

/** Shades for values of one sign, and two colours about 0 for values of both. Shades begin at `chance`. */
function colourScale(title, values, chance = 0) {
  const [below, above] = [largest(values.map((value) => -value)), largest(values)];
  const top = Math.max(below, above) || 1;
  const scale =
    below > 0 ? { colorscale: DIVERGING, cmin: -top } : { colorscale: BLUES, cmin: chance < top ? chance : 0 };
  return { ...scale, cmax: top, colorbar: colourBar(title) };
}

/** A trace for each series over column `x`, with what `more(trace, rows)` changes in it. */
function pointPlot(declared, { rows, held }, more) {
  const { x } = declared;
  const isOrdered = isNumeric(held, x);
  const data = declaredSeries(declared, rows, held).map(({ name, rows: unordered, key, line }) => {
    const own = isOrdered ? unordered.toSorted((a, b) => a[x] - b[x]) : unordered;
    const trace = { ...rowSeries(name, own, x, key, line), ...(!isOrdered && { x: categories(own, x) }) };
    return { ...trace, ...more(trace, own) };
  });
  return { data, layout: { xaxis: placeAxis(declared, held), yaxis: measureAxis(declared, held) } };
}

function linePlot(declared, view) {
  const open = ({ line, marker }) => line.dash === "dot" && { marker: { ...marker, symbol: "circle-open" } };
  const { data, layout } = pointPlot(declared, view, open);
  return { data, layout: { ...layout, hovermode: data.length > 12 ? "closest" : "x unified" } };
}

function scatterPlot(declared, view) {
  const { x, color } = declared;
  const shades = (rows) => ({ color: column(rows, color), coloraxis: "coloraxis", line: { color: GREY, width: 0.5 } });
  const { data, layout } = pointPlot(declared, view, ({ line }, rows) => ({
    mode: "markers",
    marker: { color: line.color, size: view.rows.length > 600 ? 5 : 8, ...(color && shades(rows)) },
    error_x: errorBars(rows, x, line.color),
    ...(color && { hovertemplate: "%{x}, %{y}: %{marker.color:.4~g}<extra></extra>" }),
  }));
  const scale = color && { coloraxis: colourScale(color, valuesIn(view.held, [color])) };
  return { data, layout: { ...layout, ...scale } };
}

/** Bars lie down, so that their names can be read at any width. */
function barPlot(declared, { rows, held }) {
  const data = declaredSeries(declared, rows, held).map(({ name, rows: own, key, line }) => ({
    ...rowBars(name, own, [], key, line.color),
    y: categories(own, declared.x),
  }));
  const places = levels(rows, declared.x).length;
  const height = 100 + places * (places > 24 ? 4 + 7 * data.length : 14 + 10 * data.length);
  const yaxis = barAxis(isNumeric(rows, declared.x) ? words(declared.x) : "");
  return { data, layout: { height, xaxis: measureAxis(declared, held), yaxis, hovermode: "y unified" } };
}

/** Every value of `x` and of `y` gets a cell of one size, however unevenly they are spaced. */
function heatMapPlot({ x, y: [y], color }, { rows, held }, width) {
  const cellAxis = (key) => {
    const cells = orderedLevels(rows, key).map((value) => ({ [key]: value }));
    return axis(words(key), { type: "category", categoryarray: categories(cells, key), showgrid: false, ticks: "" });
  };
  const [xaxis, yaxis] = [cellAxis(x), { ...cellAxis(y), autorange: "reversed" }];
  const [across, down] = [xaxis.categoryarray.length, yaxis.categoryarray.length];
  const isRoomy = (width - 190) / across > 52 && down <= 24;
  const error = (row) => (row[`${color}_se`] == null ? "" : ` ± ${number(row[`${color}_se`])}`);
  const cells = {
    type: "heatmap",
    ...{ x: categories(rows, x), y: categories(rows, y), z: column(rows, color), coloraxis: "coloraxis" },
    ...(isRoomy && { xgap: 2, ygap: 2, texttemplate: "%{text}", textfont: { size: 12 } }),
    text: rows.map((row) => number(row[color])),
    customdata: rows.map(error),
    hoverongaps: false,
    hovertemplate: `${label(words(x))} %{x}, ${label(words(y))} %{y}: %{text}%{customdata}<extra></extra>`,
  };
  const height = 70 + Math.min(Math.max(36 * down, 150), 520);
  const chances = distinct(valuesIn(held, ["chance"]));
  const coloraxis = colourScale(color, valuesIn(held, [color]), chances.length === 1 ? chances[0] : 0);
  return { data: [cells], layout: { height, xaxis, yaxis, coloraxis } };
}

const PLOTS = { lines: linePlot, bars: barPlot, heat_map: heatMapPlot, scatter: scatterPlot };
