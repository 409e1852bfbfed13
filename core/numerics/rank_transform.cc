#include "core/numerics/rank_transform.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace driftfield {
namespace {

constexpr Index kRankSegmentCount = 32;
constexpr double kRankRange = 3.46;

// A Gaussian has at most a fiftieth of its values in one bin.
bool IsConcentrated(const Eigen::Ref<const Vector>& values) {
  constexpr double kBinsPerUnit = 20;
  constexpr double kSide = 128;
  std::array<Index, 2 * static_cast<int>(kSide) + 1> counts{};
  for (const double value : values) {
    const double bin = value * kBinsPerUnit + kSide + 0.5;
    if (bin >= 0 && bin < static_cast<double>(counts.size())) ++counts[static_cast<int>(bin)];
  }
  return 7 * *std::max_element(counts.begin(), counts.end()) > values.size();
}

}  // namespace

std::optional<RankTransform> RankTransform::FitIfConcentrated(
    const Eigen::Ref<const Vector>& values) {
  if (values.size() < 4 * kRankSegmentCount || !IsConcentrated(values)) return {};
  Vector sorted = values;
  std::sort(sorted.begin(), sorted.end());
  const Index last = sorted.size() - 1;
  RankTransform warp;
  for (Index knot = 0; knot <= kRankSegmentCount; ++knot) {
    // From the nearer end, so that a change of sign gives the same knots.
    const double value = 2 * knot < kRankSegmentCount ? sorted[knot * last / kRankSegmentCount]
                         : 2 * knot > kRankSegmentCount
                             ? sorted[last - (kRankSegmentCount - knot) * last / kRankSegmentCount]
                             : (sorted[last / 2] + sorted[last - last / 2]) / 2;
    if (!warp.values_.empty() && value == warp.values_.back()) continue;
    const auto [first, end] = std::equal_range(sorted.begin(), sorted.end(), value);
    const auto rank = static_cast<double>((first - sorted.begin()) + (end - sorted.begin())) / 2;
    warp.values_.push_back(value);
    warp.images_.push_back(value + kRankRange * rank / static_cast<double>(sorted.size()));
  }
  return warp.values_.size() > 1 ? std::optional(std::move(warp)) : std::nullopt;
}

double RankTransform::Interpolate(const std::vector<double>& from, const std::vector<double>& to,
                                  double at) {
  const auto i = std::upper_bound(from.begin() + 1, from.end() - 1, at) - from.begin() - 1;
  return to[i] + (at - from[i]) / (from[i + 1] - from[i]) * (to[i + 1] - to[i]);
}

}  // namespace driftfield
