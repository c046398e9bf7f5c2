// A circuit at one step, as SVG.

const WIDEST_EDGE = 10; // pixels
const LEGEND_HEIGHT = 52;
const INPUTS = new Map([
  ["q", { name: "query", color: COLOURS[0] }],
  ["k", { name: "key", color: COLOURS[1] }],
  ["v", { name: "value", color: COLOURS[2] }],
  [undefined, { name: "other input", color: "#8a939c" }],
]);

/** Like `element`, for SVG. */
function shape(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The square root keeps a head's edges visible beside far stronger ones. An edge without effect stays as a hairline. */
const edgeWidth = (effect, top) => Math.max(0.6, WIDEST_EDGE * Math.sqrt(Math.abs(effect) / top));

const edgeName = ({ from, to }) => `${from.title} → ${to.input ? `${INPUTS.get(to.input).name} of ` : ""}${to.title}`;

function nodeShape({ x, y, width, title, kind, head }) {
  const box = { x: x - width / 2, y: y - NODE_HEIGHT / 2, width, height: NODE_HEIGHT, rx: head === undefined ? 3 : 10 };
  return shape(
    "g",
    { class: "node", "text-anchor": "middle" },
    shape("rect", { ...box, fill: head === undefined ? "#eef0f2" : "white", stroke: GREY }),
    shape("text", { x, y: kind ? y - 2 : y + 4, "font-weight": 600 }, title),
    ...(kind ? [shape("text", { x, y: y + 10, "font-size": 11 }, kind)] : []),
  );
}

function edgeShape(d, { to }, effect, top) {
  const width = edgeWidth(effect, top);
  const look = { stroke: INPUTS.get(to.input).color, "stroke-width": width, opacity: Math.min(0.15 + width / 4, 0.9) };
  return shape(
    "g",
    { class: "edge", fill: "none" },
    shape("path", { d, ...look, ...(effect < 0 && { "stroke-dasharray": "5 3" }) }),
    shape("path", { d, "stroke-width": Math.max(width, 6), "pointer-events": "stroke" }), // a thin edge is hard to hit
  );
}

function circuitLegend(top, width) {
  const entry = (x, y, text, line) => [
    shape("path", { d: `M${x},${y} h20`, stroke: GREY, ...line }),
    shape("text", { x: x + 25, y: y + 4 }, text),
  ];
  const colours = [...INPUTS.values()].flatMap(({ name, color }, index) =>
    entry(72 * index, 10, name, { stroke: color, "stroke-width": 4 }),
  );
  const widths = [
    ...entry(0, 30, `effect ${number(top)}`, { "stroke-width": WIDEST_EDGE }),
    ...entry(116, 30, number(top / 16), { "stroke-width": WIDEST_EDGE / 4 }),
    ...entry(216, 30, "negative", { "stroke-width": 2, "stroke-dasharray": "5 3" }),
  ];
  return shape("g", { transform: `translate(${Math.max(0, (width - 300) / 2)})` }, ...colours, ...widths);
}

/** `edges` with the widths of their `effects`, where `top` is the widest. The shapes of the edges are in their order. */
function circuitDrawing(edges, effects, top, width) {
  const { height, nodes, paths } = circuitLayout(edges, width);
  const lines = edges.map((edge, index) => edgeShape(paths[index], edge, effects[index], top));
  return shape(
    "svg",
    { width, height: height + LEGEND_HEIGHT, "font-family": FONT, "font-size": 12, fill: INK },
    shape("rect", { width: "100%", height: "100%", fill: "white" }),
    circuitLegend(top, width),
    shape("g", { transform: `translate(0 ${LEGEND_HEIGHT})` }, ...lines, ...nodes.map(nodeShape)),
  );
}
