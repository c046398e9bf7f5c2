// Sections that are closed until the reader opens them, by their heading, by a link or by the address's #anchor.

/** Adds a closed section to the page, and returns its grid for cards. Its figures are drawn when it is opened. */
function foldedSection(title, ...notes) {
  const cards = element("div", { class: "cards" });
  const fold = element("details", {}, element("summary", {}, element("h2", {}, title)), ...notes, cards);
  fold.ontoggle = fitFigures;
  document.querySelector("main").append(element("section", { class: "fold" }, fold));
  return cards;
}

/** Opens the section `id`, if there is one, and goes there once the figures have taken their room. */
async function unfold(id) {
  const fold = id ? document.getElementById(id)?.querySelector("details") : null;
  if (fold) fold.open = true;
  await fitFigures();
  fold?.scrollIntoView();
}

function foldLink(id, text) {
  const link = element("a", { href: `#${id}` }, text);
  link.onclick = (event) => {
    event.preventDefault(); // in a notebook's frame, the browser would resolve the link against the notebook's address
    location.hash = id;
    unfold(id);
  };
  return link;
}
