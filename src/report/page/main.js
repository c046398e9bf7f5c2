// The page, from top to bottom.

const { runs, analyses, findings, explanation, study } = JSON.parse(document.getElementById("data").textContent);
document.body.append(element("main", { "aria-busy": true }));

// A notebook shows one part alone: "curves", or the name of an analysis.
const { only } = document.documentElement.dataset;

if (study) {
  showStudy(study);
} else if (only === "curves") {
  showCurves(runs);
} else if (only) {
  if (only === "circuit") showCircuit(runs[0], analyses, findings?.circuit);
  showAnalyses(runs[0], inPageOrder(where(analyses, { name: only })));
  for (const fold of document.querySelectorAll("details")) fold.open = true;
} else {
  const [run] = runs;
  const sections = inPageOrder(analyses);
  const hasCurves = runs.some(({ status }) => status !== "imported");
  // The findings tell of the drop too, so the run's own account of the drop then stands with the curve.
  const isLeadBelow = hasCurves && run.status === "finished" && Boolean(findings?.drop);
  const addSection = sections.length ? foldedSection : section;
  showOverview(runs, !isLeadBelow);
  showFindings(findings, sections);
  showCircuit(run, analyses, findings?.circuit);
  showExplanation(explanation);
  if (hasCurves) showCurves(runs, ...(isLeadBelow ? ["Training", leadOf(run)] : []));
  showAnalyses(run, sections);
  if (hasCurves) showOtherMetrics(runs, addSection);
  showSettings(runs, addSection);
}

addEventListener("resize", fitFigures);
addEventListener("hashchange", () => unfold(location.hash.slice(1)));
await unfold(location.hash.slice(1));
