// Evaluates a model's blended field: (1 - w) * the estimate + w * a restoring force toward the
// data, where the extrapolation weight w is 0 near the data and 1 far from them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/model/model_data.h"
#include "driftfield/types.h"

namespace driftfield {

// Holds scratch space, so each thread needs its own. It is cheap to construct, and allocates only
// when a block is larger than all before. `states` is n x d or, with each row's covariates, n x
// (d + k); blocks of about block_rows() are fastest. A row's result does not depend on the other
// rows.
class FieldEvaluator {
 public:
  explicit FieldEvaluator(const ModelData& model);  // `model` must outlive the evaluator.
  FieldEvaluator(FieldEvaluator&&) noexcept;
  ~FieldEvaluator();

  Index dimension() const { return dimension_; }
  Index block_rows() const;

  // The covariates of the n x d states in later calls: 1 x k for all rows, or n x k. Without them,
  // such a call on a model with covariates throws Error.
  void SetCovariates(MatrixView values) { covariates_ = values; }

  // `drift` is n x d. `inside` has n entries, or none to skip that classification.
  void EvaluateDrift(MatrixView states, MatrixSpan drift, std::span<std::uint8_t> inside = {});

  void ClassifyInside(MatrixView states, std::span<std::uint8_t> inside);

  // n x d: w for each coordinate's drift.
  void ComputeExtrapolationWeight(MatrixView states, MatrixSpan weight);

  // n x d: D_ii.
  void EvaluateDiffusion(MatrixView states, MatrixSpan diagonal);
  bool HasConstantDiffusion() const;

  // Otherwise it is ModelData::noise_correlation everywhere.
  bool HasStateDependentCorrelation() const;
  // Only if so. n x d^2: D_ij / sqrt(D_ii D_jj).
  void EvaluateCorrelations(MatrixView states, MatrixSpan correlations);

  // n x jacobian_size(), in the order of Evaluation::jacobians.
  void EvaluateJacobians(MatrixView states, MatrixSpan jacobians);
  Index jacobian_size() const;

  // At one state, for any structure. Entries with the same indices are summed.
  struct Derivative {
    int output;
    int input;
    double value;
  };
  std::vector<Derivative> EvaluateSparseJacobian(const Vector& state);
  Matrix EvaluateDenseJacobian(const Vector& state);

  // The positive scale of each coordinate.
  Vector GetScales() const;

 private:
  class UnitEvaluator;

  MatrixView CompletePoints(const MatrixView& states);
  void ThresholdOutsideCounts(std::span<std::uint8_t> inside) const;

  const ModelData& model_;
  Index dimension_;
  std::vector<UnitEvaluator> units_;
  Index site_count_ = 0;
  Matrix covariates_;
  Matrix points_;  // The last result of CompletePoints, for a model with covariates.
  std::vector<Index>
      outside_site_counts_;  // For each state, the number of its sites that are not inside.
};

}  // namespace driftfield
