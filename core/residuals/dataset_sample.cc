#include "core/residuals/dataset_sample.h"

#include <algorithm>

#include "core/numerics/sampling.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

constexpr Index kMaxSampleRows = 24576;
constexpr Index kMaxSampleValues = 1 << 20;
constexpr Index kMaxSampleChunks = 256;

// The sums of one column's squared slopes, and of their squared changes between consecutive steps.
Eigen::Array2d SumSquaredSlopes(const Chunk& chunk, Index column) {
  const auto compute_slope = [&](Index row) {
    return (chunk.states(row + 1, column) - chunk.states(row, column)) / chunk.steps[row];
  };
  Eigen::Array2d sums = Eigen::Array2d::Zero();
  for (Index row = 0; row < chunk.owned_row_count; ++row) {
    if (chunk.steps[row] == 0 || chunk.steps[row + 1] == 0) continue;
    sums +=
        Eigen::Array2d(compute_slope(row), compute_slope(row + 1) - compute_slope(row)).square();
  }
  return sums;
}

}  // namespace

std::vector<Index> SampleChunkIndices(const Dataset& dataset, Index max_count) {
  const Index count = std::min(dataset.chunk_count(), max_count);
  std::vector<Index> indices(count);
  for (Index i = 0; i < count; ++i)
    indices[i] = ComputeStratifiedIndex(i, count, dataset.chunk_count());
  return indices;
}

Vector SubsampleValues(const Vector& values) {
  const Index stride = std::max<Index>(1, (values.size() + kMaxSampleRows - 1) / kMaxSampleRows);
  return Eigen::Map<const Vector, 0, Eigen::InnerStride<>>(values.data(), values.size() / stride,
                                                           Eigen::InnerStride<>(stride));
}

Vector ConcatenateVectors(const Vector& head, const Vector& tail) {
  Vector result(head.size() + tail.size());
  result << head, tail;
  return result;
}

DatasetSample::DatasetSample(const Dataset& dataset) : dataset_(dataset) {
  const Index dimension = dataset.system().point_size();
  const Index target_count = std::clamp<Index>(kMaxSampleValues / dimension, 32, kMaxSampleRows);
  const std::vector<Index> chunk_indices =
      SampleChunkIndices(dataset, std::min(kMaxSampleChunks, target_count));
  const double available_count = static_cast<double>(dataset.counts().steps) *
                                 static_cast<double>(chunk_indices.size()) /
                                 static_cast<double>(std::max<Index>(dataset.chunk_count(), 1));
  const double sampling_fraction =
      std::min(1.0, static_cast<double>(target_count) / std::max(available_count, 1.0));
  const Index capacity = std::min<Index>(2 * target_count, dataset.counts().steps);
  states_.resize(capacity, dimension);
  increments_.resize(capacity, dimension);
  time_steps_.setZero(capacity, Chunk::kOverlap);
  Index count = 0;
  const Index covariate_count = std::ssize(dataset.system().covariates);
  Eigen::Array2Xd slope_sums = Eigen::Array2Xd::Zero(2, covariate_count);
  double phase = 0.5;  // A step is sampled whenever it reaches 1.
  for (const Index index : chunk_indices) {
    const auto chunk = dataset.chunk(index);
    for (Index k = 0; k < covariate_count; ++k)
      slope_sums.col(k) += SumSquaredSlopes(*chunk, dimension - covariate_count + k);
    for (Index row = 0; row < chunk->owned_row_count && count < capacity; ++row) {
      if (chunk->steps[row] == 0 || (phase += sampling_fraction) < 1) continue;
      phase -= 1;
      states_.row(count) = chunk->states.row(row).head(dimension);
      increments_.row(count) = chunk->states.row(row + 1).head(dimension) - states_.row(count);
      for (Index k = 0; k < Chunk::kOverlap && chunk->steps[row + k] > 0; ++k)
        time_steps_(count, k) = chunk->steps[row + k];
      ++count;
    }
  }
  for (Matrix* values : {&states_, &increments_, &time_steps_})
    values->conservativeResize(count, Eigen::NoChange);
  for (const auto& sums : slope_sums.colwise())
    covariate_roughness_ = std::max(covariate_roughness_, sums[1] / (sums[0] + 1e-300));
}

Vector DatasetSample::SampleInput(const Unit& unit, std::size_t unit_index, Index input) const {
  const Index row_count = states_.rows();
  Vector values(row_count * std::ssize(unit.sites));
  for (Index s = 0; s < std::ssize(unit.sites); ++s) {
    values.segment(s * row_count, row_count) = states_.col(unit.sites[s].inputs[input]);
  }
  if (const UnitSnapshots* snapshots = FindUnitSnapshots(dataset_, unit_index))
    values = ConcatenateVectors(values, snapshots->inputs.col(input));
  return SubsampleValues(values);
}

Matrix DatasetSample::SampleFeatures(const SdeIterate& iterate, std::size_t unit_index) const {
  const Unit& unit = iterate.units[unit_index];
  const Index input_count = std::ssize(unit.input_map.inputs);
  Matrix inputs;
  for (Index j = 0; j < input_count; ++j) {
    const Vector values = SampleInput(unit, unit_index, j);
    inputs.resize(values.size(), input_count);
    inputs.col(j) = values;
  }
  return iterate.ComputeFeatures(unit_index, inputs);
}

}  // namespace driftfield
