// What happened, in words and numbers, and the settings under which it did.

const setting = (run, key) => run.config.find(([name]) => name === key)?.[1];
const isLog = (run) => run.config.length === 0;
const statusOf = (run) => element("span", { class: `status ${run.status}` }, run.status);

/** The floor nearest to a level, if one is within a tenth of it. */
function floorAt(run, metric, level) {
  const distance = (floor) => Math.abs(level / floor.value - 1);
  const near = run.floors.filter((floor) => floor.metric === metric && distance(floor) < 0.1);
  return near.sort((a, b) => distance(a) - distance(b))[0];
}

/** A sentence on where the last value stands among the floors that were measured, if any were. */
function describeStanding(run, metric) {
  const measured = run.floors.filter((floor) => floor.metric === metric && "standard_error" in floor);
  const sides = measured.map(({ name, value }) => `${run.last[metric] < value ? "below" : "above"} “${name}”`);
  return sides.length ? [`It ends at ${number(run.last[metric])}, ${sides.join(" and ")}.`] : [];
}

/** The point of the curve at which a drop is all but over. `drop.after` is a level that it may reach much later. */
function endOfDrop(run, { metric, end, before, after }) {
  const curve = curveOf(run, metric);
  const isOver = (step, index) => step >= end && (curve.values[index] - before) / (after - before) > 0.9;
  const step = curve.steps.find(isOver) ?? end;
  return { step, value: valueAt(curve, step) };
}

function describeDrop(run, drop) {
  const end = endOfDrop(run, drop);
  const floor = floorAt(run, drop.metric, drop.before);
  return (
    `${drop.metric} stayed near ${number(drop.before)}${floor ? `, the level of “${floor.name}”,` : ""} ` +
    `from step ${number(drop.plateau_start)} to ${number(drop.start)}, ` +
    `then ${drop.after < drop.before ? "fell" : "rose"} to ${number(end.value)} by step ${number(end.step)}.`
  );
}

function story(run) {
  if (run.status === "imported") return "This model was imported, and has not been trained here.";
  const metric = mainMetric([run]);
  const [first, ...later] = dropsOf(run, metric);
  const sentences = [];
  if (first) sentences.push(describeDrop(run, first));
  else if (run.last.step != null) sentences.push(`No drop in ${metric} up to step ${number(run.last.step)}.`);
  else sentences.push("No metrics have been recorded.");
  if (later.length) sentences.push(`Later drops: step ${later.map((drop) => number(drop.step)).join("; step ")}.`);
  sentences.push(...describeStanding(run, metric));
  if (run.divergence) {
    const { step, before, after } = run.divergence;
    sentences.push(`${metric} diverged at step ${number(step)}, from ${number(before)} to ${number(after)}.`);
  }
  if (Number.isFinite(run.diverged_at)) sentences.push(`The loss was not finite at step ${number(run.diverged_at)}.`);
  if (run.status === "interrupted") sentences.push("Training was stopped early, and can be resumed.");
  if (run.status === "running") sentences.push("Training had not ended when this report was written.");
  return sentences.join(" ");
}

const leadOf = (run) => element("p", { class: "lead" }, story(run));

function headline(run, hasLead) {
  const isImported = run.status === "imported";
  const which = isImported ? "" : run.status === "finished" ? "final " : "last ";
  const [drop] = dropsOf(run, mainMetric([run]));
  const scores = run.curves.map((curve) => curve.metric).filter((metric) => /^(loss|accuracy)(_|$)/.test(metric));
  const whole = curveOf(run, "exact_match") ? ["exact_match"] : [];
  const metrics = distinct([...leadingMetrics([run]), ...whole, ...scores]).slice(0, 4);
  const planned = Number(setting(run, "train.steps"));
  const done = run.last.step ?? 0;
  const facts = [
    ...(drop ? [[`${dropWord(drop)} at step`, number(drop.step)]] : []),
    ...metrics.map((metric) => [which + metric, number(run.last[metric])]),
    ...(isImported ? [] : [["steps", done < planned ? `${number(done)} of ${number(planned)}` : number(done)]]),
    ...(run.last.seconds && !isImported ? [["training time", duration(run.last.seconds)]] : []),
  ];
  const [task, model, optimizer] = ["task", "model", "optimizer"].map((part) => setting(run, `${part}.type`));
  const sizes = ["layers", "heads", "width"]
    .filter((key) => setting(run, `model.${key}`) !== undefined)
    .map((key) => `${key} ${setting(run, `model.${key}`)}`);
  const sized = sizes.length ? `${model} (${sizes.join(", ")})` : model;
  const seed = setting(run, "seed");
  const isSeries = run.record.some(([name]) => name === "first_weights.imported.last_step");
  const parts = [task, sized, ...(isSeries || isImported ? [] : [optimizer, seed && `seed ${seed}`])];
  return [
    element("div", { class: "heading" }, element("h1", {}, run.name), statusOf(run)),
    ...(isLog(run) ? [] : [note(parts.filter(Boolean).join(" · "))]),
    ...(hasLead ? [leadOf(run)] : []),
    definitions("facts", facts),
  ];
}

/** The keys of `part`, "config" or "record": as pairs where all runs agree, and as rows of values where they do not. */
function compareSettings(runs, part) {
  const maps = runs.map((run) => new Map(run[part]));
  const keys = distinct(maps.flatMap((map) => [...map.keys()]));
  const rows = keys.map((key) => [key, ...maps.map((map) => map.get(key) ?? "–")]);
  const agree = (row) => distinct(row.slice(1)).length === 1;
  return { shared: rows.filter(agree).map((row) => row.slice(0, 2)), differing: rows.filter((row) => !agree(row)) };
}

const swatchStyle = ({ color, dash }) =>
  `color: ${color}; border-top-style: ${{ solid: "solid", dot: "dotted", dash: "dashed" }[dash]}`;

function runName(run, index) {
  return element("span", {}, element("span", { class: "swatch", style: swatchStyle(lineOf(index)) }), run.name);
}

function comparison(runs) {
  const metric = mainMetric(runs);
  const dropSteps = runs.map((run) => run.drops.find((drop) => drop.metric === metric)?.step);
  const found = dropSteps.filter((step) => step != null);
  const span = distinct([Math.min(...found), Math.max(...found)]).map(number);
  const when = span.length === 1 ? `at step ${span[0]}` : `between steps ${span[0]} and ${span[1]}`;
  const lead = found.length ? `${found.length} of ${runs.length} runs, ${when}` : "none of the runs";
  const { differing } = compareSettings(runs, "config");
  const inline = differing.length > 4 ? [] : differing;
  const rows = runs.map((run, index) => [
    runName(run, index),
    ...inline.map((row) => row[index + 1]),
    statusOf(run),
    ...[run.last.step, dropSteps[index], run.last[metric]].map(number),
  ]);
  const headings = ["run", ...inline.map(([key]) => key), "status", "steps", "drop at step", `last ${metric}`];
  const more =
    differing.length > inline.length ? [note(`Their configs differ in ${differing.length} keys; see below.`)] : [];
  return [
    element("h1", {}, `Comparison of ${runs.length} runs`),
    element("p", { class: "lead" }, `${metric} has a drop in ${lead}.`),
    element("div", { class: "card" }, table(headings, rows), ...more),
  ];
}

function showOverview(runs, hasLead) {
  const parts = runs.length === 1 ? headline(runs[0], hasLead) : comparison(runs);
  document.querySelector("main").append(element("header", {}, ...parts));
  document.title = `${document.querySelector("h1").textContent} · abrupt`;
}

function showSettings(runs, addSection) {
  if (runs.every(isLog)) return;
  const cards = addSection("Settings");
  for (const [part, file] of [
    ["config", "config.json"],
    ["record", "run.json"],
  ]) {
    const { shared, differing } = compareSettings(runs, part);
    if (differing.length) card(cards, `${file}: differences`, table(["key", ...runs.map(runName)], differing));
    card(cards, runs.length === 1 ? file : `${file}: in common`, definitions("settings", shared));
  }
}
