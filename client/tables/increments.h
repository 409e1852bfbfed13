// Compares the sizes of two sets of increments. Rows that do not belong together have larger ones.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace driftfield::tables {

// Per coordinate.
class MeanAbsoluteIncrement {
 public:
  void Add(const double* before, const double* after, std::size_t width) {
    sums_.resize(width);
    counts_.resize(width);
    for (std::size_t j = 0; j < width; ++j) {
      if (const double change = std::abs(after[j] - before[j]); !std::isnan(change)) {
        sums_[j] += change;
        ++counts_[j];
      }
    }
  }

  // By `factor` plus `error_scale` / sqrt(count), in at least half of the coordinates.
  bool Exceeds(const MeanAbsoluteIncrement& other, double factor, double error_scale = 0) const {
    std::size_t larger_count = 0;
    for (std::size_t j = 0; j < std::min(sums_.size(), other.sums_.size()); ++j) {
      const double margin =
          factor + error_scale / std::sqrt(std::min(counts_[j], other.counts_[j]));
      larger_count += sums_[j] / counts_[j] > margin * other.sums_[j] / other.counts_[j];
    }
    return larger_count > 0 && 2 * larger_count >= sums_.size();
  }

  // By more than the sampling error.
  bool SignificantlyExceeds(const MeanAbsoluteIncrement& other) const {
    return Exceeds(other, 1.1, 5);
  }

  bool IsZero() const { return std::accumulate(sums_.begin(), sums_.end(), 0.0) == 0; }

 private:
  std::vector<double> sums_;
  std::vector<double> counts_;
};

}  // namespace driftfield::tables
