// The results of a fit's specification tests, as numbers that depend on no estimator's state.
//
// An estimator fills in the tests that it runs. Every default means that nothing was found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/noise_terms.h"
#include "core/numerics/significance.h"
#include "core/residuals/estimator_state.h"

namespace driftfield {

// A significant difference between segments of the data.
struct StructuralBreak {
  enum class Segments { kThirdsOfDataset, kThirdsOfEachTrack, kBeforeAndAfterAppend };
  enum class Quantity { kDrift, kDiffusion };

  Segments segments;
  Quantity quantity;
  TestResult test;  // kDrift: a chi-square. kDiffusion: the largest variance over the smallest.
};

// The sites whose drift differs from that of their unit.
struct SiteHeterogeneity {
  std::vector<int> coordinates;  // By decreasing chi-square.
  TestResult test;               // The chi-square of all sites if significant, or of the first.
};

// The residuals of `coordinate` depend on `input`, which is not among its inputs.
struct MissingInput {
  int coordinate = 0;
  int input = 0;
  TestResult test;  // A score test's chi-square.
};

// One output of one unit, pooled over its sites. Each test's comment gives its statistic.
struct OutputDiagnostics {
  std::string name;  // Equation::subject.

  double measurement_variance = 0;
  TestResult measurement_fraction;  // The measurement noise's fraction of the residual variance.
  TestResult diffusion_relative_error;  // The standard error of D over D.

  TestResult lag1_autocorrelation;  // Of the residuals.
  TestResult max_autocorrelation;   // Its largest magnitude over the first few lags.
  TestResult long_run_variance;     // The residuals' long-run variance over their variance.
  TestResult lag_dependence;        // The chi-square that moving averages of the state explain.

  TestResult decorrelation;   // 1 - the lag-1 autocorrelation of the values.
  TestResult increment_size;  // The RMS increment over the coordinate's standard deviation.
  TestResult smoothing_bias;  // The RMS smoothing bias over the RMS of the other errors.

  bool is_drift_zero = false;  // The equation has no significant term.

  std::optional<StructuralBreak> structural_break;
  TestResult volatility_clustering;  // The squared residuals' long-run variance ratio.

  TestResult variance_deficit;  // The steps' mean variance rate over that of the total time.
  TestResult excess_residual;   // The residual variance over that of a linear regression.
  TestResult excess_diffusion;  // The variance that D gives a step over that of the increments.

  SiteHeterogeneity site_heterogeneity;
  TestResult cross_site_variance;  // The variance of the sites' sum over the sum of variances.

  bool is_pure_jump = false;
  std::optional<Jumps> jumps;
  std::vector<Boundary> boundaries;  // Those of the intervals that simulations enforce.
  std::vector<ExclusionInterval> exclusion_intervals;
};

struct Diagnostics {
  std::vector<OutputDiagnostics> outputs;
  std::vector<MissingInput> missing_inputs;  // By decreasing chi-square.
  std::int64_t outlier_step_count = 0;
  bool has_too_few_step_pairs = false;  // For the tests of autocorrelation.
};

}  // namespace driftfield
