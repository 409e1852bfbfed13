#include "core/dynamics/jump_sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include "core/errors.h"

namespace driftfield {
namespace {

// In half a step. Up to kMaxMeanEventCount, more occur with a probability under 1e-18.
constexpr std::uint64_t kMaxEventCount = 32;
constexpr double kMaxMeanEventCount = 4;
static_assert(JumpProcess::kMaxGroupSize <= kNormalsBlock);

double ComputeUpperNormalTail(double z_score) {
  return std::erfc(z_score / std::numbers::sqrt2) / 2;
}

// The quantile of the sizes that has the standard normal score `score`, by bisection. It lies
// between the components' own quantiles.
double ComputeSizeQuantile(const JumpProcess& process, double score) {
  double lower = HUGE_VAL;
  double upper = -HUGE_VAL;
  for (const JumpComponent& component : process.components) {
    lower = std::min(lower, component.mean_size + score * component.size_sd);
    upper = std::max(upper, component.mean_size + score * component.size_sd);
  }
  const double tail_rate = process.ComputeRate() * ComputeUpperNormalTail(score);
  for (int iteration = 0; iteration < 24 && lower < upper; ++iteration) {
    const double middle = (lower + upper) / 2;
    double rate = 0;
    for (const JumpComponent& component : process.components) {
      rate += component.rate *
              ComputeUpperNormalTail((middle - component.mean_size) / component.size_sd);
    }
    (rate > tail_rate ? lower : upper) = middle;
  }
  return (lower + upper) / 2;
}

}  // namespace

JumpSampler::JumpSampler(const ModelData& model, std::uint64_t seed) : seed_(seed) {
  std::map<int, Source> groups;
  for (const Unit& unit : model.units) {
    for (std::size_t k = 0; k < unit.jumps.size(); ++k) {
      const JumpProcess& process = unit.jumps[k];
      for (const Site& site : unit.sites) {
        const Target target{site.outputs[k], &process};
        const double own_rate = process.ComputeRate() - process.shared_rate;
        if (own_rate > 0) sources_.push_back({own_rate, {target}});
        if (process.group < 0) continue;
        Source& group = groups[process.group];
        group.rate = std::max(group.rate, process.shared_rate);
        group.targets.push_back(target);
        group.is_shared = true;
      }
    }
  }
  for (auto& [index, group] : groups) {
    std::ranges::sort(group.targets, {}, &Target::coordinate);
    sources_.push_back(std::move(group));
  }
}

void JumpSampler::Reset(const std::vector<std::uint32_t>& paths) {
  normals_.Reset(paths, std::ssize(sources_));
}

void JumpSampler::AddJumps(std::uint64_t step_index, Index half_index, double duration,
                           const Matrix& diffusion, Matrix& states) {
  if (sources_.empty()) return;
  if (half_index == 0) {
    normals_.Draw(seed_, kFirstJumpCountDraw + step_index);
    has_jumped_.setConstant(states.rows(), states.cols(), false);
  }
  const std::uint64_t first_draw =
      kFirstJumpSizeDraw +
      (2 * step_index + static_cast<std::uint64_t>(half_index)) * kMaxEventCount;
  for (Index s = 0; s < std::ssize(sources_); ++s) {
    const double mean_count = sources_[s].rate * duration;
    if (mean_count > kMaxMeanEventCount) {
      throw InvalidArgument(
          "`inner_step` is {}, but must be at most {:.3g} for jumps at the rate {:.3g}",
          2 * duration, 2 * kMaxMeanEventCount / sources_[s].rate, sources_[s].rate);
    }
    // Inverts the Poisson distribution at exp(-exponential), whose small values are precise.
    const double event_probability = -std::expm1(-mean_count);
    const double min_exponential = -std::log(event_probability);
    for (Index lane = 0; lane < states.rows(); ++lane) {
      const double exponential = normals_.GetExponential(lane, s, half_index);
      if (exponential <= min_exponential) continue;
      double remainder = event_probability - std::exp(-exponential);
      double probability = 1 - event_probability;
      for (std::uint64_t count = 0; count < kMaxEventCount && remainder > 0; ++count) {
        AddEvent(s, lane, first_draw + count, diffusion, states);
        probability *= mean_count / static_cast<double>(count + 1);
        remainder -= probability;
      }
    }
  }
}

void JumpSampler::AddEvent(Index source_index, Index lane, std::uint64_t draw,
                           const Matrix& diffusion, Matrix& states) {
  std::array<std::uint32_t, kNormalsBlock> paths{};
  std::array<std::uint32_t, kNormalsBlock> counters{};
  paths.fill(normals_.get_path(lane));
  for (Index i = 0; i < kNormalsBlock; ++i)
    counters[i] = static_cast<std::uint32_t>(source_index * kNormalsBlock + i);
  Eigen::Matrix<double, kNormalsBlock, 4> normals;
  FillNormals(seed_, draw, paths.data(), counters.data(), kNormalsBlock, normals.data());

  const Source& source = sources_[source_index];
  const double min_shared_rate = source.rate * ComputeUpperNormalTail(normals(0, 1));
  for (const auto& [coordinate, process] : source.targets) {
    if (source.is_shared && process->shared_rate < min_shared_rate) continue;
    const Vector& loadings = process->size_loadings;
    const double score =
        source.is_shared ? loadings.dot(normals.col(0).head(loadings.size())) : normals(0, 0);
    const double factor =
        process->reference_diffusion > 0
            ? std::sqrt(diffusion(lane, coordinate) / process->reference_diffusion)
            : 1;
    states(lane, coordinate) += factor * ComputeSizeQuantile(*process, score);
    has_jumped_(lane, coordinate) = true;
  }
}

}  // namespace driftfield
