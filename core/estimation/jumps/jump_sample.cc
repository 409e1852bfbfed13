#include "core/estimation/jumps/jump_sample.h"

#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/residuals/discontinuities.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr double kMinJumpSampleValues = 1 << 19;
constexpr double kTargetEventCount = 10'000;
constexpr Index kTailHalfWindow = 16;     // Steps.
constexpr Index kControlReturnDelay = 4;  // Steps.

// Bins are 1/12 wide in z near 0, and 2% wide far from it. They are 15% wide in the other two.
std::array<int, 3> ComputeBinKey(double z_score, double relative_sd, double relative_time_step) {
  const auto round = [](double value) {
    return static_cast<int>(std::lrint(std::clamp(value, -1e6, 1e6)));
  };
  return {round(7 * std::log(relative_sd)), round(7 * std::log(relative_time_step)),
          round(std::copysign(48 * std::log1p(std::abs(z_score) / 4), z_score))};
}

// Whether an adjacent step returns about a third or more of step `row`, as after measurement error.
bool IsReversed(const Eigen::ArrayXd& z_scores, Index row) {
  const double adjacent_sum = z_scores[row + 1] + (row > 0 ? z_scores[row - 1] : 0);
  return adjacent_sum / z_scores[row] < -0.4;
}

}  // namespace

void JumpSample::AddSteps(const StandardizedSteps& steps, const Matrix& end_diffusion,
                          Index coordinate, double step_sd, double min_glitch_size) {
  const Index row_count = steps.residuals.row_count;
  const JumpSteps values = steps.GetJumpSteps(coordinate, /*reference_diffusion=*/0);
  const Eigen::ArrayX<bool> is_used =
      values.size_factors > 0 && values.residuals.isFinite() &&
      !FindGlitches(steps, coordinate, min_glitch_size).is_glitch_step;
  return_count_ += static_cast<double>(FindGlitches(steps, coordinate, /*min_size=*/0).count);
  delayed_return_count_ += static_cast<double>(
      FindGlitches(steps, coordinate, /*min_size=*/0, kControlReturnDelay).count);
  const auto diffusion = steps.diffusion.col(coordinate).array();
  const double median_time_step = steps.batch.iterate.estimator_state.settings.median_time_step;
  for (Index row = 0; row < row_count; ++row) {
    if (!is_used[row]) continue;
    const auto key = ComputeBinKey(values.residuals[row], step_sd * values.size_factors[row],
                                   values.time_steps[row] / median_time_step);
    bins_.try_emplace(key, Eigen::Array<double, 5, 1>::Zero()).first->second +=
        Eigen::Array<double, 5, 1>(1, values.residuals[row], values.time_steps[row],
                                   values.size_factors[row], std::sqrt(diffusion[row]));
    step_count_ += 1;
    zero_increment_count_ += steps.batch.increments(row, coordinate) == 0 ? 1 : 0;
  }
  // A diffusion has a heavy tail towards a larger D, which the D at the step's end accounts for.
  const Eigen::ArrayXd z_scores = is_used.select(values.residuals, 0);
  CountTails(z_scores, z_scores * (diffusion / end_diffusion.col(coordinate).array()).min(1).sqrt(),
             is_used, steps.batch.time_steps, row_count);
}

// A normal residual over the RMS of n others has Student's distribution, and the normal score of a
// value t is close to sqrt((n - 1/2) log(1 + t^2 / n)) (Wallace, 1959).
void JumpSample::CountTails(const Eigen::ArrayXd& z_scores,
                            const Eigen::ArrayXd& conservative_z_scores,
                            const Eigen::ArrayX<bool>& is_used, const Vector& time_steps,
                            Index row_count) {
  for (Index row = 0, track_begin = 0, track_end = 0; row < row_count; ++row) {
    if (row >= track_end) {
      track_begin = track_end = row;
      while (time_steps[track_end] > 0) ++track_end;
    }
    if (!is_used[row]) continue;
    const Index first = std::max(row - kTailHalfWindow, track_begin);
    const Index size = std::min(row + kTailHalfWindow + 1, track_end) - first;
    const auto neighbor_count = static_cast<double>(is_used.segment(first, size).count() - 1);
    if (neighbor_count < 2) continue;
    tested_count_ += 1;
    const double neighbor_squares =
        z_scores.segment(first, row - first).square().sum() +
        z_scores.segment(row + 1, first + size - row - 1).square().sum();
    const double ratio = std::pow(conservative_z_scores[row], 2) / (neighbor_squares + 1e-300);
    if (ratio * neighbor_count < kTailZScores[0] * kTailZScores[0] || IsReversed(z_scores, row))
      continue;
    const double normal_score = std::sqrt((neighbor_count - 0.5) * std::log1p(ratio));
    for (std::size_t i = 0; i < kTailZScores.size(); ++i)
      tail_counts_[i] += normal_score > kTailZScores[i] ? 1 : 0;
  }
}

void JumpSample::Merge(const JumpSample& other) {
  for (const auto& [key, sums] : other.bins_)
    bins_.try_emplace(key, Eigen::Array<double, 5, 1>::Zero()).first->second += sums;
  step_count_ += other.step_count_;
  zero_increment_count_ += other.zero_increment_count_;
  return_count_ += other.return_count_;
  delayed_return_count_ += other.delayed_return_count_;
  tested_count_ += other.tested_count_;
  for (std::size_t i = 0; i < kTailZScores.size(); ++i) tail_counts_[i] += other.tail_counts_[i];
}

bool JumpSample::HasIsolatedTails() const {
  if (zero_increment_count_ > kThresholds.jump_max_zero_increment_fraction * step_count_)
    return false;
  for (std::size_t i = 0; i < kTailZScores.size(); ++i) {
    const double count = tail_counts_[i];
    const double expected_count = tested_count_ * std::erfc(kTailZScores[i] / std::numbers::sqrt2);
    if (count >= kThresholds.jump_min_count &&
        count - expected_count > kThresholds.jump_min_excess_tail_ratio * expected_count &&
        2 * (count * std::log(count / expected_count) - count + expected_count) >
            kThresholds.jump_tail_deviance)
      return true;
  }
  return false;
}

bool JumpSample::AreReturnsAccidental() const {
  return delayed_return_count_ >= kThresholds.jump_min_count &&
         return_count_ - delayed_return_count_ <
             kThresholds.glitch_excess_z_score * std::sqrt(return_count_ + delayed_return_count_);
}

JumpHistogram JumpSample::BuildHistogram() const {
  Eigen::ArrayXXd means(std::ssize(bins_), 5);
  Index row = 0;
  for (const auto& [key, sums] : bins_) {
    means.row(row) = sums / sums[0];
    means(row++, 0) = sums[0];
  }
  return {means.col(0), {means.col(1), means.col(2), means.col(3)}, means.col(4)};
}

std::vector<Index> SelectJumpChunks(const Dataset& dataset, const SdeIterate& iterate,
                                    const PassStatistics& statistics) {
  const double value_count = static_cast<double>(dataset.counts().steps) *
                             static_cast<double>(dataset.system().dimension());
  // An outlier masks the steps whose quadrature reads it.
  double event_count = static_cast<double>(statistics.outlier_step_count) / (Chunk::kOverlap + 1);
  for (const Unit& unit : iterate.units) {
    for (const JumpProcess& process : unit.jumps) {
      event_count += process.ComputeRate() * dataset.counts().duration *
                     static_cast<double>(unit.sites.size());
    }
  }
  double fraction = kMinJumpSampleValues / std::max(value_count, 1.0);
  if (2 * event_count >= kThresholds.jump_min_count)
    fraction = std::max(fraction, kTargetEventCount / event_count);
  return SampleChunkIndices(
      dataset, static_cast<Index>(std::ceil(std::min(fraction, 1.0) *
                                            static_cast<double>(dataset.chunk_count()))));
}

std::vector<JumpSample> CollectJumpSamples(const SdeIterate& iterate, const PassPlan& plan,
                                           const std::vector<Index>& chunk_indices,
                                           const std::vector<OutputIndex>& outputs,
                                           const std::function<void()>& checkpoint) {
  using Samples = std::vector<JumpSample>;
  const double median_time_step = iterate.estimator_state.settings.median_time_step;
  const auto add_chunks = [&](const tbb::blocked_range<std::size_t>& range, Samples samples) {
    for (std::size_t i = range.begin(); i < range.end(); ++i) {
      checkpoint();
      const auto chunk = plan.dataset.chunk(chunk_indices[i]);
      const StandardizedSteps steps =
          StandardizeSteps(iterate, plan.outlier_bounds, *chunk, /*allows_jumps=*/true);
      Matrix end_diffusion = iterate.ComputeDiffusion(chunk->states);
      if (chunk->departures) end_diffusion.array() *= chunk->departures->diffusion_scales.array();
      const Index step_count = end_diffusion.rows() - 1;
      end_diffusion.topRows(step_count) = end_diffusion.bottomRows(step_count).eval();
      for (std::size_t j = 0; j < outputs.size(); ++j) {
        const Unit& unit = iterate.units[outputs[j].unit];
        const auto k = static_cast<Index>(outputs[j].output);
        const UnitState& state = iterate.estimator_state.units[outputs[j].unit];
        const BinnedSamples& log_diffusions = state.log_diffusion[k].samples;
        const double min_glitch_size = state.jumps.empty() ? 0 : state.jumps[k].min_glitch_size;
        const double step_sd =
            std::sqrt(2 * median_time_step) * std::exp(log_diffusions.targets.mean() / 2);
        for (const Site& site : unit.sites)
          samples[j].AddSteps(steps, end_diffusion, site.outputs[k], step_sd, min_glitch_size);
      }
    }
    return samples;
  };
  return tbb::parallel_deterministic_reduce(
      tbb::blocked_range<std::size_t>(0, chunk_indices.size(), /*grainsize=*/8),
      Samples(outputs.size()), add_chunks, [](Samples left, const Samples& right) {
        for (std::size_t j = 0; j < left.size(); ++j) left[j].Merge(right[j]);
        return left;
      });
}

}  // namespace driftfield
