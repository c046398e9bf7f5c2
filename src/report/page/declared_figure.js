// Draws a figure that an analysis declares as data (`abrupt::Figure`), or says why its table does not allow that.

const NEAR_CHANCE = 1.5; // times the chance level; the scores of untrained heads spread about this far

function selectRows(declared, rows) {
  const wanted = Object.entries(declared.where ?? {});
  return rows.filter((row) => wanted.every(([key, values]) => [values].flat().includes(row[key] ?? null)));
}

/** The columns whose numbers are drawn. The others only say where. */
const measuresOf = ({ kind, y, color }) => (kind === "heat_map" ? [color] : [...y, color].filter(Boolean));

/** Why the figure cannot be drawn from `all`, the rows of its table, if it cannot. */
function objectionTo(declared, all) {
  const { kind, x, y, series: splitter, style, color, menu, where: wanted } = declared;
  const columns = columnsOf(all);
  const missing = [x, ...y, splitter, style, color, menu, ...Object.keys(wanted ?? {})].find(
    (key) => key && !columns.includes(key),
  );
  if (missing) return `The table has no column “${missing}”. It has ${columns.join(", ")}.`;
  const rows = selectRows(declared, all);
  if (rows.length === 0) return `No row has ${JSON.stringify(wanted)}.`;
  const numeric = [...measuresOf(declared), ...(declared.log_x ? [x] : [])];
  const unfit = numeric.find((key) => !isNumeric(rows, key) || valuesIn(rows, [key]).length === 0);
  if (unfit) return `The column “${unfit}” does not hold numbers, one to a row.`;
  if (kind === "scatter") return "";
  const keys = ["step", x, splitter, style, menu, ...(kind === "heat_map" ? y : [])].filter(Boolean);
  const places = distinct(rows.map((row) => JSON.stringify(keys.map((key) => row[key]))));
  if (places.length === rows.length) return "";
  return `Several rows have the same ${distinct(keys).join(" and ")}. Tell them apart with series, menu or where.`;
}

/** How many times its column `chance` a row's value is, or NaN without that column. */
const timesChance = (declared, row) => (row.chance > 0 ? row[measuresOf(declared)[0]] / row.chance : NaN);

/** Adds the figure's menu, which opens furthest above chance. Returns a function that keeps the chosen ones of rows. */
function addMenu(figure, declared) {
  const { menu, where: wanted } = declared;
  if (!menu) return (rows) => rows;
  const last = where(figure.rows, { step: figure.steps.at(-1) });
  const most = largest(last.map((row) => timesChance(declared, row)));
  const first = last.find((row) => timesChance(declared, row) === most)?.[menu];
  const found = orderedLevels(figure.rows, menu);
  const values = Array.isArray(wanted?.[menu]) ? wanted[menu].filter((value) => found.includes(value)) : found;
  const chosen = figure.choice(words(menu), values.map(String), String(first));
  return (rows) => rows.filter((row) => String(row[menu] ?? null) === chosen());
}

/** Adds the choice of a group of positions. Returns a function that gives the declaration with that group's columns. */
function addGroups(figure, declared) {
  const measures = measuresOf(declared);
  const grouped = figure.group(...measures);
  const inGroup = (key) => (measures.includes(key) ? grouped(key) : key);
  return () => ({ ...declared, y: declared.y.map(inGroup), color: inGroup(declared.color) });
}

/** The last step, or one before the drop where the last would compare the final model with itself. */
function openingStep(declared, { rows, steps, drop }) {
  const last = where(rows, { step: steps.at(-1), final_step: steps.at(-1) });
  if (distinct(valuesIn(last, measuresOf(declared))).length !== 1) return steps.at(-1);
  return steps.findLast((step) => step <= (drop?.start ?? 0)) ?? steps[0];
}

/** The sentence that replaces a figure with nothing to show, or "" if the figure has something to show. */
function whyEmpty(declared, rows, isBuiltIn) {
  const measures = measuresOf(declared);
  const isOfGroup = (key) => !key.endsWith("_se") && measures.some((measure) => key.startsWith(`${measure}_`));
  const keys = [...measures, ...columnsOf(rows).filter((key) => isOfGroup(key) && isNumeric(rows, key))];
  if (isOnlyNoise(rows, keys, isBuiltIn && !declared.log_y ? ROUNDING : 0)) {
    return `No value of ${measures.join(" or ")} differs from 0 by more than its error.`;
  }
  if (isBuiltIn && rows.every((row) => timesChance(declared, row) < NEAR_CHANCE)) {
    return `No value reaches ${NEAR_CHANCE} times its chance level.`;
  }
  const isSelfComparison = rows.every((row) => row.step === row.final_step);
  if (isBuiltIn && isSelfComparison && distinct(valuesIn(rows, measures)).length === 1) {
    return "Only the final model was analysed, so there is no other checkpoint to compare it with.";
  }
  return "";
}

/** A built-in caption without its sentences on curves, which a figure of one step does not have. */
function withoutCurves(caption) {
  const sentences = caption.split(/(?<=\.) /);
  return sentences.filter((sentence) => !/\b(lines?|amber|rises|falls)\b/.test(sentence)).join(" ");
}

function declaredFigure(place, declared, all) {
  const { kind, title, caption, x } = declared;
  const objection = objectionTo(declared, all);
  if (objection) {
    card(place.cards, title + place.suffix, warning(`This figure cannot be drawn. ${objection}`));
    return;
  }
  const selected = selectRows(declared, all);
  const emptiness = whyEmpty(declared, selected, place.isBuiltIn);
  if (emptiness) {
    omitFigure(place, title, emptiness);
    return;
  }
  const isOverSteps = kind === "lines" && x === "step";
  const oneStepCaption = isOverSteps && place.isBuiltIn ? withoutCurves(caption) : caption;
  const hasPoints = kind === "lines" || kind === "scatter";
  const figure = new AnalysisFigure(place, selected, { title, caption, oneStepCaption, half: hasPoints });
  const current = addGroups(figure, declared);
  const chosen = addMenu(figure, declared);
  const bands = () => (hasPoints && x === "step" ? figure.drops.map((drop) => dropBand(place.run, drop)) : []);
  const plot = (rows, held, width) => {
    const { data, layout } = PLOTS[kind](current(), { rows: chosen(rows), held: chosen(held) }, width);
    return { data, layout: { showlegend: data.length > 1 && data.length <= MOST_NAMED, shapes: bands(), ...layout } };
  };

  if (isOverSteps && (!declared.log_x || figure.steps.length === 1)) {
    figure.throughTraining(() => {
      const [shown, rows] = [current(), chosen(figure.rows)];
      return { key: shown.y[0], lines: declaredSeries(shown, rows), yaxis: measureAxis(shown, rows) };
    });
  } else if ([x, ...declared.y, declared.series, declared.color].includes("step")) {
    figure.show((width) => plot(figure.rows, figure.rows, width));
  } else {
    figure.atStep((rows, width) => plot(rows, figure.steadyRows(), width), openingStep(declared, figure));
  }
}
