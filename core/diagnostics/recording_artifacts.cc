#include "core/diagnostics/recording_artifacts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <string>

#include "core/residuals/dataset_sample.h"

namespace driftfield {
namespace {

// Returns a sentence for a verdict, if the coordinate has the artifact.
using ArtifactDescriber = std::optional<std::string> (*)(const Coordinate& coordinate,
                                                         const Eigen::ArrayXd& values,
                                                         const Eigen::ArrayXd& increments);

// Rounding errors are independent only if the value changes in most steps.
std::optional<std::string> DescribeRepeatedValues(const Coordinate& coordinate,
                                                  const Eigen::ArrayXd& /*values*/,
                                                  const Eigen::ArrayXd& increments) {
  constexpr double kMaxChangeFraction = 0.55;
  const double change_fraction = (increments != 0).cast<double>().mean();
  if (change_fraction == 0 || change_fraction > kMaxChangeFraction) return {};
  return fmt::format(
      "{:.0f}% of the increments of {} are exactly zero. If its values are rounded, or held "
      "between "
      "measurements, that can cause this, and can make the drift wrong beyond its standard errors: "
      "fit one row in {:.0f}.",
      100 * (1 - change_fraction), coordinate.name, 1 / change_fraction);
}

// Several steps cross nearly the whole range, and most others are short.
std::optional<std::string> DescribeWrapping(const Coordinate& coordinate,
                                            const Eigen::ArrayXd& values,
                                            const Eigen::ArrayXd& increments) {
  constexpr double kMinWrapFraction = 0.8;
  constexpr Index kMinWrapCount = 3;
  constexpr double kMinHalfFraction = 0.02;  // Of the values, in each half. Glitches give less.
  const double range = values.maxCoeff() - values.minCoeff();
  const Index wrap_count = (increments.abs() > kMinWrapFraction * range).count();
  const Index short_count =
      (increments != 0 && increments.abs() < (1 - kMinWrapFraction) * range).count();
  const double upper_fraction = (values > values.minCoeff() + range / 2).cast<double>().mean();
  if (coordinate.period > 0 || std::min(upper_fraction, 1 - upper_fraction) < kMinHalfFraction ||
      wrap_count < kMinWrapCount || 2 * short_count < increments.size())
    return {};
  return fmt::format(
      "Some steps of {} cross nearly its whole range, {:.4g} to {:.4g}. If it is an angle that "
      "wraps, this fit is wrong: declare its period with --periodic (in Python, periodic=).",
      coordinate.name, values.minCoeff(), values.maxCoeff());
}

}  // namespace

void AddRecordingArtifactAdvice(const Dataset& complete_rows, std::vector<Verdict>& verdicts) {
  using enum VerdictKind;
  std::optional<DatasetSample> sample;
  const auto add_advice = [&](ArtifactDescriber describe, std::span<const VerdictKind> effects) {
    const auto verdict = std::ranges::find_first_of(verdicts, effects, {}, &Verdict::kind);
    if (verdict == verdicts.end()) return;
    if (!sample) sample.emplace(complete_rows);
    const System& system = complete_rows.system();
    for (Index j = 0; j < system.dimension() && sample->states().rows() > 0; ++j) {
      const std::optional<std::string> advice =
          describe(system.coordinates[j], sample->states().col(j), sample->increments().col(j));
      if (!advice) continue;
      verdict->message += " " + *advice;
      return;
    }
  };
  add_advice(DescribeRepeatedValues, std::array{kMemory, kChangingDynamics});
  add_advice(DescribeWrapping, std::array{kMemory, kChangingDynamics, kOutliers});
}

}  // namespace driftfield
