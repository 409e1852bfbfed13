// Bins any number of samples into a bounded number of cell means.
#pragma once

#include <vector>

#include "core/basis/field.h"
#include "core/estimation/paper/state.h"

namespace driftfield::paper {

// A cell is a leaf of a k-d tree within one fold. It averages its samples' residuals from a pilot
// estimate, and not their targets, so that the drift's curvature across the cell leaves no bias.
class Cells {
 public:
  static constexpr int kDepth = 12;
  static constexpr Index kLeaves = Index{1} << kDepth;

  // The tree adapts to the features and weights of `reference`.
  explicit Cells(const Samples& reference);

  // The cell of each sample. Thread-safe.
  std::vector<int> Locate(const Samples& samples) const;

  // The targets of `residuals` are those from the pilot.
  void Add(const Samples& residuals, const std::vector<int>& cells);

  Samples Finish(const Field& pilot) const;

 private:
  struct Split {
    Index feature = 0;
    double threshold = 0;
  };

  void SplitNode(const Samples& reference, Index node, std::vector<Index>::iterator begin,
                 std::vector<Index>::iterator end);

  std::vector<Split> splits_;  // The children of node i are 2 i and 2 i + 1, and the root is 1.
  Index features_;
  Matrix sums_;  // One column for each cell: its weight, then its weighted features and residuals.
};

}  // namespace driftfield::paper
