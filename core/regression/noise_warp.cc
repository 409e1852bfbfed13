#include "core/regression/noise_warp.h"

#include <algorithm>
#include <cmath>

#include "core/numerics/order_statistics.h"
#include "core/regression/kernel_terms.h"

namespace driftfield {
namespace {

constexpr double kMinLogDiffusionSd = 0.4;
constexpr double kMinExplainedLogDiffusionFraction = 0.5;
constexpr Index kMaxNoiseWarpPoints = 256;

}  // namespace

std::optional<NoiseWarp> FitNoiseWarp(const Matrix& points, int feature,
                                      const Vector& log_diffusions) {
  const auto rows = Eigen::seq(0, Eigen::last, 1 + points.rows() / kMaxNoiseWarpPoints);
  const Eigen::ArrayXd x = points.col(feature)(rows);
  const Eigen::ArrayXd y = log_diffusions(rows).array() - log_diffusions(rows).mean();
  if (!(y.square().mean() > kMinLogDiffusionSd * kMinLogDiffusionSd)) return {};
  Eigen::ArrayXd reordered = x;
  const double median = SelectMedian(AsSpan(reordered));

  std::optional<NoiseWarp> best;
  double max_explained_squares = kMinExplainedLogDiffusionFraction * y.square().sum();
  const auto try_warp = [&](double center, double scale) {
    if (!(scale > 1e-9)) return;
    Eigen::ArrayXd column = (1 + ((x - center) / scale).square()).log();
    column -= column.mean();
    const double covariance = (column * y).sum();
    const double power = covariance / column.square().sum();
    if (!(power > 0 && power * covariance > max_explained_squares)) return;
    max_explained_squares = power * covariance;
    best = {feature, center, scale, std::clamp(std::round(2 * power) / 2, 0.5, 1.0)};
  };
  // The noise vanishes at or beyond one end of the range, or has a minimum within it.
  for (const double edge : {points.col(feature).minCoeff(), points.col(feature).maxCoeff()}) {
    for (const double gap : {0.0, 0.1, 0.3, 1.0})
      try_warp(edge + gap * (edge - median), 0.03 * std::abs(edge - median));
    for (const double fraction : {0.0, 0.15, 0.4, 1.0}) {
      for (const double scale : {0.125, 0.25, 0.5, 1.0, 2.0})
        try_warp(median + fraction * std::clamp(edge - median, -2.0, 2.0), scale);
    }
  }
  return best;
}

std::vector<Term> MakeNoiseScaledKernels(const Matrix& points, const NoiseWarp& warp) {
  const Eigen::ArrayXd u = ((points.col(warp.feature).array() - warp.center) / warp.scale).asinh();
  const double sd = std::sqrt((u - u.mean()).square().mean());
  const double range = u.maxCoeff() - u.minCoeff();
  std::vector<Term> terms;
  if (!(sd > 1e-6)) return terms;
  for (const double relative_length : {8.0, 4.0, 2.0, 1.0}) {
    const double length = relative_length * sd;
    const Index centre_count = std::clamp<Index>(std::lround(1.5 * range / length) + 2, 4, 32);
    Term term{.kind = Term::Kind::kKernels,
              .subset = {warp.feature},
              .centres = Vector::LinSpaced(centre_count, u.minCoeff(), u.maxCoeff()),
              .eps = 2 * length * length};
    const std::optional<Matrix> mixing = ComputeKernelMixing(term);
    for (const double power : {warp.power, 0.0}) {
      if (!mixing) break;
      term.parameters = Eigen::Vector3d(warp.center, warp.scale, power);
      term.mixing = *mixing / std::pow(std::cosh(u.mean()), power);
      terms.push_back(term);
    }
  }
  return terms;
}

}  // namespace driftfield
