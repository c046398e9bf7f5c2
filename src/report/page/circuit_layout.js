// Where the nodes and the edges of a circuit lie: in rows from the embedding up to the readout. An edge gets a lane of
// its own in each row that it passes, so that no edge runs behind a node.

const NODE_HEIGHT = 32;
const NODE_SHARE = 0.7; // of a row's width; the rest is kept for lanes
const LAYOUT_SWEEPS = 40;

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The node that a writer or a reader belongs to, and which of the node's inputs a reader is. */
function parseNode(name, kinds) {
  const [, layer, head, input] = name.match(/^blocks\.(\d+)\.(?:mlp|attn\.(\d+)(?:\.([qkv]))?)$/) ?? [];
  if (name === "embed") return { id: name, title: "embedding", depth: -1 };
  if (layer === undefined) return { id: name, title: name, depth: Number.MAX_VALUE };
  if (head === undefined) return { id: name, title: `MLP ${layer}`, depth: 2 * layer + 1 };
  const id = `blocks.${layer}.attn.${head}`;
  const kind = (kinds[id] ?? "other") === "other" ? "" : words(kinds[id]);
  return { id, title: `head ${layer}.${head}`, depth: 2 * layer, head: Number(head), kind, input };
}

/** The nodes in rows, from the bottom. A layer's heads take several rows if one is too narrow. */
function nodeRows(nodes, width) {
  const rows = [];
  for (const node of nodes.toSorted((a, b) => a.depth - b.depth || a.head - b.head)) {
    const row = rows.at(-1);
    const fits = row?.[0].depth === node.depth && sum(column([...row, node], "width")) <= NODE_SHARE * width;
    if (fits) row.push(node);
    else rows.push([node]);
  }
  return rows;
}

/** Moves the nodes and lanes of a row apart, each as little as it can, and keeps them within `width`. */
function spreadRow(row, width) {
  row.sort((a, b) => a.x - b.x);
  const slack = width - sum(column(row, "width"));
  const margin = Math.min(70, Math.max(0, 0.8 * slack) / row.filter((item) => item.id).length);
  const sizes = row.map((item) => (item.id ? item.width + margin : item.width) * Math.min(1, width / (width - slack)));
  // Neighbours that overlap join one block, which lies at the mean of the places that its members want.
  const blocks = [];
  for (const [index, item] of row.entries()) {
    let block = { left: item.x - sizes[index] / 2, size: sizes[index], count: 1 };
    while (blocks.length && blocks.at(-1).left + blocks.at(-1).size > Math.min(block.left, width - block.size)) {
      const before = blocks.pop();
      const count = before.count + block.count;
      const left = (before.left * before.count + (block.left - before.size) * block.count) / count;
      block = { left, size: before.size + block.size, count };
    }
    block.left = Math.max(0, Math.min(block.left, width - block.size));
    blocks.push(block);
  }
  let index = 0;
  for (const block of blocks) {
    for (let left = block.left, end = index + block.count; index < end; left += sizes[index++]) {
      row[index].x = left + sizes[index] / 2;
    }
  }
}

/** Where `route` meets the node at its end `at`, 0 or -1: beside the node's other routes, in their order. */
function portOf(route, at, routes) {
  const node = route.stops.at(at);
  const next = ({ stops }) => stops.at(at === 0 ? 1 : -2).x;
  const sharing = routes.filter(({ stops }) => stops.at(at) === node).sort((a, b) => next(a) - next(b));
  const total = sum(column(sharing, "width"));
  const before = sum(column(sharing.slice(0, sharing.indexOf(route)), "width"));
  return node.x + (before + route.width / 2 - total / 2) * Math.min(1.5, (node.width - 10) / total);
}

/**
 * Lays out `edges`, each with the nodes `from` and `to` and the `room` in pixels that its widest line needs. Returns
 * the `height`, the `nodes` with their centres, and an SVG path for each edge.
 */
function circuitLayout(edges, width) {
  const sized = (node) => ({ ...node, width: Math.max(7.4 * node.title.length, 6.2 * (node.kind?.length ?? 0)) + 14 });
  const nodes = new Map(edges.flatMap(({ from, to }) => [from, to]).map((node) => [node.id, sized(node)]));
  const rows = nodeRows([...nodes.values()], width);
  const pitch = NODE_HEIGHT + Math.max(26, Math.min(500 / rows.length - NODE_HEIGHT, 70));
  const rowY = (index) => (rows.length - 1 - index) * pitch + NODE_HEIGHT / 2 + 1;
  for (const [index, row] of rows.entries()) {
    for (const [place, node] of row.entries()) {
      Object.assign(node, { row: index, x: (width * (place + 0.5)) / row.length, y: rowY(index), neighbours: [] });
    }
  }

  const routes = edges.map(({ from, to, room }) => {
    const [first, last] = [nodes.get(from.id), nodes.get(to.id)];
    const stops = [first];
    for (let index = first.row + 1; index < last.row; index++) {
      stops.push({ width: room + 2, x: (first.x + last.x) / 2, y: rowY(index), neighbours: [] });
      rows[index].push(stops.at(-1));
    }
    stops.push(last);
    for (const [index, stop] of stops.slice(1).entries()) {
      stop.neighbours.push(stops[index]);
      stops[index].neighbours.push(stop);
    }
    return { stops, width: room + 2 };
  });

  // Each node and lane moves to the mean of its neighbours, which straightens the edges and undoes crossings.
  for (let sweep = 0; sweep < LAYOUT_SWEEPS; sweep++) {
    for (const row of sweep % 2 ? rows : rows.toReversed()) {
      const isEnd = row === rows[0] || row === rows.at(-1);
      for (const item of row) item.x = isEnd ? width / 2 : sum(column(item.neighbours, "x")) / item.neighbours.length;
      spreadRow(row, width);
    }
  }

  const paths = routes.map((route) => {
    const xs = [portOf(route, 0, routes), ...column(route.stops.slice(1, -1), "x"), portOf(route, -1, routes)];
    const curves = route.stops.slice(1).map(({ y }, index) => {
      const middle = y + pitch / 2;
      const [x0, x1] = [xs[index], xs[index + 1]];
      return `V${y + pitch - NODE_HEIGHT / 2} C${x0},${middle} ${x1},${middle} ${x1},${y + NODE_HEIGHT / 2}`;
    });
    return `M${xs[0]},${route.stops[0].y} ${curves.join(" ")}`;
  });
  return { height: rowY(0) + NODE_HEIGHT / 2 + 1, nodes: [...nodes.values()], paths };
}
