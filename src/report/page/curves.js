// Curves through training. All of them share one axis of steps: its scale, its zoom and its shaded drops.

const LEVEL_DASHES = ["5px,4px", "1.5px,3px", "11px,3px,2px,3px", "16px,5px"];
const stepAxis = { scale: "linear", zoom: null, revision: 1, figures: [] };
const curveOf = (run, metric) => run.curves.find((curve) => curve.metric === metric);
const dropWord = (drop) => (drop.after < drop.before ? "drop" : "jump");
const watchedMetrics = (runs) => distinct(runs.flatMap((run) => run.watched.map((watch) => watch.metric)));
const mainMetric = (runs) => watchedMetrics(runs)[0] ?? "loss";
const leadingMetrics = (runs) => distinct([mainMetric(runs), ...watchedMetrics(runs)]);

/** The drops of a metric, or of the run's main one if it is not watched. */
function dropsOf(run, metric) {
  const shown = watchedMetrics([run]).includes(metric) ? metric : mainMetric([run]);
  return run.drops.filter((drop) => drop.metric === shown);
}

function changeStepAxis(change) {
  Object.assign(stepAxis, change, { revision: stepAxis.revision + 1 });
  for (const figure of stepAxis.figures) figure.redraw();
}

/** The first and the last step that the axis can show. */
function stepSpan(runs) {
  const steps = runs.flatMap((run) => run.curves.flatMap((curve) => [...curve.steps.slice(0, 2), curve.steps.at(-1)]));
  const shown = steps.filter((step) => step > 0 || stepAxis.scale === "linear");
  return shown.length ? [Math.min(...shown), Math.max(...shown)] : [1, 1];
}

function stepLayout(runs) {
  const [first, last] = stepSpan(runs).map((step) => (stepAxis.scale === "log" ? Math.log10(step) : step));
  const padding = (last - first) / 80 || 0.5;
  const range = stepAxis.zoom ?? [first - padding, last + padding];
  const ticks = stepAxis.scale === "linear" && last - first < 6 ? { dtick: 1 } : {};
  const format = { tickformat: ",.9~g", hoverformat: ",d", showgrid: false };
  return axis("step", {
    ...scaled(stepAxis.scale, stepSpan(runs)),
    range: [...range],
    uirevision: stepAxis.revision,
    ...format,
    ...ticks,
  });
}

function band(runs, from, to, fillcolor, text) {
  const x0 = Math.max(from, stepSpan(runs)[0]);
  const caption = text && { label: { text, textposition: "top center", padding: 4, font: { size: 12, color: GREY } } };
  const height = { yref: "paper", y0: 0, y1: 1 };
  return { type: "rect", layer: "below", x0, x1: to, ...height, fillcolor, line: { width: 0 }, ...caption };
}

const dropBand = (run, drop, text) => band([run], drop.start, drop.end, "rgba(230, 159, 0, 0.18)", text);
const plateauBand = (run, drop, text) => band([run], drop.plateau_start, drop.start, "rgba(107, 117, 128, 0.08)", text);

function levelLine(value, dash = LEVEL_DASHES[0]) {
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: value, y1: value, line: { color: GREY, width: 1.2, dash } };
}

/**
 * A line for each floor, from the highest down. Floors lie close together and curves lie on them, so they are named in
 * the legend, where nothing can cross a name.
 */
function floorLines(runs, metric) {
  const floors = runs.flatMap((run) => run.floors).filter((floor) => floor.metric === metric);
  const values = distinct(floors.map((floor) => floor.value)).sort((a, b) => b - a);
  return values.flatMap((value, index) => {
    const alike = floors.filter((floor) => floor.value === value);
    const error = alike[0].standard_error;
    const names = distinct(alike.map((floor) => floor.name)).join(", ");
    const name = label(`${names}: ${number(value)}${error ? ` ± ${error.toPrecision(1)}` : ""}`);
    const line = { ...levelLine(value, LEVEL_DASHES[index % LEVEL_DASHES.length]), name, showlegend: true };
    if (!error) return [line];
    const spread = { type: "rect", layer: "below", xref: "paper", x0: 0, x1: 1, y0: value - error, y1: value + error };
    return [{ ...spread, fillcolor: "rgba(107, 117, 128, 0.15)", line: { width: 0 } }, line];
  });
}

/** A line through points, which are marked while they are few enough to tell apart. */
function series(name, x, y, line) {
  const mode = x.length > 30 ? "lines" : "lines+markers";
  return { name: label(name), x, y, mode, line, marker: { size: 6, color: line.color } };
}

/** Logarithmic, if no value is lost by that and the values span orders of magnitude. */
function fittingScale(values) {
  const sorted = values.filter((value) => value != null).sort((a, b) => a - b);
  return sorted[0] > 0 && sorted.at(-1) > 30 * sorted[0] ? "log" : "linear";
}

/**
 * The range of a linear axis for curves with `drops`, with room for labels above them. The first fall of a loss runs
 * off the top if it would flatten all from the plateau on. The axis starts at 0 unless the curves and `floors` stay far
 * above 0.
 */
function framed(traces, drops, floors = []) {
  const from = Math.min(...drops.map((drop) => drop.plateau_start));
  const values = traces.flatMap((trace) => trace.y);
  const top = 1.4 * largest(traces.flatMap((trace) => trace.y.filter((_, index) => trace.x[index] >= from)));
  if (top === 0 || values.some((value) => value < 0)) return {};
  const low = [...values, ...floors].reduce((least, value) => Math.min(least, value ?? least), top);
  const high = Math.min(top, largest(values));
  const bottom = low > high / 3 ? low - (high - low) / 10 : 0;
  return high > low ? { range: [bottom, Math.min(top, high + 0.12 * (high - bottom))] } : {};
}

/** Shows on `figure` the `{data, layout}` that `draw` returns, over the shared axis. */
function showThroughTraining(figure, runs, draw) {
  stepAxis.figures.push(figure);
  figure.show((width) => {
    const { data, layout } = draw(width);
    return { data, layout: { xaxis: stepLayout(runs), hovermode: "x unified", ...layout } };
  });
  figure.zoomed = (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) {
      changeStepAxis({ zoom: [...figure.plot.layout.xaxis.range] });
    }
  };
  figure.unzoomed = () => changeStepAxis({ zoom: null });
}

/** Whether `other` is `metric` on another split, as `train/loss` and `train_loss` are for `loss`. */
const isOnAnotherSplit = (other, metric) => other.endsWith(`/${metric}`) || other === `train_${metric}`;

/** One run: the metric on each split. Several: the metric of each run, with a diamond at each drop. */
function metricTraces(runs, metric) {
  if (runs.length === 1) {
    const others = runs[0].curves.filter((curve) => isOnAnotherSplit(curve.metric, metric));
    const curves = [curveOf(runs[0], metric) ?? { metric, steps: [], values: [] }, ...others];
    const traces = curves.map((curve, index) => series(curve.metric, curve.steps, curve.values, lineOf(index)));
    return traces.map((trace) => ({ ...trace, mode: traces[0].mode }));
  }
  const traces = runs.flatMap((run, index) => {
    const curve = curveOf(run, metric);
    if (!curve) return [];
    const steps = run.drops.filter((drop) => drop.metric === metric).map((drop) => drop.step);
    const line = { ...lineOf(index), width: 1.6 };
    const marker = { symbol: "diamond", size: 11, color: line.color, line: { color: "white", width: 1 } };
    const marks = { x: steps, y: steps.map((step) => valueAt(curve, step)), mode: "markers", marker };
    return [
      { ...series(run.name, curve.steps, curve.values, line), legendgroup: `${index}` },
      { ...marks, legendgroup: `${index}`, showlegend: false, hoverinfo: "skip" },
    ];
  });
  return [...traces.filter((trace) => trace.name), ...traces.filter((trace) => !trace.name)]; // diamonds on top
}

function valueAt({ steps, values }, step) {
  const next = steps.findIndex((other) => other >= step);
  if (next < 1) return values.at(next);
  const share = (step - steps[next - 1]) / (steps[next] - steps[next - 1]);
  return values[next - 1] + share * (values[next] - values[next - 1]);
}

function metricFigure(cards, runs, metric, half) {
  const figure = new Figure(cards, { title: metric, half });
  const values = metricTraces(runs, metric).flatMap((trace) => trace.y);
  const drops = runs.flatMap((run) => run.drops).filter((drop) => drop.metric === metric);
  // A drop shows best on a linear scale, unless a blow-up or a far larger drop would dwarf it.
  const isDwarfed =
    runs.some((run) => run.status === "diverged") || drops.some(({ before }) => before < drops[0].before / 10);
  const showsLinearly = drops.length > 0 && !isDwarfed;
  const scale = figure.choice("values", ["linear", "log"], showsLinearly ? "linear" : fittingScale(values));
  if (stepAxis.figures.length === 0) {
    figure.choice("steps", ["linear", "log"], "linear", (chosen) => changeStepAxis({ scale: chosen, zoom: null }));
  }
  showThroughTraining(figure, runs, (width) => {
    const [run] = runs;
    const [first, last] = stepSpan(runs);
    const data = metricTraces(runs, metric);
    const bands = (runs.length === 1 ? dropsOf(run, metric) : []).flatMap((drop) => {
      if (drop.metric !== metric) return [dropBand(run, drop)];
      const roomy = ((drop.start - drop.plateau_start) / (last - first)) * width > 70;
      return [plateauBand(run, drop, roomy && "plateau"), dropBand(run, drop, dropWord(drop))];
    });
    const floors = values.length ? floorLines(runs, metric) : [];
    const heights = floors.map(({ y0 }) => y0);
    const frame = scale() === "linear" ? framed(data, drops, heights) : {};
    // A small figure leaves the names of many runs to the large one, except when it is saved.
    const isNamed = data.length > 1 && !(half && runs.length > 4 && width < PAPER_WIDTH);
    const layout = {
      height: half ? 280 : 420,
      yaxis: axis(metric, { ...scaled(scale(), values), ...frame }),
      annotations: values.length ? [] : [{ text: "no values", xref: "paper", yref: "paper", showarrow: false }],
      shapes: [...bands, ...floors],
      showlegend: isNamed || floors.length > 0,
    };
    return { data: data.map((trace) => ({ showlegend: isNamed, ...trace })), layout };
  });
}

function showCurves(runs, ...heading) {
  const curves = runs.flatMap((run) => run.curves);
  const cards = section(...heading);
  for (const metric of leadingMetrics(runs)) metricFigure(cards, runs, metric, false);

  const marks =
    runs.length === 1 ? "Grey marks a plateau, and amber the change that ends it." : "A diamond marks a drop.";
  const thinned = curves.some((curve) => curve.points > curve.steps.length);
  cards.after(
    note(
      runs.some((run) => run.drops.length) ? `${marks} ` : "",
      runs.some((run) => run.floors.length) ? "A dashed line is what another strategy scores. " : "",
      "Drag to zoom and double-click to return; every curve through training follows.",
      thinned ? " Long curves are thinned to the lowest and the highest point of each stretch." : "",
    ),
  );
}

/** A small figure for each metric that is not on the page yet. One that never changes gets a mention instead. */
function showOtherMetrics(runs, addSection) {
  const leading = leadingMetrics(runs);
  const all = distinct(runs.flatMap((run) => run.curves.map((curve) => curve.metric)));
  const valuesOf = (metric) => distinct(runs.flatMap((run) => curveOf(run, metric)?.values ?? []));
  const constant = all.filter((metric) => !leading.includes(metric) && valuesOf(metric).length === 1);
  const varying = all.filter((metric) => !leading.includes(metric) && !constant.includes(metric));
  const isDrawnBeside = (metric) => [...leading, ...varying].some((other) => isOnAnotherSplit(metric, other));
  const shown = varying.filter((metric) => runs.length > 1 || !isDrawnBeside(metric));
  if (shown.length + constant.length === 0) return;

  const mentions = constant.map((metric) => `${metric} = ${number(valuesOf(metric)[0])}`);
  const cards = addSection("Other metrics", ...(constant.length ? [note(`Throughout: ${mentions.join(", ")}.`)] : []));
  for (const metric of shown) metricFigure(cards, runs, metric, true);
}
