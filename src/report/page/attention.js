// Figures of where attention heads look.

const MAP_MARGIN = { l: 48, r: 4, t: 48, b: 44 };
const MAP_GAP = 12;

/** The weights, as [query][key], of a pattern that analysis_data.cpp has packed. */
function unpackPattern({ size, largest: top, levels: text }) {
  const weight = (index) => top * ((text.charCodeAt(index) - 63) / 63) ** 2;
  return Array.from({ length: size }, (_, query) =>
    Array.from({ length: size }, (_, key) => weight(query * size + key)),
  );
}

/**
 * Where the maps lie, in pixels, when they fill `width`. A row holds one layer, or several that have few heads, or a
 * part of one whose maps would be too small to read.
 */
function mapGrid(layers, heads, width) {
  const room = width - MAP_MARGIN.l - MAP_MARGIN.r;
  const sideOf = (count) => (room + MAP_GAP) / count - MAP_GAP;
  const isEven = (count) =>
    heads % count === 0 || (count <= 4 && count % heads === 0 && (layers * heads) % count === 0);
  const counts = Array.from({ length: layers * heads }, (_, index) => index + 1);
  const across = counts.findLast((count) => isEven(count) && sideOf(count) >= 60) ?? 1;
  const side = sideOf(across);
  const heading = side < 200 ? 36 : 24; // of two lines, or one
  const down = (layers * heads) / across;
  const lefts = Array.from({ length: across }, (_, index) => index * (side + MAP_GAP));
  const tops = Array.from({ length: down }, (_, index) => heading + index * (side + heading));
  return { side, lefts, tops, room, height: down * (side + heading) };
}

/** An axis along maps of `size` positions and `side` pixels that begin at `starts`, numbered afresh for each. */
function positionAxis(title, starts, side, size, range) {
  const cell = side / size;
  const stride = [1, 2, 5, 10, 20, 50].find((count) => count * cell >= 28) ?? 100;
  const positions = Array.from({ length: Math.ceil(size / stride) }, (_, index) => index * stride);
  const shown = positions.filter((position) => (size - position) * cell >= 10);
  const tickvals = starts.flatMap((start) => shown.map((position) => start + (position + 0.5) * cell));
  const ticks = { tickvals, ticktext: starts.flatMap(() => shown), tickangle: 0, tickfont: { size: 11 } };
  return axis(title, { ...ticks, range, showgrid: false, showline: false, automargin: false });
}

function mapHeading({ layer, head, kind }, side) {
  const name = side < 100 ? `L${layer} H${head}` : `layer ${layer}, head ${head}`;
  if (kind === "other") return name;
  return `${name}${side < 200 ? "<br>" : " · "}<span style="color:${GREY}">${label(words(kind))}</span>`;
}

function mapTrace(row, left, top, side) {
  const weights = unpackPattern(row.pattern);
  const cell = side / row.pattern.size;
  return {
    type: "heatmap",
    z: weights.map((query) => query.map(Math.sqrt)),
    ...{ x0: left + cell / 2, dx: cell, y0: top + cell / 2, dy: cell, coloraxis: "coloraxis" },
    customdata: weights.map((line, query) => line.map((weight, key) => [query, key, weight])),
    hovertemplate:
      `layer ${row.layer}, head ${row.head}<br>` +
      "query %{customdata[0]} to key %{customdata[1]}: %{customdata[2]:.2~g}<extra></extra>",
  };
}

/** Colours that are even in the square root of the weight, with their bar above the maps. */
function weightScale(top, room) {
  const ticks = [0, 0.01, 0.1, 0.25, 0.5, 1].filter((weight) => weight <= top);
  const place = { orientation: "h", x: 0, xanchor: "left", xpad: 0, y: 1, yanchor: "bottom", ypad: 5 };
  const marks = { tickvals: ticks.map(Math.sqrt), ticktext: ticks, tickangle: 0, tickfont: { size: 11 } };
  const colorbar = colourBar("weight", { ...place, ...marks, lenmode: "pixels", len: Math.min(room - 70, 340) });
  return { colorscale: BLUES, cmin: 0, cmax: Math.sqrt(top), colorbar };
}

function attentionMaps(place, rows, half) {
  const figure = new AnalysisFigure(place, rows, {
    title: "Attention maps",
    caption: "Each map is one head's mean attention, queries down and keys across: strong colour shows where it looks.",
    half,
  });
  const mask = figure.choice("mask", levels(rows, "mask"));
  const [layers, heads] = ["layer", "head"].map((key) => levels(rows, key).length);
  const strongest = largest(rows.map((row) => row.pattern.largest)) || 1;
  figure.atStep((atStep, width) => {
    // All maps lie on one pair of axes, since plotly is slow with many.
    const { side, lefts, tops, room, height } = mapGrid(layers, heads, width);
    const maps = where(atStep, { mask: mask() }).map((row) => {
      const index = row.layer * heads + row.head;
      return { row, left: lefts[index % lefts.length], top: tops[Math.floor(index / lefts.length)] };
    });
    const { size } = maps[0].row.pattern;
    const layout = {
      height: height + MAP_MARGIN.t + MAP_MARGIN.b,
      margin: { ...MAP_MARGIN, autoexpand: false },
      xaxis: positionAxis("key", lefts, side, size, [-1, room + 1]),
      yaxis: positionAxis("query", tops, side, size, [height + 1, 0]),
      coloraxis: weightScale(strongest, room),
      shapes: maps.map(({ left, top }) => ({
        ...{ type: "rect", x0: left, x1: left + side, y0: top, y1: top + side },
        line: { color: "#cfd4da", width: 1 },
      })),
      annotations: maps.map(({ row, left, top }) => ({
        ...{ text: mapHeading(row, side), x: left + side / 2, y: top, yanchor: "bottom", showarrow: false },
        font: { size: side < 100 ? 10 : 12 },
      })),
    };
    return { data: maps.map(({ row, left, top }) => mapTrace(row, left, top, side)), layout };
  });
}

/** The names of the scores, by how far above chance any head takes each at the last step. */
function scoresByStrength(rows) {
  const last = where(rows, { step: rows.at(-1).step });
  const excess = (row, score) => (row[score] - row[`${score}_chance`]) / (1 - row[`${score}_chance`]) || 0;
  const strength = (score) => largest(last.map((row) => excess(row, score)).filter(Number.isFinite));
  const scores = Object.keys(rows[0]).filter((key) => `${key}_chance` in rows[0]);
  return scores.sort((a, b) => strength(b) - strength(a));
}

function attentionScores(place, rows, half) {
  const figure = new AnalysisFigure(place, rows, {
    title: "Attention scores",
    caption: "Each line is one head: one that rises above chance has learned to look at those keys.",
    oneStepCaption: "Each cell is the share of one head's attention that goes to the chosen kind of key.",
    half,
  });
  const score = figure.choice("score", scoresByStrength(rows));
  figure.throughTraining((width) => {
    const lines = linesByLayer(rows).flatMap((layer) =>
      levels(layer.rows, "head").map((head) => ({
        ...layer,
        rows: where(layer.rows, { head }),
        legendgroup: layer.name,
        showlegend: head === 0,
        hovertemplate: `head ${head}: %{y}`,
      })),
    );
    lines.push(chanceLine("chance", where(rows, { layer: 0, head: 0 }), `${score()}_chance`, score()));
    const yaxis = axis(`share of attention: ${words(score())}`, { rangemode: "tozero" });
    return { key: score(), lines, yaxis, ...(half && { height: Math.min(width + 90, 600) }) }; // as tall as the map
  });
}

function attentionFigures(place, rows) {
  const hasOneHead = rows.every(({ layer, head }) => layer === 0 && head === 0);
  attentionMaps(place, rows, hasOneHead);
  attentionScores(place, where(rows, { mask: "random" }), hasOneHead);
}
