// Figures of what weights and states hold: embeddings and geometry.

/** Embeddings on two principal components. `traces(row, x, y)` draws the points. */
function componentFigure(place, rows, options, traces) {
  const figure = new AnalysisFigure(place, rows, { ...options, half: true });
  const basis = figure.choice("components", ["final", "own"]);
  figure.atStep(([row]) => {
    const keys = basis() === "own" ? ["pc1", "pc2"] : ["final_pc1", "final_pc2"];
    const [xaxis, yaxis] = keys.map((key, index) => {
      if (basis() === "final") return steadyAxis(`final model's PC ${index + 1}`, column(rows, key).flat());
      return steadyAxis(`PC ${index + 1} (${Math.round(100 * row.explained[index])}% of the variance)`, row[key]);
    });
    return { data: traces(row, row[keys[0]], row[keys[1]]), layout: { height: 360, xaxis, yaxis } };
  });
}

function tokenPoints(row, x, y) {
  const colours = { color: row.value, colorscale: DIVERGING, cmid: 0, colorbar: colourBar("value") };
  const marker = { size: x.length > 600 ? 5 : 7, line: { color: "#8a939c", width: 0.4 }, ...colours };
  const hovertemplate = "value %{marker.color}, norm %{customdata:.3~g}<extra></extra>";
  return [{ x, y, mode: "markers", marker, customdata: row.norm, hovertemplate }];
}

function positionPoints(row, x, y) {
  return distinct(row.column).map((which, index) => {
    const pick = (values) => values.filter((_, position) => row.column[position] === which);
    const symbol = ["circle", "square", "diamond"][Math.floor(index / COLOURS.length) % 3];
    return {
      ...{ name: `column ${which}`, x: pick(x), y: pick(y), text: pick(row.row), customdata: pick(row.cluster) },
      mode: "markers+text",
      marker: { size: 17, symbol, color: lineOf(index).color, line: { color: "white", width: 1 } },
      textfont: { size: 11, color: "white" },
      hovertemplate: `row %{text}, column ${which}, cluster %{customdata}<extra></extra>`,
    };
  });
}

/** Tokens or positions that are known by their numbers alone. */
function numberedPoints(row, x, y) {
  const [name, numbers] = row.token ? ["token", row.token] : ["position", x.map((_, position) => position)];
  const isRoomy = x.length <= 64;
  const colorscale = VIRIDIS.map((colour, index) => [index / (VIRIDIS.length - 1), colour]);
  const marker = { size: isRoomy ? 17 : 7, color: numbers, colorscale, colorbar: colourBar(name) };
  const labels = { text: numbers, mode: isRoomy ? "markers+text" : "markers", textfont: { size: 10, color: "white" } };
  const hovertemplate = `${name} %{text}, norm %{customdata:.3~g}<extra></extra>`;
  return [{ x, y, marker, ...labels, customdata: row.norm, hovertemplate }];
}

function sequenceEmbeddingFigures(place, tokens, positions) {
  const caption = (what) => `Each point is a ${what}: an even sweep of colour means that they lie in order.`;
  componentFigure(place, tokens, { title: "Token embeddings", caption: caption("token") }, numberedPoints);
  if (positions.length > 0) {
    componentFigure(place, positions, { title: "Position embeddings", caption: caption("position") }, numberedPoints);
  }
}

function matrixEmbeddingFigures(place, tokens, positions) {
  const byValue = "Each point is a token: an even sweep of colour means that they are ordered by value.";
  const byPlace = "Each point is a position, numbered by its row: a colour gathers if its column is encoded.";
  componentFigure(place, tokens, { title: "Token embeddings", caption: byValue }, tokenPoints);

  const measures = [
    ["token sign", tokens, "sign_r2"],
    ["token size", tokens, "size_r2"],
  ];
  if (positions.length > 0) {
    componentFigure(place, positions, { title: "Position embeddings", caption: byPlace }, positionPoints);
    measures.push(["position row", positions, "row_share"], ["position column", positions, "column_share"]);
  }
  const lines = measures.map(([name, measured, key], index) => ({
    name,
    rows: measured.map((row) => ({ step: row.step, share: row[key] })),
    line: lineOf(index),
  }));
  if (positions.length > 0) lines.push(chanceLine("chance, by column", positions, "column_share_chance", "share"));
  new AnalysisFigure(place, tokens, {
    title: "Structure of the embeddings",
    caption: "Structure that rises before the amber band was in place before the drop.",
    oneStepCaption: "",
    half: true,
  }).throughTraining(() => ({ key: "share", lines, yaxis: steadyAxis("share of variance explained", [1]) }));
}

function embeddingFigures(place, rows) {
  const [tokens, positions] = ["tokens", "positions"].map((measure) => where(rows, { measure }));
  ("value" in tokens[0] ? matrixEmbeddingFigures : sequenceEmbeddingFigures)(place, tokens, positions);
}

function geometryFigures(place, rows) {
  const hasLayers = rows.some(({ layer }) => layer != null);
  const fainter = hasLayers ? "; later layers are fainter" : "";
  const figure = new AnalysisFigure(place, rows, {
    title: "Geometry",
    caption: `A line that bends in the amber band is a part that changed with the drop${fainter}.`,
    oneStepCaption: "",
  });
  // A model that is compared only with itself has moved by 0 and has a CKA of 1.
  const isTrivial = (measure) =>
    where(rows, { measure }).every(({ value }) => Math.abs(value - (measure === "cka" ? 1 : 0)) < ROUNDING);
  const measures = levels(rows, "measure");
  const telling = measures.filter((name) => !isTrivial(name));
  const measure = figure.choice("measure", telling.length ? telling : measures, "distance_moved");
  const scale = figure.choice("values", figure.steps.length > 1 ? ["linear", "log"] : ["linear"]);
  const components = levels(rows, "component");
  const depth = largest(column(rows, "layer")) + 1;
  const name = (component) => (layer) => {
    if (layer != null) return component === "residual" ? `after layer ${layer}` : `layer ${layer}`;
    return component === "residual" && hasLayers ? "embedding" : words(component);
  };
  const linesOfComponent = (measured, component) =>
    linesByLayer(where(measured, { component })).map(({ rows: [{ layer = null }] }, index) => ({
      name: layer == null || figure.steps.length > 1 ? words(component) : `${words(component)}, layer ${layer}`,
      rows: where(measured, { component, layer }),
      line: lineOf(components.indexOf(component)),
      ...{ legendgroup: component, showlegend: index === 0, opacity: 1 - (0.65 * (layer ?? 0)) / depth },
      hovertemplate: layer == null ? "%{y}" : `layer ${layer}: %{y}`,
    }));
  figure.throughTraining(() => {
    const measured = where(rows, { measure: measure() });
    const shown = levels(measured, "component");
    const lines =
      shown.length === 1
        ? linesByLayer(measured, name(shown[0]))
        : shown.flatMap((part) => linesOfComponent(measured, part));
    return { key: "value", lines, yaxis: axis(words(measure()), scaled(scale(), column(measured, "value"))) };
  });
}
