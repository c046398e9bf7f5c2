// A section for each analysis of a run.

const ANALYSES = new Map([
  ["copying", ["Does the model only repeat its input?", copyingFigures]],
  ["attention", ["Where does each head look?", attentionFigures]],
  ["ablation", ["Which heads does it need?", ablationFigures]],
  ["patching", ["Does attention carry the answer?", patchingFigures]],
  ["transplant", ["Which component holds what was learned?", transplantFigures]],
  ["probes", ["What can be read from each layer?", probeFigures]],
  ["embeddings", ["How are tokens and positions laid out?", embeddingFigures]],
  ["baseline", ["Is it better than nuclear-norm minimisation?", baselineFigures]],
  ["generalization", ["Does it work on other matrices?", generalizationFigures]],
  ["geometry", ["What moves, and when?", geometryFigures]],
]);

function showAnalysis(run, { name, rows, all_steps: allSteps }) {
  const [question, addFigures] = ANALYSES.get(name);
  const steps = levels(rows, "step").length;
  const source = note(
    element("code", {}, `analysis/${name}.jsonl`),
    name === "attention" ? " · maps rounded to 64 levels" : "",
    steps < allSteps ? ` · ${steps} of its ${allSteps} steps are shown, to keep this file small` : "",
  );
  const cards = section(question, source);
  cards.parentNode.id = name;
  const splits = levels(rows, "split");
  for (const split of splits) {
    const suffix = splits.length > 1 || split !== "held_out" ? ` (${split})` : "";
    addFigures({ cards, run, suffix }, where(rows, { split }));
  }
}

function showPlainTable({ name, rows, all_rows: allRows }) {
  const keys = distinct(rows.flatMap(Object.keys));
  const cell = (value) => {
    if (value == null || typeof value === "number") return number(value);
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return text.length > 200 ? `${text.slice(0, 200)}…` : text;
  };
  const source = note(
    element("code", {}, `analysis/${name}.jsonl`),
    rows.length < allRows ? ` · the first ${number(rows.length)} of its ${number(allRows)} rows` : "",
  );
  const cells = rows.map((row) => keys.map((key) => cell(Object.hasOwn(row, key) ? row[key] : null)));
  section(name, source).append(element("div", { class: "card" }, table(keys, cells)));
}

function showAnalyses(run, analyses) {
  const drawn = [...ANALYSES.keys()].flatMap((name) => where(analyses, { name })).filter(({ rows }) => rows.length);
  const links = drawn.map(({ name }) => element("a", { href: `#${name}` }, name));
  if (links.length > 1) document.querySelector("header").append(element("nav", {}, "Inside the model:", ...links));
  for (const analysis of drawn) showAnalysis(run, analysis);
  const others = analyses.filter(({ name }) => !ANALYSES.has(name));
  others.sort((a, b) => a.name.localeCompare(b.name)).forEach(showPlainTable);
}
