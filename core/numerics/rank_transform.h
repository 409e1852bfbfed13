// A monotonic transform that spreads a feature whose values are concentrated in a small part of
// their range.
#pragma once

#include <optional>
#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// A value plus its rank, where the ranks too have unit variance.
class RankTransform {
 public:
  // Nothing unless the values, which must be standardized, are concentrated.
  static std::optional<RankTransform> FitIfConcentrated(const Eigen::Ref<const Vector>& values);

  double Forward(double value) const { return Interpolate(values_, images_, value); }
  double Inverse(double image) const { return Interpolate(images_, values_, image); }

 private:
  static double Interpolate(const std::vector<double>& from, const std::vector<double>& to,
                            double at);

  std::vector<double> values_;  // Both increase strictly.
  std::vector<double> images_;
};

}  // namespace driftfield
