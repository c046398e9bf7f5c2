// The causal graph of a fitted table.

const EDGE_KINDS = [
  ["found", (edge) => edge.found && edge.is_true !== false, { color: COLOURS[0], width: 2 }],
  ["found, but false", (edge) => edge.found && edge.is_true === false, { color: COLOURS[1], width: 2 }],
  ["missed", (edge) => !edge.found && edge.is_true, { color: GREY, width: 1.2, dash: "dot" }],
];

/** Variables lie on a circle, clockwise from the top in their causal order, so no edge passes behind a third one. */
function placesOnCircle(names) {
  const angle = (index) => (2 * Math.PI * index) / names.length;
  return new Map(names.map((name, index) => [name, [Math.sin(angle(index)), Math.cos(angle(index))]]));
}

/** Each edge is a start, a middle to hover over, a head and a gap. */
function edgeTrace(name, edges, line, places) {
  const along = ({ cause, effect }, axisIndex) => {
    const [from, to] = [places.get(cause), places.get(effect)];
    const margin = Math.min(0.05 / Math.hypot(to[0] - from[0], to[1] - from[1]), 0.3);
    const at = (share) => from[axisIndex] + share * (to[axisIndex] - from[axisIndex]);
    return [at(margin), at(0.5), at(1 - margin), null];
  };
  const describe = (edge) =>
    `${label(edge.cause)} → ${label(edge.effect)}<br>strength ${number(edge.strength)}` +
    (edge.appears == null ? "" : `<br>there from step ${number(edge.appears)} on`);
  return {
    name,
    x: edges.flatMap((edge) => along(edge, 0)),
    y: edges.flatMap((edge) => along(edge, 1)),
    text: edges.flatMap((edge) => Array(4).fill(describe(edge))),
    mode: "lines+markers",
    line,
    marker: {
      symbol: "arrow",
      angleref: "previous",
      color: line.color,
      opacity: 1,
      size: edges.flatMap(() => [0, 0, 13, 0]),
      line: { width: 0 },
    },
    hoverinfo: "text",
  };
}

function variableTrace(places) {
  const points = [...places.values()];
  const side = (value, below, between, above) => (Math.abs(value) < 0.2 ? between : value < 0 ? below : above);
  return {
    x: points.map(([x]) => x),
    y: points.map(([, y]) => y),
    text: [...places.keys()].map(label),
    textposition: points.map(([x, y]) => `${side(y, "bottom", "middle", "top")} ${side(x, "left", "center", "right")}`),
    mode: "markers+text",
    marker: { color: INK, size: 11 },
    cliponaxis: false,
    hoverinfo: "text",
    showlegend: false,
  };
}

function graphFigures(place, rows) {
  const places = placesOnCircle(levels(where(rows, { scope: "variable" }), "variable"));
  const hasTruth = rows.some((row) => "f1" in row);
  const caption = "Arrows run from causes to effects. The variables follow their causal order, clockwise from the top.";
  new AnalysisFigure(place, rows, { title: "Causal graph", caption }).atStep((ofStep, width) => {
    const edges = where(ofStep, { scope: "edge" });
    const data = EDGE_KINDS.map(([name, holds, line]) => edgeTrace(name, edges.filter(holds), line, places));
    const hidden = { visible: false, range: [-1.15, 1.15] };
    const layout = {
      height: Math.min(width, 400 + 8 * places.size, 900),
      margin: { l: 20, r: 20, t: 20, b: 20 },
      showlegend: hasTruth,
      hovermode: "closest",
      xaxis: hidden,
      yaxis: { ...hidden, scaleanchor: "x" },
    };
    return { data: [...data, variableTrace(places)], layout };
  });
}

METHOD_SECTIONS.first.push(["graph", ["What causes what?", graphFigures]]);
