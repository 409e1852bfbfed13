// Fits a problem, and compares the result with its truth.
#pragma once

#include <string>

#include "tests/bench/calibration/problem.h"

namespace driftfield::calibration {

struct Score {
  bool is_refused = false;    // With a message on the data, such as too few rows.
  bool is_breakdown = false;  // A numerical failure, or a result that is not finite.
  // The drift is over 3.5 standard errors off at over half of the points or, with 200 steps or
  // more, a coordinate's D is off by a factor of 2 at over half of them.
  bool is_wrong = false;
  bool names_cause = false;        // A verdict names one of the problem's traits, or a poor fit.
  bool has_false_verdict = false;  // A verdict names something that the problem does not have.
  double coverage = NAN;           // Of the drift's 95% intervals.
  std::string details;

  bool is_silent_failure() const { return is_wrong && !names_cause; }
};

Score FitAndScore(const Problem& problem);

}  // namespace driftfield::calibration
