// Algorithm 1: the ridge solution a of P K a = P G y.
//
// K is the diffusion kernel between the N samples and M centres, scaled so that each row sums to 1.
// P is the Markov kernel at a bounded number of the samples, and G the one at all of them. The
// solution minimises mean((P K a - P G y)^2) + ridge mean(a^2). No N x N matrix is formed.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "core/basis/field.h"
#include "core/estimation/paper/state.h"

namespace driftfield::paper {

// Called often, from any thread, so that the work can be cancelled.
using Checkpoint = std::function<void()>;

// Samples in the form that the regression reads.
struct Problem {
  struct Block {
    Matrix features;
    Matrix validation_targets;
    Matrix smoothed;  // G y.
    Vector weights;   // Those of all blocks add up to 1.
  };

  // Validation compares predictions with `validation_targets`, which has the shape of the samples'
  // targets.
  Problem(const Samples& samples, const Matrix& validation_targets,
          std::optional<double> smoothing_bandwidth, Checkpoint checkpoint);

  // The features of evenly spread samples.
  Matrix Subsample(Index count) const;

  const Samples& samples;
  Checkpoint checkpoint;
  std::array<std::vector<Block>, kFolds> folds;
};

// The normal equations at given bandwidths and centres, for any ridge.
class Regression {
 public:
  Regression(const Problem& problem, const Settings& settings);

  // For each ridge, the sum over outputs of the logarithm of the held-out mean squared error plus a
  // multiple of the variance. Infinite where the equations are too ill-conditioned.
  Vector ComputeLosses(const std::vector<double>& ridges) const;

  // From all folds. Nothing if the equations are too ill-conditioned.
  std::optional<KernelSum> Solve(double ridge) const;

  // Each output's variance on the samples, by the jackknife over folds.
  Vector ComputeVariances(double ridge) const;

 private:
  // Sums over the samples of some folds. With P, its rows before they are normalised.
  struct Sums {
    Matrix left;
    Matrix right;
    Vector mass;
  };
  struct Equations {
    Matrix gram;
    Matrix moments;
  };

  void ComputeKernelRows(const Matrix& centres, double bandwidth);
  void SampleProbeRows();
  Sums SumFold(int fold, const Matrix& markov_rows, double markov_bandwidth) const;
  static Equations CombineFolds(const std::array<Sums, kFolds>& sums, int held_out);
  std::optional<Matrix> SolveCoefficients(int held_out, double ridge) const;
  Vector ComputeVariances(const std::array<Matrix, kFolds>& solutions) const;

  const Problem& problem_;
  Matrix probes_;    // Evenly spaced rows of K, times the square roots of their normalized weights.
  KernelSum basis_;  // Without its weights.
  std::array<std::vector<Matrix>, kFolds> kernels_;  // The rows of K, block by block.
  std::array<Equations, kFolds + 1> equations_;      // Without each fold, then with all.
};

}  // namespace driftfield::paper
