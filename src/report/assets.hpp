#pragma once

/// The files of `page/` and plotly.js, as text inside the library.
extern "C" {
extern const char abrupt_report_head[];
extern const char abrupt_report_style[];
extern const char abrupt_report_plotly[];
extern const char abrupt_report_script[];
}
