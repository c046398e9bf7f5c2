// Figures of how well matrices are completed: the baseline and generalization.

const METHODS = {
  model: { name: "model", color: COLOURS[0] },
  exact: { name: "least nuclear norm", color: COLOURS[1] },
  penalized: { name: "penalised", color: COLOURS[2] },
  copying: { name: "copying", color: "#aab1b9" },
  truth: { name: "true matrix", color: "#333333" },
};

/** A figure that compares methods on a measure of the reader's choice. `draw` gets them, its column and its axis. */
function methodFigure(place, rows, { title, caption, half }, draw) {
  const least = Math.min(1, ...column(rows, "converged").filter((share) => share != null));
  const doubt = least < 1 ? ` The solver converged on as few as ${number(100 * least)}% of the matrices.` : "";
  const figure = new AnalysisFigure(place, rows, { title, caption: caption + doubt, half });
  const measure = figure.choice("measure", ["loss_masked", "loss_observed", "loss", "nuclear_norm"]);
  figure.atStep((atStep) => {
    // The true matrix has no error to show.
    const shown = atStep.filter((row) => row.method !== "truth" || measure() === "nuclear_norm");
    const methods = levels(shown, "method").map((method) => ({ ...METHODS[method], rows: where(shown, { method }) }));
    return draw(methods, measure(), steadyAxis(measure(), figure.steadyValues(measure())));
  });
}

function exampleFigure(place, rows) {
  const panels = { truth: "true matrix", input: "input", model: "model", solver: "least nuclear norm" };
  const top = largest(rows[0].truth.flat().map(Math.abs)) || 1;
  const [height, columns] = [rows[0].truth.length, rows[0].truth[0].length];
  new AnalysisFigure(place, rows, {
    title: "One matrix, completed",
    caption: "The outlined entries are hidden from the model and the solver: compare them with the true matrix.",
  }).atStep(([row], width) => {
    // All four lie on one pair of axes, a cell apart.
    const across = width > 640 ? 4 : 2;
    const cell = Math.min(width / (across * (columns + 0.6)), 56);
    const rise = height + 30 / cell;
    const [data, shapes, annotations] = [[], [], []];
    Object.entries(panels).forEach(([key, text], index) => {
      const [x0, y0] = [(index % across) * (columns + 0.6), Math.floor(index / across) * rise];
      const colours = { zmin: -top, zmax: top, colorscale: DIVERGING, showscale: false };
      const numbers = row[key].map((line) => line.map((value) => fixed(value, 2)));
      data.push({
        ...{ type: "heatmap", z: row[key], x0, y0, xgap: 1, ygap: 1, ...colours, text: numbers, hoverongaps: false },
        texttemplate: cell > 29 ? "%{text}" : "",
        textfont: { size: Math.min(13, cell / 3) },
        hovertemplate: "%{text}<extra></extra>",
      });
      annotations.push({ text, x: x0 + (columns - 1) / 2, y: y0 - 0.5, yanchor: "bottom", showarrow: false });
      for (const [i, line] of row.input.entries()) {
        for (const [j, value] of line.entries()) {
          const box = { x0: x0 + j - 0.47, x1: x0 + j + 0.47, y0: y0 + i - 0.47, y1: y0 + i + 0.47 };
          if (value === null) shapes.push({ type: "rect", ...box, line: { color: INK, width: 1.5 } });
        }
      }
    });
    const [wide, tall] = [across * (columns + 0.6), (4 / across) * rise];
    const xaxis = { visible: false, fixedrange: true, range: [-0.8, wide - 0.8] };
    const yaxis = { visible: false, fixedrange: true, range: [tall - rise + height - 0.4, height - rise - 0.4] };
    const frame = { width: wide * cell, height: tall * cell, margin: { l: 0, r: 0, t: 0, b: 0 } };
    return { data, layout: { ...frame, xaxis, yaxis, shapes, annotations } };
  });
}

function maskFigure(place, rows) {
  const caption = "The model beats the solver wherever its loss is the lower one.";
  methodFigure(place, rows, { title: "Model against baseline", caption, half: true }, (methods, key, yaxis) => ({
    data: methods.map(({ name, color, rows: own }) => rowSeries(name, own, "mask_probability", key, { color })),
    layout: { xaxis: axis("mask probability", { showgrid: false }), yaxis, hovermode: "x unified" },
  }));
}

/** The penalised solver by its penalty, beside a level line for each method that has none. */
function penaltyFigure(place, rows) {
  const penalties = levels(where(rows, { method: "penalized" }), "penalty");
  const trace = ({ name, color, rows: own }, key) => {
    if (own[0].method === "penalized") return rowSeries(name, own, "penalty", key, { color });
    const level = penalties.map(() => own[0][key]);
    return { ...series(name, penalties, level, { color }), mode: "lines" };
  };
  const caption = "A larger λ lowers the nuclear norm but fits the observed entries less.";
  methodFigure(place, rows, { title: "Penalised baseline", caption, half: true }, (methods, key, yaxis) => {
    const xaxis = axis("penalty λ", { type: "log", tickvals: penalties, tickformat: "~g", showgrid: false });
    return { data: methods.map((method) => trace(method, key)), layout: { xaxis, yaxis, hovermode: "x unified" } };
  });
}

function baselineFigures(place, rows) {
  const of = (...methods) => rows.filter((row) => methods.includes(row.method));
  const [{ mask_probability }] = of("penalized");
  maskFigure(place, of("model", "exact", "copying", "truth"));
  penaltyFigure(place, where(of("model", "exact", "penalized", "truth"), { mask_probability }));
  if (of("example").length) exampleFigure(place, of("example"));
}

function generalizationFigures(place, rows) {
  const title = "On other matrices";
  const caption =
    "Each group changes one thing about the matrices: the model copes where its bar is as short as the solver's.";
  const height = 110 + 36 * levels(rows, "setting").length;
  methodFigure(place, rows, { title, caption }, (methods, key, xaxis) => ({
    data: methods.map(({ name, color, rows: own }) =>
      rowBars(name, own, column(own, "setting").map(words), key, color),
    ),
    layout: { height, xaxis, yaxis: barAxis(), hovermode: "y unified" },
  }));
}
