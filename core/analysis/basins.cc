#include "core/analysis/basins.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <queue>
#include <tuple>
#include <utility>

namespace driftfield {
namespace {

constexpr double kMinProminence = 0.05;
// Many cells are candidates, so this is more than the usual 2.
constexpr double kPeakNumericalZScore = 4;
constexpr std::size_t kMaxPeakCount = 64;
// A core extends above its peak by this fraction of the barrier, and by at most kMaxCoreDepth.
constexpr double kCoreBarrierFraction = 0.25;
constexpr double kMaxCoreDepth = 1;

// Adds the cells in order of potential. Where two components meet, the one with the higher minimum
// ends, and the potential's rise from that minimum is its prominence.
std::vector<Index> FindPeaks(const GridDensity& density) {
  const Vector& potential = density.potential;
  const Vector margins = kPeakNumericalZScore * density.numerical_deviations.rowwise().norm();
  std::vector<Index> order(potential.size());
  std::iota(order.begin(), order.end(), 0);
  const auto get_key = [&](Index cell) { return std::pair(potential[cell], cell); };
  std::ranges::sort(order, {}, get_key);

  std::vector<Index> parents(order.size(), Grid::kNoCell);  // A root is its component's minimum.
  const auto find_root = [&](Index cell) {
    while (parents[cell] != cell) cell = parents[cell] = parents[parents[cell]];
    return cell;
  };
  std::vector<std::pair<double, Index>> peaks = {{HUGE_VAL, order.front()}};
  for (const Index cell : order) {
    parents[cell] = cell;
    for (const Index neighbor : density.grid.ListNeighbors(cell)) {
      if (parents[neighbor] == Grid::kNoCell) continue;
      Index lower = find_root(cell);
      Index higher = find_root(neighbor);
      if (lower == higher) continue;
      if (get_key(higher) < get_key(lower)) std::swap(lower, higher);
      parents[higher] = lower;
      // An error of the pass's density is bounded below, which matters where it is nearly 0.
      const double prominence =
          potential[cell] - std::log1p(margins[cell]) - potential[higher] - margins[higher];
      if (prominence > kMinProminence && density.inside[higher] != 0)
        peaks.emplace_back(prominence, higher);
    }
  }
  std::ranges::sort(peaks, std::greater());
  std::vector<Index> cells;
  for (std::size_t i = 0; i < std::min(peaks.size(), kMaxPeakCount); ++i)
    cells.push_back(peaks[i].second);
  std::ranges::sort(cells, [&](Index a, Index b) {
    return std::ranges::lexicographical_compare(density.grid.GetCentre(a),
                                                density.grid.GetCentre(b));
  });
  return cells;
}

}  // namespace

// A watershed: the basins grow from their peaks in order of the highest potential on the way.
Basins FindBasins(const GridDensity& density) {
  const Vector& potential = density.potential;
  const std::vector<Index> peaks = FindPeaks(density);
  Basins basins{{std::vector<int>(potential.size(), -1), peaks},
                std::vector<int>(potential.size(), -1),
                std::vector<Index>(peaks.size(), Grid::kNoCell)};
  const auto select_higher = [&](Index a, Index b) { return potential[a] > potential[b] ? a : b; };
  std::vector<Index> summits(potential.size());  // The highest cell on the way from the peak.
  using Entry = std::pair<double, Index>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  const auto enqueue = [&](Index cell, int label, Index summit) {
    basins.labels[cell] = label;
    summits[cell] = summit;
    queue.emplace(potential[summit], cell);
  };
  for (int label = 0; label < std::ssize(peaks); ++label)
    enqueue(peaks[label], label, peaks[label]);
  while (!queue.empty()) {
    const Index cell = queue.top().second;
    queue.pop();
    const int label = basins.labels[cell];
    for (const Index neighbor : density.grid.ListNeighbors(cell)) {
      if (basins.labels[neighbor] < 0) {
        enqueue(neighbor, label, select_higher(neighbor, summits[cell]));
      } else if (basins.labels[neighbor] != label) {
        const Index summit = select_higher(summits[neighbor], summits[cell]);
        Index& pass = basins.passes[label];
        if (pass == Grid::kNoCell || potential[summit] < potential[pass]) pass = summit;
      }
    }
  }

  for (Index cell = 0; cell < potential.size(); ++cell) {
    const int label = basins.labels[cell];
    const double minimum = potential[peaks[label]];
    const Index pass = basins.passes[label];
    const double barrier = pass == Grid::kNoCell ? HUGE_VAL : potential[pass] - minimum;
    if (potential[summits[cell]] - minimum <=
        std::min(kCoreBarrierFraction * barrier, kMaxCoreDepth))
      basins.cores.labels[cell] = label;
  }
  return basins;
}

}  // namespace driftfield
