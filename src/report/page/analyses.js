// A section for each analysis of a run.

/** The question of each built-in analysis, and what draws those of its figures that cannot be declared. */
const ANALYSES = new Map([
  ...METHOD_SECTIONS.first,
  ["copying", ["Does the model only repeat its input?"]],
  ["circuit", ["When does each edge of the circuit form?", circuitFigures]],
  ["attention", ["Where does each head look?", attentionFigures]],
  ["ablation", ["Which heads does it need?", ablationFigures]],
  ["composition", ["Which heads can read from which?"]],
  ["direct_attribution", ["Which parts write the answer?"]],
  ["patching", ["Which layers carry the answer?", patchingFigures]],
  ["transplant", ["Which component holds what was learned?"]],
  ["probes", ["What can be read from each layer?"]],
  ["embeddings", ["How are tokens and positions laid out?", embeddingFigures]],
  ["fourier", ["Which frequencies does the model use?"]],
  ["baseline", ["Is it better than nuclear-norm minimization?", baselineFigures]],
  ["generalization", ["Does it work on other matrices?", generalizationFigures]],
  ["geometry", ["What moves, and when?", geometryFigures]],
  ["signatures", ["What changes while the loss stands still?"]],
  ["logit_lens", ["Which layer has the answer?"]],
  ["attribution", ["Which heads carry the answer?"]],
  ["loss_credit", ["Which parts did the learning?"]],
  ["curvature", ["How is the loss curved?"]],
  ["learning_coefficient", ["How much has the model committed to?"]],
  ["gradient_noise", ["How much of the gradient is noise?"]],
  ["trajectories", ["Which targets are learned when?"]],
  ["connectivity", ["Do two models share a basin?"]],
  ...METHOD_SECTIONS.last,
]);

/** The questions that replace those about training when an analysis has a single step. */
const ONE_STEP_QUESTIONS = new Map([
  ["circuit", "Which edges matter most?"],
  ["geometry", "How large are the weights and the gradients?"],
  ["signatures", "Which known patterns does it show?"],
]);

/** A prefix keeps the name of a program's own analysis apart from the page's other ids. */
const anchorOf = (name) => (ANALYSES.has(name) ? name : `own-${encodeURIComponent(name)}`);

const analysisLink = (name) => foldLink(anchorOf(name), name);

function analysisSection({ name, problem }, title, ...remarks) {
  const source = note(element("code", {}, `analysis/${name}.jsonl`), ...remarks);
  const cards = foldedSection(
    title,
    source,
    ...(problem ? [warning(`Its figures could not be read. ${problem}`)] : []),
  );
  const section = cards.closest("section");
  section.id = anchorOf(name);
  if (title !== name) section.querySelector("summary").append(element("code", { class: "muted" }, name));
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

/**
 * Some tables number a transformer's hidden states in their column `layer`: 0 is the embedding, and L + 1 the state
 * after block L. In a figure "layer L" is always block L, so those rows get names in place of their numbers.
 */
function withStateNames(rows) {
  const isAfterBlock = ({ layer, hook }) => hook?.startsWith(`blocks.${layer - 1}.`) && hook.endsWith("resid_post");
  if (!rows.some(isAfterBlock)) return rows;
  const stateName = (state) => (state === 0 ? "embedding" : `after layer ${state - 1}`);
  return rows.map((row) => (row.hook ? { ...row, layer: stateName(row.layer) } : row));
}

/** The rows with "head 1.2" for a `writer` or `reader` such as `blocks.1.attn.2.q`. */
function withNodeTitles(rows) {
  const titled = (row, key) => row[key] && { [key]: parseNode(row[key], {}).title };
  return rows.map((row) => ({ ...row, ...titled(row, "writer"), ...titled(row, "reader") }));
}

function isShown(declared, { isBuiltIn }, ofSplit, rows) {
  const selected = selectRows(declared, ofSplit);
  // A program's own figure is left out only where it is of another split, so that a mistake in it is shown.
  if (!isBuiltIn) return selected.length > 0 || selectRows(declared, rows).length === 0;
  if (levels(selected, "step").length === 1 && declared.title.endsWith("through training")) return false;
  // A built-in figure may be of rows that only some models give, or of a column that an older table lacks.
  return selected.some((row) => declared.y.some((key) => key in row));
}

function plainTable(cards, { plain_rows: rows, all_rows: allRows }) {
  const keys = columnsOf(rows);
  const cell = (value) => {
    if (value == null || typeof value === "number") return number(value);
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return text.length > 200 ? `${text.slice(0, 200)}…` : text;
  };
  const cells = rows.map((row) => keys.map((key) => cell(Object.hasOwn(row, key) ? row[key] : null)));
  const title = rows.length < allRows ? `The first ${number(rows.length)} of ${number(allRows)} rows` : "Table";
  card(cards, title, table(keys, cells));
}

function showAnalysis(run, analysis) {
  const { name, all_steps: allSteps } = analysis;
  const isBuiltIn = ANALYSES.has(name);
  const isPlain = !isBuiltIn && analysis.figures.length === 0;
  const { rows: stored, figures: declarations } =
    isPlain && !analysis.problem ? defaultFigures(analysis.rows) : analysis;
  const rows = isBuiltIn ? withStateNames(stored) : stored;
  const [question, addFigures] = ANALYSES.get(name) ?? [name];
  const steps = levels(rows, "step").length;
  const cards = analysisSection(
    analysis,
    (steps === 1 && ONE_STEP_QUESTIONS.get(name)) || question,
    name === "attention" ? " · maps rounded to 64 levels" : "",
    steps > 0 && steps < allSteps ? ` · ${steps} of its ${allSteps} steps are shown, to keep this file small` : "",
  );
  const splits = levels(rows, "split");
  for (const split of splits) {
    const suffix = split == null || splits.join() === "held_out" ? "" : ` (${split})`;
    const place = { cards, run, suffix, isBuiltIn };
    addFigures?.(place, where(rows, { split }));
    const ofSplit = where(isBuiltIn ? withNodeTitles(rows) : rows, { split });
    for (const declared of declarations) {
      if (isShown(declared, place, ofSplit, rows)) declaredFigure(place, declared, ofSplit);
    }
  }
  if (isPlain) plainTable(cards, analysis);
  widenLoneCards(cards);
}

/** The analyses that get a section, in the page's order: the built-in ones, then a program's own. */
function inPageOrder(analyses) {
  const builtIn = [...ANALYSES.keys()].flatMap((name) => where(analyses, { name })).filter(({ rows }) => rows.length);
  const own = analyses.filter(({ name }) => !ANALYSES.has(name)).sort((a, b) => a.name.localeCompare(b.name));
  return [...builtIn, ...own];
}

function showAnalyses(run, analyses) {
  const links = analyses.map(({ name }) => analysisLink(name));
  if (links.length > 1) document.querySelector("header").append(element("nav", {}, "Inside the model:", ...links));
  for (const analysis of analyses) showAnalysis(run, analysis);
}
