#include "core/estimation/paper/diagnostic_flags.h"

#include <cmath>

namespace driftfield::paper {

// Measurement noise gives increments a negative lag-1 correlation but, unlike fast mean reversion,
// no lag-2 correlation.
bool HasMeasurementNoise(const MatrixView& rates) {
  const Matrix centred = rates.rowwise() - rates.colwise().mean();
  const auto correlation = [&](Index other) {
    return centred.col(0).dot(centred.col(other)) /
           (centred.col(0).norm() * centred.col(other).norm());
  };
  return correlation(1) < -0.1 - 3 / std::sqrt(rates.rows()) && correlation(2) > correlation(1) / 4;
}

// The stencil's bias grows as the cube of this ratio.
bool IsCoarselySampled(double motion, double scale) { return motion > 0.25 * scale; }

DiagnosticFlags::DiagnosticFlags(const std::vector<Verdict>& earlier) {
  for (const Verdict& verdict : earlier) {
    (verdict.kind == VerdictKind::kMeasurementNoise ? noisy : coarse)
        .insert(verdict.subjects.begin(), verdict.subjects.end());
  }
}

std::vector<Verdict> DiagnosticFlags::BuildVerdicts() const {
  std::vector<Verdict> verdicts;
  if (!noisy.empty()) {
    verdicts.push_back(
        {VerdictKind::kMeasurementNoise,
         {noisy.begin(), noisy.end()},
         "The rows seem to carry measurement noise, which the paper's method mistakes for mean "
         "reversion and for diffusion. Cross-validation reduced that bias, but the drift estimate "
         "is noisy and the diffusion too large. The default method corrects for such noise."});
  }
  if (!coarse.empty()) {
    verdicts.push_back(
        {VerdictKind::kCoarseSampling,
         {coarse.begin(), coarse.end()},
         "The sampling is coarse for this motion: the drift moves the state by over "
         "a quarter of its standard deviation in one step. That biases the paper's method, by "
         "more than its stated error. The default method allows for long steps."});
  }
  return verdicts;
}

}  // namespace driftfield::paper
