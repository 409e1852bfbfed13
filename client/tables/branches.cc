#include "client/tables/branches.h"

#include <cmath>
#include <numeric>
#include <utility>

namespace driftfield::tables {
namespace {

constexpr std::size_t kMaxBranchCount = 256;
constexpr int kMaxSweepCount = 20;

// A permutation p of `size` rows for which no swap lowers the sum of cost(i, p[i]).
template <typename Cost>
std::vector<std::size_t> MatchRows(std::size_t size, Cost cost) {
  std::vector<std::size_t> match(size);
  std::iota(match.begin(), match.end(), 0);
  bool has_changed = true;
  for (int sweep = 0; has_changed && sweep < kMaxSweepCount; ++sweep) {
    has_changed = false;
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = i + 1; j < size; ++j) {
        if (cost(i, match[j]) + cost(j, match[i]) < cost(i, match[i]) + cost(j, match[j])) {
          std::swap(match[i], match[j]);
          has_changed = true;
        }
      }
    }
  }
  return match;
}

}  // namespace

bool SeparateBranches(Block& rows, const std::vector<int>& position_indexes,
                      const std::function<int(int, int)>& get_track_index) {
  int last_track = -1, branch_count = 0;
  std::size_t previous = 0;  // The first row at the previous time.
  for (std::size_t first = 0, end = 0; first < rows.size(); previous = std::exchange(first, end)) {
    const int track = rows.tracks[first];
    while (end < rows.size() && rows.tracks[end] == track && rows.times[end] == rows.times[first])
      ++end;
    const std::size_t size = end - first;
    if (size > kMaxBranchCount) return false;
    if (std::exchange(last_track, track) != track) branch_count = 0;
    if (branch_count == 0 || size != first - previous) {
      for (std::size_t i = first; i < end; ++i, ++branch_count) {
        if (branch_count > 0) rows.tracks[i] = get_track_index(track, branch_count);
      }
      continue;
    }
    const auto match = MatchRows(size, [&](std::size_t i, std::size_t j) {
      double sum = 0;
      for (const int k : position_indexes)
        sum += std::pow(rows.row(first + i)[k] - rows.row(previous + j)[k], 2);
      return std::isnan(sum) ? 0 : sum;
    });
    for (std::size_t i = 0; i < size; ++i)
      rows.tracks[first + i] = rows.tracks[previous + match[i]];
  }
  return true;
}

}  // namespace driftfield::tables
