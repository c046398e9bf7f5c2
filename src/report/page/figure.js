// A card with a plot, its controls and a button that saves it.

const INK = "#1f2933";
const GREY = "#6b7580";
const FONT = "Helvetica, Arial, sans-serif";
// Okabe and Ito's palette, which colour-blind readers can tell apart, without its faint yellow.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#767676"];
const DASHES = ["solid", "dot", "dash"];
const PAPER_WIDTH = 720;

/** The line of the index-th series. Past the last colour, dashes tell series apart. */
const lineOf = (index) => ({
  color: COLOURS[index % COLOURS.length],
  dash: DASHES[Math.floor(index / COLOURS.length) % DASHES.length],
  width: 2,
});

function axis(title, more = {}) {
  return {
    title: { text: label(title), standoff: 10, font: { size: 14 } },
    automargin: true,
    gridcolor: "#eef0f2",
    linecolor: "#aab1b9",
    tickcolor: "#aab1b9",
    showline: true,
    ticks: "outside",
    ticklen: 4,
    zeroline: false,
    exponentformat: "power",
    hoverformat: ".4~g",
    ...more,
  };
}

/** The options of an axis for `values` on a "linear" or "log" scale. Plotly's own logarithmic ticks are crowded. */
function scaled(type, values) {
  if (type === "linear") return { type };
  const positive = values.filter((value) => value > 0).sort((a, b) => a - b);
  const decades = Math.log10(positive.at(-1) / positive[0]);
  const ticks =
    decades > 0.7 && decades < 3 ? { dtick: "D2" } : { nticks: decades < 3 ? 6 : Math.min(Math.ceil(decades) + 1, 7) };
  return { type, ...ticks, ...(decades > 6 ? {} : { tickformat: ",~g" }) };
}

/** About how much higher than one line a legend is. Plotly would take that from the plot. */
function legendRoom(entries, width) {
  const widths = entries
    .filter((trace) => trace.name && trace.showlegend !== false)
    .map(({ name }) => 46 + 6.5 * name.length);
  if (widths.reduce((sum, entry) => sum + entry, 0) < width - 80) return 0;
  const perLine = Math.max(1, Math.floor((width - 80) / Math.max(...widths)));
  return 19 * (Math.ceil(widths.length / perLine) - 1);
}

const baseLayout = () => ({
  font: { family: FONT, size: 13, color: INK },
  paper_bgcolor: "white",
  plot_bgcolor: "white",
  margin: { l: 64, r: 26, t: 14, b: 46 },
  legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", traceorder: "normal", maxheight: 1 },
  hoverlabel: { bgcolor: "white", bordercolor: "#cfd4da", font: { family: FONT, color: INK }, namelength: -1 },
});

const figures = [];

class Figure {
  constructor(cards, { title, caption, half = false }) {
    const save = element("button", { title: "Save this figure as SVG" }, "Save SVG");
    save.onclick = () => this.save();
    this.title = title;
    this.revision = 1; // plotly keeps the reader's zoom until this changes
    this.controls = element("div", { class: "controls" }, save);
    this.plot = element("div", { class: "plot" });
    this.card = element(
      "figure",
      { class: half ? "card half" : "card", "aria-label": title },
      element("div", { class: "toolbar" }, element("h3", {}, title), this.controls),
      ...(caption ? [note(caption)] : []),
      this.plot,
    );
    cards.append(this.card);
  }

  /** Adds a choice among `options`, unless there is but one. Returns a function that gives the chosen one. */
  choice(name, options, first = null, changed = () => this.redraw()) {
    let chosen = options.includes(first) ? first : options[0];
    const control = element("div", { class: "control", role: "group", "aria-label": name }, element("span", {}, name));
    const choose = (option) => {
      chosen = option;
      this.revision++;
      changed(option);
    };
    if (options.length > 3 || options.join("").length > 24) {
      const list = element("select", { "aria-label": name }, ...options.map((option) => element("option", {}, option)));
      list.selectedIndex = options.indexOf(chosen);
      list.onchange = () => choose(options[list.selectedIndex]);
      control.append(list);
    } else {
      const buttons = options.map((option) => element("button", { "aria-pressed": option === chosen }, option));
      buttons.forEach((button, index) => {
        button.onclick = () => {
          for (const other of buttons) other.setAttribute("aria-pressed", other === button);
          choose(options[index]);
        };
      });
      control.append(...buttons);
    }
    if (options.length > 1) this.controls.lastChild.before(control);
    return () => chosen;
  }

  /** Adds a slider over `steps`, at `first`. Returns a function that gives its step. */
  slider(steps, first, describe) {
    const last = steps.length - 1;
    const input = element("input", { type: "range", max: last, value: steps.indexOf(first), "aria-label": "step" });
    const output = element("output", {}, describe(first));
    const step = () => steps[input.valueAsNumber];
    this.step = step;
    input.hidden = last === 0;
    input.oninput = () => {
      output.value = describe(step());
      this.redraw();
    };
    this.plot.before(element("div", { class: "control slider" }, input, output));
    return step;
  }

  /** Shows what `draw(width)` returns, `{data, layout}`, and calls it again whenever a control or the width changes. */
  show(draw) {
    this.draw = draw;
    figures.push(this);
  }

  contents(width) {
    const { data, layout } = this.draw(width);
    const entries = layout.showlegend === false ? [] : [...data, ...(layout.shapes ?? [])];
    const height = (layout.height ?? 340) + legendRoom(entries, width);
    return { data, layout: { ...baseLayout(), width, ...layout, height } };
  }

  get isFolded() {
    return this.card.closest("details:not([open])") !== null;
  }

  redraw() {
    if (this.isFolded) {
      this.width = null; // so that `fitFigures` draws the figure once its section is opened
      return;
    }
    const isFirst = !this.plot.layout;
    this.width = this.plot.clientWidth;
    const { data, layout } = this.contents(this.width);
    layout.uirevision = this.revision;
    layout.legend.uirevision = data.map((trace) => trace.name).join(); // hidden curves stay so while they are the same
    Plotly.react(this.plot, data, layout, { displayModeBar: false, showTips: false, doubleClick: false });
    if (!isFirst) return;
    this.plot.on("plotly_relayout", (change) => this.zoomed(change));
    this.plot.on("plotly_doubleclick", () => {
      this.revision++;
      this.unzoomed();
    });
  }

  zoomed() {}

  unzoomed() {
    this.redraw();
  }

  /** Saves what is shown, with its zoom and its hidden curves, at one width whatever the window's. */
  async save() {
    const { data, layout } = this.contents(PAPER_WIDTH);
    for (const [index, trace] of data.entries()) trace.visible = this.plot.data[index]?.visible;
    for (const [name, shown] of Object.entries(this.plot.layout)) {
      if (/^[xy]axis/.test(name) && shown.autorange === false && layout[name]) layout[name].range = shown.range;
    }
    const href = await Plotly.toImage({ data, layout }, { format: "svg", width: layout.width, height: layout.height });
    this.download(href);
  }

  download(href) {
    const name = this.step ? `${this.title} step ${this.step()}` : this.title;
    element("a", { href, download: `${name.replace(/[^\p{L}\p{N}_]+/gu, "-").toLowerCase()}.svg` }).click();
  }
}

/** Draws each unfolded figure whose width has changed, and lets the browser paint between them. */
async function fitFigures() {
  const main = document.querySelector("main");
  const nextToDraw = () => figures.find((figure) => !figure.isFolded && figure.width !== figure.plot.clientWidth);
  main.ariaBusy = true;
  for (let figure = nextToDraw(); figure; figure = nextToDraw()) {
    figure.redraw();
    await new Promise((resolve) => setTimeout(resolve));
  }
  main.ariaBusy = false;
}
