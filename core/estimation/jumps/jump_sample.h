// The residuals from which jumps are detected and fitted, as histograms of bounded size.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <vector>

#include "core/residuals/accumulator.h"
#include "core/residuals/standardized_steps.h"

namespace driftfield {

struct OutputIndex {
  std::size_t unit = 0;
  std::size_t output = 0;
};

// Bins of steps with nearly the same residual, variance and time step. Each entry is a bin's mean.
struct JumpHistogram {
  Eigen::ArrayXd counts;
  JumpSteps steps;                 // With the size factors of constant sizes.
  Eigen::ArrayXd root_diffusions;  // sqrt(D).

  double ComputeMean(const Eigen::ArrayXd& values) const {
    return (counts * values).sum() / counts.sum();
  }
};

// One output's steps, pooled over its sites, without glitches.
class JumpSample {
 public:
  // `step_sd` is the order of magnitude of a step's noise, and anchors the bins.
  void AddSteps(const StandardizedSteps& steps, const Matrix& end_diffusion, Index coordinate,
                double step_sd, double min_glitch_size);
  void Merge(const JumpSample& other);

  // Whether far more residuals stand out from their neighbours than normal noise explains, whatever
  // its variance in each segment of a track.
  bool HasIsolatedTails() const;

  // Whether independent jumps explain the number of displacements that return at once.
  bool AreReturnsAccidental() const;

  JumpHistogram BuildHistogram() const;

 private:
  static constexpr std::array<double, 3> kTailZScores = {3.5, 4, 5};

  void CountTails(const Eigen::ArrayXd& z_scores, const Eigen::ArrayXd& conservative_z_scores,
                  const Eigen::ArrayX<bool>& is_used, const Vector& time_steps, Index row_count);

  // The step count, and the sums of the members of JumpHistogram.
  std::map<std::array<int, 3>, Eigen::Array<double, 5, 1>> bins_;
  double step_count_ = 0;
  double zero_increment_count_ = 0;
  double return_count_ = 0;
  double delayed_return_count_ = 0;
  double tested_count_ = 0;
  std::array<double, kTailZScores.size()> tail_counts_{};
};

// The chunks to sample: a bounded number, and more if jumps or outliers are rare.
std::vector<Index> SelectJumpChunks(const Dataset& dataset, const SdeIterate& iterate,
                                    const PassStatistics& statistics);

// One sample for each of `outputs`. The result does not depend on the number of threads.
std::vector<JumpSample> CollectJumpSamples(const SdeIterate& iterate, const PassPlan& plan,
                                           const std::vector<Index>& chunk_indices,
                                           const std::vector<OutputIndex>& outputs,
                                           const std::function<void()>& checkpoint);

}  // namespace driftfield
