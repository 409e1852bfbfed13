// Detects sentinel values, such as -999, that data archives write for a missing value.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "client/tables/table.h"

namespace driftfield::tables {

// Throws if a sentinel is further from the range of its coordinate than that range is wide.
class SentinelValueDetector {
 public:
  SentinelValueDetector(const Table& table, const Selection& selection)
      : table_(table), selection_(selection), ranges_(selection.width()) {}

  void Check(const Block& block);

 private:
  struct Range {
    double min_value = std::numeric_limits<double>::infinity();  // Excluding sentinels.
    double max_value = -std::numeric_limits<double>::infinity();
    double sentinel = 0;  // The latest sentinel outside the range, and its first line.
    std::int64_t line = 0;
  };

  const Table& table_;
  const Selection& selection_;
  std::vector<Range> ranges_;
  std::size_t row_count_ = 0;
};

}  // namespace driftfield::tables
