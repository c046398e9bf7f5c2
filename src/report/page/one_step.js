// What a figure of lines through training becomes when its table has a single step.

function headMap(points, title, width) {
  const rows = points.map(({ row, key }) => ({ ...row, [title]: row[key], [`${title}_se`]: row[`${key}_se`] }));
  return heatMapPlot({ x: "head", y: ["layer"], color: title }, { rows, held: rows }, width);
}

/** A heat map by layer and head if each line is one head's, and otherwise a bar for each line. */
function oneStepPlot({ key: common, lines, yaxis = axis(common), shapes = [] }, width) {
  const points = lines.flatMap(({ name, rows, line, key = common }) => rows.map((row) => ({ name, row, line, key })));
  const ofHeads = points.filter(({ row }) => Number.isInteger(row.layer) && Number.isInteger(row.head));
  const others = points.filter((point) => !ofHeads.includes(point));
  const cells = distinct(ofHeads.map(({ row }) => `${row.layer}.${row.head}`)).length;
  if (cells > 1 && cells === ofHeads.length && others.every(({ name }) => name === "chance")) {
    const chance = others.map(({ row, key }) => ` (chance ${number(row[key])})`).join("");
    return headMap(ofHeads, common + chance, width);
  }

  const rows = points.map(({ row, key }) => ({ value: row[key], value_se: row[`${key}_se`] }));
  const colours = points.map(({ line }) => (line.color === REFERENCE.color ? GREY : COLOURS[0]));
  const bars = { ...rowBars("", rows, column(points, "name"), "value", colours), showlegend: false };
  const upright = shapes.map((shape) => ({
    ...shape,
    xref: "x",
    x0: shape.y0,
    x1: shape.y1,
    yref: "paper",
    y0: 0,
    y1: 1,
  }));
  const layout = {
    height: 100 + points.length * (points.length > 12 ? 17 : 28),
    xaxis: axis("", { title: yaxis.title }), // linear and from 0, so that the lengths of bars compare
    yaxis: { ...barAxis(), dtick: 1 },
    shapes: upright,
    showlegend: upright.length > 0,
  };
  return { data: [bars], layout };
}
