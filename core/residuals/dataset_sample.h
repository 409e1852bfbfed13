// A systematic sample of a dataset's steps, of bounded size.
#pragma once

#include <vector>

#include "core/data/dataset.h"
#include "core/residuals/sde_iterate.h"

namespace driftfield {

// At most `max_count` chunk indices, stratified over the dataset.
std::vector<Index> SampleChunkIndices(const Dataset& dataset, Index max_count);

// Every k-th value, with the smallest k that leaves no more than a DatasetSample's target size.
Vector SubsampleValues(const Vector& values);

Vector ConcatenateVectors(const Vector& head, const Vector& tail);

class DatasetSample {
 public:
  // `dataset` must outlive the sample.
  explicit DatasetSample(const Dataset& dataset);

  // Values of one input of `unit`, from all its sites and its snapshots.
  Vector SampleInput(const Unit& unit, std::size_t unit_index, Index input) const;

  // The unit's features at the rows of SampleInput.
  Matrix SampleFeatures(const SdeIterate& iterate, std::size_t unit_index) const;

  const Dataset& dataset() const { return dataset_; }

  // n x (d + k): the initial point and the increment of each sampled step.
  const Matrix& states() const { return states_; }
  const Matrix& increments() const { return increments_; }

  // n x Chunk::kOverlap: the durations of that step and the next ones, and 0 after the track's end.
  const Matrix& time_steps() const { return time_steps_; }

  // The maximum, over the covariates, of the mean squared change of the slope between two steps
  // over the mean squared slope. It is (frequency x step)^2 for a sinusoid, and 2 for a square
  // wave.
  double covariate_roughness() const { return covariate_roughness_; }

 private:
  const Dataset& dataset_;
  Matrix states_;
  Matrix increments_;
  Matrix time_steps_;
  double covariate_roughness_ = 0;
};

}  // namespace driftfield
