// A section for each analysis of a run.

/** The question of each built-in analysis, and what draws those of its figures that cannot be declared. */
const ANALYSES = new Map([
  ...METHOD_SECTIONS.first,
  ["copying", ["Does the model only repeat its input?"]],
  ["attention", ["Where does each head look?", attentionFigures]],
  ["ablation", ["Which heads does it need?", ablationFigures]],
  ["patching", ["Which layers carry the answer?", patchingFigures]],
  ["transplant", ["Which component holds what was learned?"]],
  ["probes", ["What can be read from each layer?"]],
  ["embeddings", ["How are tokens and positions laid out?", embeddingFigures]],
  ["baseline", ["Is it better than nuclear-norm minimisation?", baselineFigures]],
  ["generalization", ["Does it work on other matrices?", generalizationFigures]],
  ["geometry", ["What moves, and when?", geometryFigures]],
  ["signatures", ["What changes while the loss stands still?"]],
  ["logit_lens", ["Which layer has the answer?"]],
  ["attribution", ["Which heads carry the answer?"]],
  ["curvature", ["How is the loss curved?"]],
  ["learning_coefficient", ["How much has the model committed to?"]],
  ["gradient_noise", ["How much of the gradient is noise?"]],
  ["trajectories", ["Which targets are learned when?"]],
  ["connectivity", ["Do two models share a basin?"]],
  ...METHOD_SECTIONS.last,
]);

/** A prefix keeps the name of a program's own analysis apart from the page's other ids. */
const anchorOf = (name) => (ANALYSES.has(name) ? name : `own-${encodeURIComponent(name)}`);

function analysisSection({ name, problem }, title, ...remarks) {
  const source = note(element("code", {}, `analysis/${name}.jsonl`), ...remarks);
  const cards = section(title, source, ...(problem ? [warning(`Its figures could not be read. ${problem}`)] : []));
  cards.parentNode.id = anchorOf(name);
  return cards;
}

/** Gives the whole width to each card of half of it that would have no neighbour. */
function widenLoneCards(cards) {
  const isHalf = (node) => node?.classList.contains("half");
  for (let node = cards.firstChild; node; node = node.nextSibling) {
    if (isHalf(node) && isHalf(node.nextSibling)) node = node.nextSibling;
    else node.classList.remove("half");
  }
}

function showAnalysis(run, analysis) {
  const { name, rows, all_steps: allSteps } = analysis;
  const [question, addFigures] = ANALYSES.get(name) ?? [name];
  const steps = levels(rows, "step").length;
  const cards = analysisSection(
    analysis,
    question,
    name === "attention" ? " · maps rounded to 64 levels" : "",
    steps < allSteps ? ` · ${steps} of its ${allSteps} steps are shown, to keep this file small` : "",
  );
  const splits = levels(rows, "split");
  for (const split of splits) {
    const place = { cards, run, suffix: split == null || splits.join() === "held_out" ? "" : ` (${split})` };
    const ofSplit = where(rows, { split });
    addFigures?.(place, ofSplit);
    for (const declared of analysis.figures) {
      const selected = selectRows(declared, ofSplit);
      // A built-in figure may be of rows that only some models give, or of a column that an older table lacks. A
      // program's own figure is left out only where it is of another split, so that a mistake in it is shown.
      const isShown = ANALYSES.has(name)
        ? selected.some((row) => declared.y.some((key) => key in row))
        : selected.length > 0 || selectRows(declared, rows).length === 0;
      if (isShown) declaredFigure(place, declared, ofSplit);
    }
  }
  widenLoneCards(cards);
}

function showPlainTable(analysis) {
  const { name, rows, all_rows: allRows } = analysis;
  const keys = columnsOf(rows);
  const cell = (value) => {
    if (value == null || typeof value === "number") return number(value);
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return text.length > 200 ? `${text.slice(0, 200)}…` : text;
  };
  const cut = rows.length < allRows ? ` · the first ${number(rows.length)} of its ${number(allRows)} rows` : "";
  const cells = rows.map((row) => keys.map((key) => cell(Object.hasOwn(row, key) ? row[key] : null)));
  analysisSection(analysis, name, cut).append(element("div", { class: "card" }, table(keys, cells)));
}

function showAnalyses(run, analyses) {
  const builtIn = [...ANALYSES.keys()].flatMap((name) => where(analyses, { name })).filter(({ rows }) => rows.length);
  const own = analyses.filter(({ name }) => !ANALYSES.has(name)).sort((a, b) => a.name.localeCompare(b.name));
  const drawn = [...builtIn, ...own.filter((analysis) => analysis.figures.length && analysis.rows.length)];
  const links = drawn.map(({ name }) => element("a", { href: `#${anchorOf(name)}` }, name));
  if (links.length > 1) document.querySelector("header").append(element("nav", {}, "Inside the model:", ...links));
  for (const analysis of drawn) showAnalysis(run, analysis);
  for (const analysis of own) if (!drawn.includes(analysis)) showPlainTable(analysis);
}
