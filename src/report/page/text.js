// Words, numbers and tables. Users' text enters the page only through `element` and a plot only through `label`.

/** An element with attributes and children. A string among the children is text, never markup. */
function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Text for plotly, which reads tags, entities and %{variables} in what it is given. */
const label = (text) => String(text).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);

/** A whole number in full, any other to three digits, and a dash for a missing one. */
function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (Number.isSafeInteger(value)) return value.toLocaleString("en-US");
  return size < 1e-3 || size >= 1e6
    ? Number(value.toPrecision(3)).toExponential()
    : String(Number(value.toPrecision(3)));
}

/** A number for a cell of a heat map. */
const fixed = (value, decimals) => (value == null ? "" : (Number(value.toFixed(decimals)) || 0).toFixed(decimals));

function duration(seconds) {
  if (seconds < 120) return `${Number(seconds.toPrecision(seconds < 10 ? 2 : 3))} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const distinct = (values) => [...new Set(values)];
const largest = (values) => values.reduce((most, value) => (value > most ? value : most), 0);
const note = (...children) => element("p", { class: "muted" }, ...children);
const warning = (text) => element("p", { class: "warning", role: "note" }, text);

/** `rows` are lists of strings or elements. */
function table(headings, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const body = element("table", {}, line("th", headings), ...rows.map((cells) => line("td", cells)));
  return element("div", { class: "scroll" }, body);
}

function definitions(kind, pairs) {
  const entry = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  return element("dl", { class: kind }, ...pairs.map(entry));
}

/** Adds a grid for cards to the page, after a heading and notes if given, and returns it. */
function section(title, ...notes) {
  const cards = element("div", { class: "cards" });
  const heading = title ? [element("h2", {}, title)] : [];
  document.querySelector("main").append(element("section", {}, ...heading, ...notes, cards));
  return cards;
}

function card(cards, title, ...children) {
  cards.append(element("div", { class: "card" }, element("h3", {}, title), ...children));
}
