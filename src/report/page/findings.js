// What the analyses found, in sentences.

/** Lists the sentences on the drop, then each analysis's, under a link to its section if `sections` has one. */
function showFindings(findings, sections) {
  const names = Object.keys(findings ?? {}).filter((name) => findings[name]?.sentences?.length);
  if (names.length === 0) return;
  names.sort((a, b) => (b === "drop") - (a === "drop") || a.localeCompare(b));
  const entries = names.map((name) => [
    where(sections, { name }).length ? analysisLink(name) : name,
    element("div", {}, ...findings[name].sentences.map((sentence) => element("p", {}, sentence))),
  ]);
  card(section(), "Findings", definitions("findings", entries));
}
