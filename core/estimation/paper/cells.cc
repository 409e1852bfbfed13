#include "core/estimation/paper/cells.h"

#include <algorithm>
#include <numeric>

namespace driftfield::paper {

Cells::Cells(const Samples& reference)
    : splits_(kLeaves),
      features_(reference.features.cols()),
      sums_(Matrix::Zero(1 + features_ + reference.targets.cols(), kLeaves * kFolds)) {
  std::vector<Index> rows(reference.size());
  std::iota(rows.begin(), rows.end(), 0);
  SplitNode(reference, 1, rows.begin(), rows.end());
}

// Splits the widest feature at its mean.
void Cells::SplitNode(const Samples& reference, Index node, std::vector<Index>::iterator begin,
                      std::vector<Index>::iterator end) {
  if (node >= kLeaves || begin == end) return;
  Split& split = splits_[node];
  double max_variance = -1;
  for (Index k = 0; k < features_; ++k) {
    const double origin = reference.features(*begin, k);
    double weight = 0;
    double sum = 0;
    double squares = 0;
    for (auto row = begin; row != end; ++row) {
      const double value = reference.features(*row, k) - origin;
      weight += reference.weights[*row];
      sum += reference.weights[*row] * value;
      squares += reference.weights[*row] * value * value;
    }
    const double mean = sum / weight;
    if (const double variance = squares / weight - mean * mean; variance > max_variance) {
      max_variance = variance;
      split = {k, origin + mean};
    }
  }
  const auto middle = std::partition(begin, end, [&](Index row) {
    return reference.features(row, split.feature) <= split.threshold;
  });
  SplitNode(reference, 2 * node, begin, middle);
  SplitNode(reference, 2 * node + 1, middle, end);
}

std::vector<int> Cells::Locate(const Samples& samples) const {
  // Level by level, so that the samples' chains of loads overlap.
  std::vector<int> cells(samples.size(), 1);
  for (int level = 0; level < kDepth; ++level) {
    for (Index i = 0; i < samples.size(); ++i) {
      const Split& split = splits_[cells[i]];
      cells[i] = 2 * cells[i] + (samples.features(i, split.feature) > split.threshold);
    }
  }
  for (Index i = 0; i < samples.size(); ++i) {
    cells[i] = static_cast<int>((cells[i] - kLeaves) * kFolds + samples.folds[i]);
  }
  return cells;
}

void Cells::Add(const Samples& residuals, const std::vector<int>& cells) {
  for (Index i = 0; i < residuals.size(); ++i) {
    const double weight = residuals.weights[i];
    double* sum = sums_.col(cells[i]).data();
    *sum++ += weight;
    for (const double feature : residuals.features.row(i)) *sum++ += weight * feature;
    for (const double residual : residuals.targets.row(i)) *sum++ += weight * residual;
  }
}

Samples Cells::Finish(const Field& pilot) const {
  Samples samples;
  std::vector<Index> used;
  for (Index cell = 0; cell < sums_.cols(); ++cell) {
    if (!(sums_(0, cell) > 0)) continue;
    used.push_back(cell);
    samples.folds.push_back(static_cast<int>(cell % kFolds));
  }
  Matrix means = sums_(Eigen::all, used).transpose();
  samples.weights = means.col(0);
  means.array().colwise() /= samples.weights.array();
  samples.features = means.middleCols(1, features_);
  samples.targets.resize(samples.size(), pilot.output_count());
  pilot.Evaluate(samples.features, samples.targets);
  samples.targets += means.rightCols(pilot.output_count());
  return samples;
}

}  // namespace driftfield::paper
