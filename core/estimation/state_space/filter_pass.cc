#include "core/estimation/state_space/filter_pass.h"

#include <tbb/parallel_for.h>
#include <tbb/parallel_invoke.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/estimation/state_space/sensitivities.h"
#include "core/filtering/smoother.h"
#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// A longer gap restarts the filter. The second limit holds where the first would take more than
// kMaxMeanSubstepCount substeps a row.
constexpr std::array<Index, 2> kMaxFitSubstepCounts = {256, 32};
constexpr double kMaxMeanSubstepCount = 12;
constexpr Index kFitSegmentRows = 256;
constexpr Index kFitLeadingRows = 24;
constexpr Index kBlocksPerWave = 16;  // Bounds the partial results in memory.

constexpr std::array kSampleMembers = {
    &SubstepSamples::midpoints,          &SubstepSamples::spreads,
    &SubstepSamples::smoothed_inputs,    &SubstepSamples::drift_scores,
    &SubstepSamples::drift_weights,      &SubstepSamples::innovations,
    &SubstepSamples::diffusion_fractions};

ScheduleOptions ChooseSchedule(const RowBlock& block, double max_substep) {
  const Eigen::ArrayXd counts = block.steps / max_substep;
  const bool is_costly = (counts <= kMaxFitSubstepCounts[0]).select(counts, 0).sum() >
                         kMaxMeanSubstepCount * static_cast<double>(counts.size());
  return {max_substep, kMaxFitSubstepCounts[is_costly], kFitSegmentRows, kFitLeadingRows};
}

void Accumulate(FilterStatistics part, FilterStatistics& total) {
  total.log_likelihood += part.log_likelihood;
  total.quadratic.gram += part.quadratic.gram;
  total.quadratic.gradient += part.quadratic.gradient;
  total.outlier_count += part.outlier_count;
  total.restart_count += part.restart_count;
  for (std::size_t j = 0; j < part.innovations.size(); ++j)
    total.innovations[j] += part.innovations[j];
  for (const auto member : kSampleMembers) {
    Matrix& added = part.samples.*member;
    Matrix& all = total.samples.*member;
    if (all.size() == 0) all.swap(added);
    if (added.size() == 0) continue;
    all.conservativeResize(all.rows() + added.rows(), added.cols());
    all.bottomRows(added.rows()) = added;
  }
}

// One lane group's part of a pass. Arrays over all values are in the order of the run's storage.
class GroupPass {
 public:
  GroupPass(const StateSpaceIterate& iterate, const StateSpaceModel& model,
            const std::vector<ShiftedModel>& shifted, const LaneGroup& group, PassDetail detail)
      : iterate_(iterate),
        model_(model),
        shifted_(shifted),
        group_(group),
        layout_(model.layout()),
        detail_(detail) {}

  void Run(FilterStatistics& statistics) {
    std::vector<FilterRun> shifted_runs(shifted_.size());
    tbb::parallel_for(Index{-1}, std::ssize(shifted_), [&](Index k) {
      if (k < 0) {
        run_ = RunFilter(model_, group_, {.keeps_states = detail_ >= PassDetail::kQuadratic});
        statistics.log_likelihood = Standardize();
        return;
      }
      shifted_runs[k] = RunFilter(shifted_[k].model, group_);
    });
    if (detail_ == PassDetail::kLikelihood) return;
    tbb::parallel_invoke([&] { ComputeDerivativeColumns(shifted_runs); },
                         [&] { SumInnovations(statistics); });
    tbb::parallel_invoke([&] { statistics.quadratic = ComputeQuadratic(); },
                         [&] {
                           if (detail_ == PassDetail::kSamples)
                             statistics.samples = CollectSamples();
                         });
  }

 private:
  static Eigen::Map<const Eigen::ArrayXd> Flatten(const BatchArray& array) {
    return {array.storage().data(), array.storage().size()};
  }

  // Sets the weights and z, and returns the log-likelihood of the scored values.
  double Standardize() {
    const Index d = layout_.coordinate_count;
    // A segment's first values depend on the prior, and so say nothing of the parameters.
    const double initial_count = layout_.order == 2 || layout_.has_colored_noise ? 2 : 1;
    weights_ = BatchArray(group_.lane_count, d, 1, group_.tick_count);
    // Products of variances near 1 need only one logarithm a lane, in place of one a value.
    Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(group_.lane_count);
    Eigen::ArrayXd products = Eigen::ArrayXd::Ones(group_.lane_count);
    Eigen::ArrayXd is_counted, root;
    for (Index tick = 0; tick < group_.tick_count; ++tick) {
      for (Index j = 0; j < d; ++j) {
        const auto numbers = group_.value_numbers[tick](j);
        const double scale = model_.prior_sd[j];
        is_counted = group_.is_scored[tick](0) * numbers.min(1);
        root = run_.robust_variances[tick](j).rsqrt();
        sums += is_counted * ((run_.innovations[tick](j) * root).square() + 2 * std::log(scale));
        products *= is_counted * (scale * root) + (1 - is_counted);
        weights_[tick](j) = is_counted * root * (numbers - initial_count).max(0).min(1);
        if (!(products.maxCoeff() < 1e100 && products.minCoeff() > 1e-100)) {
          sums -= 2 * products.log();
          products.setOnes();
        }
      }
    }
    z_ = Flatten(weights_) * Flatten(run_.innovations);
    return products.log().sum() - sums.sum() / 2;
  }

  // Fisher scoring. A noise parameter moves both a value's predicted mean and its log variance,
  // whose "innovation" is (z^2 - 1) / sqrt(2).
  void ComputeDerivativeColumns(const std::vector<FilterRun>& shifted_runs) {
    const Index q = std::ssize(shifted_runs);
    const auto weights = Flatten(weights_);
    const Eigen::ArrayXd is_used = weights.sign();
    mean_columns_.resize(z_.size(), q + 1);
    variance_columns_.resize(z_.size(), q + 1);
    for (Index k = 0; k < q; ++k) {
      // Near an unstable point of the drift, the filter amplifies any change. The bound keeps such
      // rows from dominating, and adds no bias, since it depends on earlier rows alone.
      const double bound = shifted_[k].max_derivative;
      mean_columns_.col(k) =
          (weights * (Flatten(run_.innovations) - Flatten(shifted_runs[k].innovations)) *
           (1 / shifted_[k].step))
              .max(-2 * bound)
              .min(2 * bound);
      variance_columns_.col(k) =
          ((weights.square() * Flatten(shifted_runs[k].robust_variances) - is_used) *
           (1 / shifted_[k].step))
              .max(-bound)
              .min(bound);
    }
    mean_columns_.col(q) = z_;
    variance_columns_.col(q) = z_.square() - is_used;
  }

  QuadraticModel ComputeQuadratic() const {
    const Index q = std::ssize(shifted_);
    Matrix gram =
        q > std::ssize(iterate_.noise_parameters)
            ? ComputeGram(mean_columns_)
            : ComputeSensitivityGram(iterate_, layout_, group_, run_, weights_, mean_columns_);
    gram.bottomRightCorner(q + 1, q + 1) += ComputeGram(variance_columns_) / 2;
    const Index size = gram.rows() - 1;
    return {gram.topLeftCorner(size, size), gram.col(size).head(size)};
  }

  void SumInnovations(FilterStatistics& statistics) const {
    const Index d = layout_.coordinate_count;
    Vector series(group_.tick_count);
    for (Index lane = 0; lane < std::ssize(group_.segments); ++lane) {
      for (Index j = 0; j < d; ++j) {
        InnovationSums& sums = statistics.innovations[j];
        Index count = 0;
        for (Index column = j; column < group_.tick_count * d; column += d) {
          if (weights_.storage()(lane, column) == 0) continue;
          const double variance = run_.variances.storage()(lane, column);
          const double squared_innovation = std::pow(run_.innovations.storage()(lane, column), 2);
          statistics.outlier_count +=
              squared_innovation > std::pow(kThresholds.outlier_z_score, 2) * variance;
          sums.variances += variance;
          sums.squared_values += std::pow(group_.values.storage()(lane, column), 2);
          sums.error_variances += group_.error_variances.storage()(lane, column);
          series[count++] = z_[column * group_.lane_count + lane];
        }
        sums.count += static_cast<double>(count);
        sums.squares += series.head(count).squaredNorm();
        sums.fourth_powers += series.head(count).cwiseAbs2().squaredNorm();
        for (Index lag = 1; lag <= sums.lag_products.size() && lag < count; ++lag)
          sums.lag_products[lag - 1] +=
              series.head(count - lag).dot(series.segment(lag, count - lag));
        for (Index level = 0; level < 2; ++level) {
          const Index batch_count = count / InnovationSums::kBatchLengths[level] +
                                    (count > 0 && count < InnovationSums::kBatchLengths[level]);
          for (Index batch = 0; batch < batch_count; ++batch) {
            const Index begin = batch * count / batch_count;
            sums.squared_batch_sums[level] +=
                std::pow(series.segment(begin, (batch + 1) * count / batch_count - begin).sum(), 2);
          }
          sums.batch_counts[level] += static_cast<double>(batch_count);
        }
      }
    }
  }

  SubstepSamples CollectSamples() const {
    const Index lanes = group_.lane_count;
    const Index r = layout_.input_count();
    const Index d = layout_.coordinate_count;
    const SmootherRun smoothed = RunSmoother(layout_, group_, run_, /*computes_variances=*/false);
    std::vector<std::pair<Index, Index>> substeps;  // Tick and lane.
    Eigen::ArrayXd value_counts = Eigen::ArrayXd::Zero(lanes);
    for (Index tick = 0; tick < group_.tick_count; ++tick) {
      for (Index lane = 0; lane < lanes; ++lane) {
        if (group_.is_scored[tick](0)[lane] > 0 && value_counts[lane] >= layout_.order)
          substeps.emplace_back(tick, lane);
      }
      for (Index j = 0; j < d; ++j) value_counts = value_counts.max(group_.value_numbers[tick](j));
    }
    const auto gather = [&](Index columns, const auto& read) {
      Matrix values(std::ssize(substeps), columns);
      for (Index j = 0; j < columns; ++j) {
        for (Index i = 0; i < values.rows(); ++i)
          values(i, j) = read(substeps[i].first, substeps[i].second, j);
      }
      return values;
    };
    const auto gather_array = [&](const BatchArray& array, Index columns, Index stride = 1) {
      const Index width = array[0].rows * array[0].columns;
      return gather(columns, [&](Index tick, Index lane, Index j) {
        return array.storage()(lane, tick * width + j * stride);
      });
    };
    // The diffusions are the first noise parameters.
    const Index first_noise_column = std::ssize(shifted_) - std::ssize(iterate_.noise_parameters);
    return {.midpoints = gather_array(run_.midpoints, r + group_.covariate_count),
            .spreads = gather_array(run_.spreads, r, r + 1),
            .smoothed_inputs =
                gather(r + group_.covariate_count,
                       [&](Index tick, Index lane, Index j) {
                         if (j < r)
                           return smoothed.means.storage()(lane, tick * layout_.size() + j);
                         const Batch covariates = group_.covariates[tick];
                         return covariates(j - r, 0)[lane] + covariates(j - r, 1)[lane];
                       }),
            .drift_scores = gather_array(smoothed.drift_scores, d),
            .drift_weights = gather(d,
                                    [&](Index tick, Index lane, Index j) {
                                      return group_.durations.storage()(lane, tick) /
                                             (2 * run_.diffusions.storage()(lane, tick * d + j));
                                    }),
            .innovations = gather(d, [&](Index tick, Index lane,
                                         Index j) { return z_[(tick * d + j) * lanes + lane]; }),
            .diffusion_fractions = gather(d, [&](Index tick, Index lane, Index j) {
              return variance_columns_((tick * d + j) * lanes + lane, first_noise_column + j);
            })};
  }

  const StateSpaceIterate& iterate_;
  const StateSpaceModel& model_;
  const std::vector<ShiftedModel>& shifted_;  // It ends with the noise parameters.
  const LaneGroup& group_;
  StateLayout layout_;
  PassDetail detail_;
  FilterRun run_;
  BatchArray weights_;  // 1 / the innovation's standard deviation, or 0 if the value is not used.
  Eigen::ArrayXd z_;
  Matrix mean_columns_;
  Matrix variance_columns_;
};

}  // namespace

InnovationSums& InnovationSums::operator+=(const InnovationSums& other) {
  for (const auto sum : {&InnovationSums::count, &InnovationSums::squares,
                         &InnovationSums::fourth_powers, &InnovationSums::variances,
                         &InnovationSums::squared_values, &InnovationSums::error_variances})
    this->*sum += other.*sum;
  lag_products += other.lag_products;
  batch_counts += other.batch_counts;
  squared_batch_sums += other.squared_batch_sums;
  return *this;
}

double FilterStatistics::CountValues() const {
  double count = 0;
  for (const InnovationSums& sums : innovations) count += sums.count;
  return count;
}

FilterStatistics RunFilterPass(const StateSpaceIterate& iterate, const RowSource& source,
                               PassDetail detail, const std::function<void()>& checkpoint,
                               std::vector<ShiftedModel> shifted) {
  const StateSpaceModel model = MakeStateSpaceModel(iterate);
  const double max_substep = ComputeMaxSubstep(model, iterate.states);
  Index size = 0;
  if (detail == PassDetail::kLikelihood) {
    shifted.clear();
  } else {
    size = shifted.empty() ? iterate.ComputeOffsets().back() : 0;
    std::ranges::move(ShiftNoiseParameters(iterate, model), std::back_inserter(shifted));
    size += std::ssize(shifted);
  }
  const FilterStatistics empty{.quadratic = {Matrix::Zero(size, size), Vector::Zero(size)},
                               .innovations = std::vector<InnovationSums>(iterate.outputs.size())};
  // Sums `run_part(i, part)` over i in order.
  const auto reduce = [&](Index count, const auto& run_part, FilterStatistics& total) {
    for (Index first = 0; first < count; first += kBlocksPerWave) {
      std::vector<FilterStatistics> parts(std::min(kBlocksPerWave, count - first), empty);
      tbb::parallel_for(Index{0}, std::ssize(parts),
                        [&](Index i) { run_part(first + i, parts[i]); });
      for (FilterStatistics& part : parts) Accumulate(std::move(part), total);
    }
  };
  FilterStatistics total = empty;
  reduce(
      source.CountBlocks(),
      [&](Index index, FilterStatistics& block_total) {
        const RowBlock block = source.LoadBlock(index);
        const ScheduleOptions options = ChooseSchedule(block, max_substep);
        block_total.restart_count =
            (block.steps.array() > max_substep * static_cast<double>(options.max_substep_count))
                .count();
        block_total.outlier_count = block.excluded_value_count;
        const auto groups =
            GroupSegments(block, CutSegments(block, options), model.layout(), max_substep);
        reduce(
            std::ssize(groups),
            [&](Index i, FilterStatistics& part) {
              checkpoint();
              const LaneGroup group =
                  BuildLaneGroup(block, groups[i], model.measurement.exposure, max_substep);
              GroupPass(iterate, model, shifted, group, detail).Run(part);
            },
            block_total);
      },
      total);
  return total;
}

}  // namespace driftfield
