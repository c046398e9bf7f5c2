// A figure of an analysis's table, drawn at one step or through training.

/** A figure of `rows`, part of the table of one of a run's analyses. */
class AnalysisFigure extends Figure {
  /** `oneStepCaption` replaces a caption that speaks of lines, if the rows are of one step. */
  constructor({ cards, run, suffix }, rows, { title, caption, oneStepCaption = caption, half }) {
    super(cards, { title: title + suffix, caption: levels(rows, "step").length > 1 ? caption : oneStepCaption, half });
    this.run = run;
    this.rows = rows;
    this.steps = levels(rows, "step");
    this.drops = dropsOf(run, mainMetric([run]));
    [this.drop] = this.drops;
  }

  /**
   * Adds a choice among the task's groups of positions over which all of `keys` are taken, at first the watched one.
   * Returns a function that gives the column of a key, by default the first.
   */
  group(...keys) {
    const columns = columnsOf(this.rows);
    const ofTask = this.run.curves.flatMap(({ metric }) => metric.match(/^loss_(.+)/)?.[1] ?? []);
    const groups = ofTask.filter((name) => keys.every((key) => columns.includes(`${key}_${name}`)));
    const watched = groups.find((name) => mainMetric([this.run]).endsWith(`_${name}`));
    const group = this.choice("positions", ["all", ...groups], watched);
    return (key = keys[0]) => (group() === "all" ? key : `${key}_${group()}`);
  }

  phase(step) {
    if (!this.drop) return "";
    if (step < this.drop.plateau_start) return " · before the plateau";
    if (step <= this.drop.start) return " · on the plateau";
    return step < this.drop.end ? " · in the drop" : " · after the drop";
  }

  /** The rows that a steady axis should hold: those of the shown step, and all from the plateau on. */
  steadyRows() {
    return this.rows.filter(({ step }) => step === this.step() || step >= (this.drop?.plateau_start ?? 1));
  }

  steadyValues(key) {
    return column(this.steadyRows(), key);
  }

  /** Shows `draw(rows, width)` for the rows of the step that a slider chooses. */
  atStep(draw, first = this.steps.at(-1)) {
    const describe = (step) => (this.run.status === "imported" ? "" : `step ${number(step)}${this.phase(step)}`);
    const step = this.slider(this.steps, first, describe);
    this.show((width) => draw(where(this.rows, { step: step() }), width));
  }

  /**
   * Shows `draw(width)`, `{key, lines, yaxis, shapes, height}`: column `key`, or its own, of each line's rows. A table
   * of one step has no lines to draw, and gets bars or a heat map.
   */
  throughTraining(draw) {
    if (this.steps.length === 1) {
      this.atStep((_, width) => oneStepPlot(draw(width), width));
      return;
    }
    showThroughTraining(this, [this.run], (width) => {
      const { key, lines, yaxis = axis(key), shapes = [], height } = draw(width);
      const data = lines.map(({ name, rows, line, key: own = key, ...more }) => {
        const trace = rowSeries(name, rows, "step", own, line);
        if (this.steps.length > 4 || more.mode) return { ...trace, marker: { ...trace.marker, size: 4 }, ...more };
        // Nothing is known between so few steps, so the points speak and the lines only join them.
        const symbol = line.color === REFERENCE.color ? "diamond" : (SYMBOLS[COLOURS.indexOf(line.color)] ?? "circle");
        const marker = { color: line.color, size: 8, symbol: line.dash === "dot" ? `${symbol}-open` : symbol };
        return { ...trace, line: { ...line, width: 1, dash: "2px,3px" }, marker, cliponaxis: false, ...more };
      });
      const bands = this.drops.map((drop) => dropBand(this.run, drop));
      const isError = /^(loss|copy_error)/.test(key) && yaxis.type !== "log";
      if (isError) Object.assign(yaxis, { range: undefined, ...framed(data, this.drops) });
      const hovermode = lines.length > 12 ? "closest" : "x unified";
      const showlegend = lines.filter((line) => line.showlegend !== false).length <= MOST_NAMED;
      return { data, layout: { height, yaxis, shapes: [...bands, ...shapes], showlegend, hovermode } };
    });
  }
}

/** Puts a sentence above the section's figures, in place of a figure that would show nothing. */
function omitFigure({ cards, suffix }, title, reason) {
  cards.before(note(`“${title}${suffix}” is not drawn. ${reason}`));
}
