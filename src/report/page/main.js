// The page, from top to bottom.

const { runs, analyses, study } = JSON.parse(document.getElementById("data").textContent);
document.body.append(element("main", { "aria-busy": true }));

// A notebook shows one part alone: "curves", or the name of an analysis.
const { only } = document.documentElement.dataset;

if (study) {
  showStudy(study);
} else if (only === "curves") {
  showCurves(runs);
} else if (only) {
  showAnalyses(runs[0], where(analyses, { name: only }));
} else {
  showOverview(runs);
  showCurves(runs);
  showOtherMetrics(runs);
  showAnalyses(runs[0], analyses);
  showSettings(runs);
}

addEventListener("resize", fitFigures);
await fitFigures();
document.querySelector("main").setAttribute("aria-busy", false);
