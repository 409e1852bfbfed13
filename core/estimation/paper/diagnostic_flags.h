// Tests for the two properties of the data that bias the paper's estimator most.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "driftfield/description.h"

namespace driftfield::paper {

// `rates` is n x 3: each window's increments, divided by their time steps.
bool HasMeasurementNoise(const MatrixView& rates);

// `motion` is the drift's RMS times the step, and `scale` the coordinate's spread.
bool IsCoarselySampled(double motion, double scale);

// The subjects that failed each test. Appending does not clear a flag.
struct DiagnosticFlags {
  explicit DiagnosticFlags(const std::vector<Verdict>& earlier);

  std::vector<Verdict> BuildVerdicts() const;

  std::set<std::string> noisy;
  std::set<std::string> coarse;
};

}  // namespace driftfield::paper
