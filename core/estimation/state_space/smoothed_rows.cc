#include "core/estimation/state_space/smoothed_rows.h"

#include <tbb/parallel_for.h>

#include <cmath>
#include <utility>
#include <vector>

#include "core/data/complete_rows.h"
#include "core/data/dataset_builder.h"
#include "core/filtering/track_filter.h"
#include "core/numerics/sampling.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr double kMaxSmoothedRows = 65536;

struct SmoothedBlock {
  RowBlock rows;
  Smoothing smoothing;

  // The smoothed states, and then the covariates.
  Matrix GetPoints() const {
    Matrix points(rows.steps.size(), smoothing.states.cols() + rows.covariates.cols());
    points.leftCols(smoothing.states.cols()) = smoothing.states;
    points.rightCols(rows.covariates.cols()) = rows.covariates;
    return points;
  }
};

std::vector<SmoothedBlock> SmoothSample(const RowSource& all_rows, const StateSpaceIterate& iterate,
                                        const Progress& progress) {
  RowSource source = all_rows.Subsample(kMaxSmoothedRows);
  source.clipped_ranges.clear();  // A restart at each row would leave its velocity at the prior.
  const StateSpaceModel model = MakeStateSpaceModel(iterate);
  std::vector<SmoothedBlock> blocks(source.CountBlocks());
  tbb::parallel_for(Index{0}, source.CountBlocks(), [&](Index i) {
    blocks[i].rows = source.LoadBlock(i);
    blocks[i].smoothing =
        SmoothRows(model, iterate.states, blocks[i].rows, progress, kDiagnosticSegmentRows);
  });
  return blocks;
}

DatasetSlice MakeSlice(Matrix states, const Vector& incoming_steps) {
  const Index count = states.rows();
  Vector steps = Vector::Zero(count);
  steps.head(count - 1) = incoming_steps.tail(count - 1);
  return {{std::move(states), std::move(steps), count}};
}

}  // namespace

RowSource MakeRowSource(const Dataset& dataset, const StateSpaceIterate& iterate) {
  RowSource source = MakeRowSource(dataset);
  const auto [min_inputs, max_inputs] =
      iterate.ComputeInputBounds(kThresholds.outlier_bounds_margin);
  source.min_values = min_inputs.head(iterate.coordinate_count());
  source.max_values = max_inputs.head(iterate.coordinate_count());
  source.clipped_ranges = iterate.clipped_ranges;
  return source;
}

SmoothedRows SmoothDataset(const System& system, const Dataset& dataset,
                           const StateSpaceIterate& iterate, const Progress& progress) {
  DatasetBuilder states(RemoveErrorColumns(system), {});
  DatasetBuilder observed_states(RemoveErrorColumns(system), {});
  std::uint64_t draw = 0;
  for (const SmoothedBlock& block :
       SmoothSample(MakeRowSource(dataset, iterate), iterate, progress)) {
    const auto& [rows, smoothing] = block;
    Matrix values = block.GetPoints();
    for (Index j = 0; j < smoothing.states.cols(); ++j) {
      // Uniform offsets of variance 1. Squaring the counter keeps the coordinates' offsets apart.
      for (Index row = 0; row < values.rows(); ++row, ++draw)
        values(row, j) += std::sqrt(12.0) * (ComputeGoldenRatioFraction(draw * draw) - 0.5) *
                          smoothing.standard_errors(row, j);
    }
    states.AddStoredRows(MakeSlice(values, rows.steps));
    auto positions = values.leftCols(rows.values.cols()).array();
    positions = rows.values.array().isNaN().select(positions, rows.values.array());
    observed_states.AddStoredRows(MakeSlice(values, rows.steps));
  }
  return {std::move(states).Finish(), std::move(observed_states).Finish()};
}

void WidenFeatureRanges(const RowSource& source, const Progress& progress,
                        StateSpaceIterate& iterate) {
  for (const SmoothedBlock& block : SmoothSample(source, iterate, progress)) {
    Matrix features(block.rows.steps.size(), iterate.min_features.size());
    iterate.input_map.Apply(block.GetPoints(), features);
    iterate.min_features = iterate.min_features.cwiseMin(features.colwise().minCoeff().transpose());
    iterate.max_features = iterate.max_features.cwiseMax(features.colwise().maxCoeff().transpose());
  }
}

}  // namespace driftfield
