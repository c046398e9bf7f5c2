#pragma once

#include <cstddef>

/// What separates a drop from its look-alikes. The values were chosen on the families of curves in the tests and on
/// real runs. A *height* is what a bend falls from its corner to its last knot, and the *total* is `total_fall`.
namespace abrupt::threshold {

// A plateau.
constexpr size_t plateau_rows = 3;            // two rows make a line, whatever the curve
constexpr double plateau_length = 1.0 / 20;   // of the steps so far; a shorter one is a waver within a fall
constexpr double long_plateau = 1.0 / 3;      // of the steps so far
constexpr double after_first_rows = 2.0 / 3;  // of the total, which must follow a plateau of only the first three rows

// A large fall.
constexpr double relative_height = 0.06;  // of the loss or of a perfect accuracy; a cut in the rate often gives less
constexpr double minor_height = 0.05;     // of the total; less is a ripple on a converged curve
constexpr double stage_height = 0.2;      // of the total, for a stage after a short plateau
constexpr double main_height = 0.3;       // of the total, for a main drop
constexpr double loss_ratio = 3;          // before over after; a logarithmic axis shows such a fall at any height
constexpr double rounding_units = 2.5;    // of the values' resolution; rounding alone makes steps of one or two
// A curve that does nothing but one clean fall may have an offset that means nothing, so it needs no relative height.
constexpr double sole_height = 0.8;      // of the curve's range
constexpr double sole_deviations = 100;  // of the noise

// A fast fall: its change in as many steps again, at the speed of its first half. A creep is slower.
constexpr double accuracy_pace = 0.15;  // of a perfect accuracy
constexpr double loss_pace = 0.1;       // of the loss, which has a floor that no model passes

// Progress: the curve gets below its earlier best by either of the first two.
constexpr double progress_of_height = 0.6;
constexpr double progress_of_best = 0.25;
constexpr double lost_on_plateau = 0.1;  // of the height; a plateau that lost more ground is a spike

// A lasting fall.
constexpr double time_down = 0.7;  // of the steps that follow it, which leaves room for spikes
/// Of the loss or of a perfect accuracy: the height of a drop that a longer spike may follow. Noise makes smaller ones.
constexpr double height_despite_spike = 0.2;

// A clear corner, in standard deviations of the noise. A curve has room for many more small falls than large ones, so
// chance makes more of them.
constexpr double dominant_deviations = 3;
constexpr double main_deviations = 4.5;
constexpr double bump_deviations = 6.5;
constexpr double minor_deviations = 7.5;
// Chance seldom makes a dominant fall: one that is both of these.
constexpr double dominant_relative_height = 0.5;  // of the loss or of a perfect accuracy
constexpr double dominant_height = 0.6;           // of the total
/// Chance often makes a few quiet rows and a small step. The deviations are doubled where the square of the plateau's
/// rows times the relative height is this.
constexpr double weak_evidence = 0.4;

/// How sudden a fall must be. Each kind of drop has its own look-alike, and so its own shape.
struct Shape {
  double speedup;     ///< the speed of the fall's first half over the speed of the plateau
  double abruptness;  ///< the steps of the plateau over the steps of the fall's first half
};
constexpr Shape from_start = {3.3, 1.3};  // against a warm-up, which speeds up gradually
constexpr Shape unfinished = {3.3, 3.5};  // the same for a fall that goes on and on, against a creep
constexpr Shape bump = {1.3, 1.5};        // induction heads leave no flat plateau on a power law
constexpr Shape main_drop = {2.5, 0.7};   // a long plateau is evidence enough, even before a slow fall
constexpr Shape stage = {4, 2};           // against a waver within one fall

// Which shape applies.
constexpr double from_start_plateau = 0.5;  // of the steps so far
constexpr double from_start_fall = 0.25;    // of the height, which the curve may have fallen before that plateau
constexpr double finished_height = 0.75;    // of the loss or of a perfect accuracy; little is left to fall after that
constexpr double bump_plateau = 0.2;        // of the steps so far
constexpr size_t bump_rows = 2;             // in the fall, against one lucky row
constexpr double stage_flatness = 0.8;      // speedup times the plateau's part of the steps: a shorter one is flatter

// The opening fall: the smooth decay that follows a bend in it, over that bend's height.
constexpr double tail_after_warm_up = 1;     // after a flat plateau
constexpr double tail_after_shoulder = 0.5;  // after a sloping one, which is less evidence of a drop
constexpr double step_abruptness = 10;       // a step this abrupt is a drop whatever follows it

}  // namespace abrupt::threshold
