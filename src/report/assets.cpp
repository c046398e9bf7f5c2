#include "report/assets.hpp"

#include "core/embed.hpp"

ABRUPT_EMBED(abrupt_report_head, ABRUPT_FILE(ABRUPT_PAGE "/head.html"));
ABRUPT_EMBED(abrupt_report_style, ABRUPT_FILE(ABRUPT_PAGE "/style.css"));
ABRUPT_EMBED(abrupt_report_plotly, ABRUPT_FILE(ABRUPT_PLOTLY_JS));

// One script, in which a file uses only those before it.
ABRUPT_EMBED(abrupt_report_script,                           //
             ABRUPT_FILE(ABRUPT_PAGE "/text.js")             //
             ABRUPT_FILE(ABRUPT_PAGE "/figure.js")           //
             ABRUPT_FILE(ABRUPT_PAGE "/folds.js")            //
             ABRUPT_FILE(ABRUPT_PAGE "/curves.js")           //
             ABRUPT_FILE(ABRUPT_PAGE "/overview.js")         //
             ABRUPT_FILE(ABRUPT_PAGE "/analysis_rows.js")    //
             ABRUPT_FILE(ABRUPT_PAGE "/declared_series.js")  //
             ABRUPT_FILE(ABRUPT_PAGE "/declared_plots.js")   //
             ABRUPT_FILE(ABRUPT_PAGE "/one_step.js")         //
             ABRUPT_FILE(ABRUPT_PAGE "/analysis_figure.js")  //
             ABRUPT_FILE(ABRUPT_PAGE "/declared_figure.js")  //
             ABRUPT_FILE(ABRUPT_PAGE "/default_figures.js")  //
             ABRUPT_FILE(ABRUPT_PAGE "/attention.js")        //
             ABRUPT_FILE(ABRUPT_PAGE "/heads.js")            //
             ABRUPT_FILE(ABRUPT_PAGE "/states.js")           //
             ABRUPT_FILE(ABRUPT_PAGE "/completion.js")       //
             ABRUPT_FILE(ABRUPT_PAGE "/circuit_layout.js")   //
             ABRUPT_FILE(ABRUPT_PAGE "/circuit_drawing.js")  //
             ABRUPT_FILE(ABRUPT_PAGE "/circuit.js")          //
             ABRUPT_FILE(ABRUPT_PAGE "/explanation.js")      //
             ABRUPT_METHOD_SCRIPTS                           //
                 ABRUPT_FILE(ABRUPT_PAGE "/analyses.js")     //
             ABRUPT_FILE(ABRUPT_PAGE "/findings.js")         //
             ABRUPT_FILE(ABRUPT_PAGE "/study_figures.js")    //
             ABRUPT_FILE(ABRUPT_PAGE "/study.js")            //
             ABRUPT_FILE(ABRUPT_PAGE "/main.js"));
