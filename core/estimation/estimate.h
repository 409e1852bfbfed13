// An estimator's result, to which Fit adds the supports, the counts and the data's profiles.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/model_data.h"
#include "driftfield/description.h"

namespace driftfield {

struct Estimate {
  std::vector<Unit> units;  // Without their support.
  Matrix noise_correlation;
  std::vector<Equation> equations;
  std::vector<Verdict> verdicts;
  PaperOptions paper_settings;
  std::int64_t long_step_count = 0;
  std::int64_t outlier_step_count = 0;
  std::optional<SolverSummary> solver_summary;
  int order = 1;
  MeasurementModel measurement;
  ColoredNoise colored_noise;
  std::string selection;
  // Of a given form.
  std::vector<Parameter> parameters;
  std::optional<double> log_likelihood;
  std::optional<EquationTest> equation_test;
};

}  // namespace driftfield
