#include "client/tables/sentinel_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

constexpr std::size_t kMinRows = 20;
constexpr double kSentinels[] = {-99.9,    -99.99, -999,  -999.9, -999.99, -9999, -9999.9,
                                 -9999.99, -99999, 999.9, 9999,   99999,   -1e30, 1e20};

// Also as single precision rounds it.
bool IsSentinel(double x) {
  return std::any_of(std::begin(kSentinels), std::end(kSentinels), [x](double sentinel) {
    return std::abs(x - sentinel) < 1e-7 * std::abs(sentinel);
  });
}

}  // namespace

void SentinelValueDetector::Check(const Block& block) {
  const double* value = block.values.data();
  for (const std::int64_t line : block.lines) {
    for (Range& range : ranges_) {
      const double x = *value++;
      if (!(x < range.min_value || x > range.max_value)) continue;
      if (!IsSentinel(x)) {
        range.min_value = std::min(range.min_value, x);
        range.max_value = std::max(range.max_value, x);
      } else if (x != range.sentinel) {
        range.sentinel = x;
        range.line = line;
      }
    }
  }
  row_count_ += block.size();
  for (std::size_t i = 0; i < ranges_.size() && row_count_ >= kMinRows; ++i) {
    const auto [min_value, max_value, sentinel, line] = ranges_[i];
    if (sentinel == 0 || min_value > max_value ||
        std::max(min_value - sentinel, sentinel - max_value) <= max_value - min_value)
      continue;
    const bool wide = selection_.wide_from >= 0;
    ThrowInvalidArgument(fmt::format(
        "{}: {} holds {}, far from its other values. If that marks a missing value, add {}. If it "
        "is a real value, add {}.",
        table_.FormatLocation(line),
        wide ? "the track" : "column " + QuoteText(table_.columns[selection_.values[i]].name),
        sentinel, FormatOption("missing", fmt::format("{}", sentinel)),
        FormatOption("missing", "NaN")));
  }
}

}  // namespace driftfield::tables
