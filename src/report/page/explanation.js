// The result of `abrupt explain`: the step at which fresh seeds learn when they are handed one part of the final model.

/** A round distance between ticks that divides the steps up to `last` into at most five intervals. */
function tickDistance(last) {
  const decade = 10 ** Math.max(0, Math.floor(Math.log10(last / 5)));
  return [1, 2, 5, 10].map((factor) => factor * decade).find((distance) => 5 * distance >= last);
}

/** An element of a track from step `from` to step `to`, where the track ends at step `last`. A null step is past it. */
function trackMark(kind, last, from, to = from, text = "") {
  const [left, right] = [from, to].map((step) => (100 * (step ?? last)) / last);
  const width = from === to ? "" : `; width: ${right - left}%`;
  return element("span", { class: kind, style: `left: ${left}%${width}` }, text);
}

function partRow(name, part, control, last) {
  const { learned_step: median, low, high, learned, runs: count, helps, p } = part;
  const marks = [
    trackMark("control-interval", last, control.low, control.high),
    ...(control.learned_step == null ? [] : [trackMark("control-median", last, control.learned_step)]),
    trackMark(high == null ? "interval open" : "interval", last, low, high),
    ...(median == null ? [] : [trackMark("median", last, median)]),
  ];
  const interval = low == null ? "" : `95% interval from ${number(low)}${high == null ? "" : ` to ${number(high)}`}`;
  const title = [interval, p == null ? "" : `corrected p ${number(p)}`].filter(Boolean).join("; ");
  const outcome = [
    ...(median == null ? [] : [`step ${number(median)}`]),
    ...(learned < count ? [`${learned} of ${count} learn`] : []),
  ];
  return element(
    "div",
    { class: helps ? "part helps" : "part", title },
    element("span", {}, name),
    element("div", { class: "track" }, ...marks),
    element("span", {}, outcome.join(", "), ...(helps ? [" · ", element("strong", {}, "helps")] : [])),
  );
}

function showExplanation(explanation) {
  if (!explanation?.control || !explanation.parts) return;
  const { control, parts, findings: sentences = [] } = explanation;
  const last = 1.08 * largest([control, ...parts].flatMap((part) => [part.learned_step, part.low, part.high])) || 1;
  const distance = tickDistance(last);
  const steps = Array.from({ length: Math.floor(last / distance) + 1 }, (_, index) => index * distance);
  const ticks = steps.map((step) => trackMark("step", last, step, step, number(step)));
  card(
    section(),
    "What shortens the plateau?",
    note(
      "Fresh seeds were trained with one part of the final model handed over. A dot is the median step at which they " +
        "learn, and its line the 95% interval, dotted if it has no upper end. Grey is the control's interval.",
    ),
    partRow("nothing (the control)", control, control, last),
    ...parts.map((part) => partRow(part.name, part, control, last)),
    element("div", { class: "part" }, element("span"), element("div", { class: "track" }, ...ticks)),
    element("details", { class: "muted" }, element("summary", {}, "In words"), ...sentences.map((text) => note(text))),
  );
}
