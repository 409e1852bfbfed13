#include "core/residuals/accumulator.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/numerics/products.h"
#include "core/regression/sparse_regression.h"
#include "core/residuals/residual_model.h"
#include "core/residuals/snapshot_residuals.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

constexpr Index kMaxShardCount = 16;
constexpr double kMaxShardValues = 1 << 23;  // In the sums of all shards, unless two need more.
constexpr Index kSnapshotsPerBatch = 2048;
constexpr Index kSumsPerOutput = UnitStatistics::kSumsPerOutput;

Index CountSumColumns(const Unit& unit) {
  return 1 + unit.input_map.feature_count() + kSumsPerOutput * unit.drift.output_count();
}

// The steps of one site, or a batch of unit snapshots.
struct ScatterInput {
  MatrixView features;
  // For each output: weights, drift residuals, process variance fractions and normalized squares.
  std::vector<const double*> columns;
};

// Adds each row with a positive `usage` to the sums of its bin. `kSize` is the number of both
// features and outputs, so that their loops unroll, or 0 for any numbers.
template <Index kSize>
void ScatterRows(const ScatterInput& input, const std::vector<int>& bins, const Vector& usage,
                 Rows& sums) {
  const Index feature_count = kSize > 0 ? kSize : input.features.cols();
  const Index column_count = kSize > 0 ? kSumsPerOutput * kSize : std::ssize(input.columns);
  // Local copies: otherwise each store to `sums` would force the pointers to be reloaded.
  std::array<const double*, kSumsPerOutput * kSize> local_columns{};
  std::copy_n(input.columns.begin(), local_columns.size(), local_columns.begin());
  const double* const* columns = kSize > 0 ? local_columns.data() : input.columns.data();
  const double* const features = input.features.data();
  const Index stride = input.features.outerStride();
  const double* const usage_data = usage.data();
  double* const sums_data = sums.data();
  Index row = -1;
  for (const Index bin : bins) {
    if (!(usage_data[++row] > 0)) continue;
    double* sum = sums_data + bin * (1 + feature_count + column_count);
    *sum++ += 1;
#pragma GCC unroll 3
    for (Index j = 0; j < feature_count; ++j) *sum++ += features[j * stride + row];
#pragma GCC unroll 3
    for (Index k = 0; k < column_count; k += kSumsPerOutput) {
      const double weight = columns[k][row];
      const double fraction = columns[k + 2][row];
      Eigen::Map<Eigen::Array4d>(sum + k) +=
          Eigen::Array4d(weight, weight * columns[k + 1][row], fraction * fraction,
                         fraction * (columns[k + 3][row] - 1));
    }
  }
}

// Without a partition, each used row takes `next_bin` and increments it.
void ScatterIntoBins(const ScatterInput& input, const std::optional<KdPartition>& partition,
                     const Vector& usage, Index& next_bin, Rows& sums) {
  std::vector<int> bins = partition ? partition->Locate(input.features) : std::vector<int>{};
  for (Index row = 0; !partition && row < usage.size() && next_bin < sums.rows(); ++row) {
    bins.push_back(static_cast<int>(next_bin));
    next_bin += usage[row] > 0 ? 1 : 0;
  }
  constexpr std::array kKernels = {ScatterRows<0>, ScatterRows<1>, ScatterRows<2>, ScatterRows<3>};
  const Index size = input.features.cols();
  const bool is_unrolled = size <= 3 && std::ssize(input.columns) == kSumsPerOutput * size;
  kKernels[is_unrolled ? size : 0](input, bins, usage, sums);
}

// The scores of a linear model at each step, summed over a unit's sites.
class CrossSiteScores {
 public:
  CrossSiteScores(Index row_count, Index feature_count)
      : sums_(Matrix::Zero(row_count, 1 + feature_count)) {}

  void AddSite(const Residuals& residuals, int coordinate, MatrixView features) {
    const Vector scores =
        residuals.drift_residuals.col(coordinate)
            .head(residuals.row_count)
            .cwiseProduct(residuals.weights.col(coordinate).head(residuals.row_count));
    sums_.col(0) += scores;
    summed_squares_[0] += scores.squaredNorm();
    for (Index j = 0; j < features.cols(); ++j) {
      sums_.col(1 + j) += scores.cwiseProduct(features.col(j));
      summed_squares_[1] += scores.cwiseProduct(features.col(j)).squaredNorm();
    }
  }

  void AddTo(ResidualMoments& moments) const {
    moments.AddCrossSiteScores(
        {sums_.col(0).squaredNorm(), sums_.rightCols(sums_.cols() - 1).squaredNorm()},
        summed_squares_, static_cast<double>((sums_.col(0).array() != 0).count()));
  }

 private:
  Matrix sums_;
  Eigen::Array2d summed_squares_ = Eigen::Array2d::Zero();
};

// The statistics of a part of the dataset, accumulated by one thread.
class ShardAccumulator {
 public:
  ShardAccumulator(const SdeIterate& iterate, const PassPlan& plan)
      : iterate_(iterate), plan_(plan), next_bins_(iterate.units.size(), 0) {
    for (std::size_t u = 0; u < iterate.units.size(); ++u) {
      const Index bin_count =
          plan.partitions[u]
              ? plan.partitions[u]->size()
              : static_cast<Index>(
                    std::min(CountUnitRows(plan.dataset, iterate.units, u), kMaxUnbinnedSteps));
      statistics_.units.push_back(
          {Rows::Zero(bin_count, CountSumColumns(iterate.units[u])),
           std::vector<ResidualMoments>(iterate.units[u].drift.output_count()),
           plan.partitions[u].has_value()});
      if (plan.partitions[u] &&
          std::ssize(iterate.units[u].input_map.inputs) > kMaxIsotropicPartitionInputs)
        statistics_.units.back().linear_moments.resize(iterate.units[u].drift.output_count());
    }
    const System& system = plan.dataset.system();
    if (GetDiscretization(iterate.estimator_state.settings) == Discretization::kFlow &&
        system.structure.empty())
      statistics_.innovation_gram.setZero(system.dimension(), system.dimension());
  }

  void AddChunk(const Chunk& chunk) {
    const Residuals residuals = ComputeResiduals(iterate_, plan_.outlier_bounds, chunk);
    statistics_.long_step_count += residuals.long_step_count;
    statistics_.outlier_step_count += residuals.outlier_step_count;
    if (statistics_.innovation_gram.size() > 0)
      statistics_.innovation_gram +=
          ComputeGram(residuals.GetDiffusiveInnovations().topRows(residuals.row_count));
    for (std::size_t u = 0; u < iterate_.units.size(); ++u) AddUnit(residuals, u);
  }

  void AddSnapshots(const UnitSnapshots& snapshots, std::size_t u, Index first, Index count) {
    const auto [features, drift_residuals, weights] =
        ComputeSnapshotResiduals(iterate_, u, snapshots, first, count);
    const Vector standardized = drift_residuals.cwiseProduct(weights.cwiseSqrt());
    const Vector squares = standardized.cwiseAbs2();
    const Vector ones = Vector::Ones(count);
    statistics_.units[u].moments[0].AddUnordered(standardized);
    AddRows({features, {weights.data(), drift_residuals.data(), ones.data(), squares.data()}}, ones,
            u);
  }

  PassStatistics& statistics() { return statistics_; }

 private:
  void AddUnit(const Residuals& residuals, std::size_t u) {
    const Index row_count = residuals.row_count;
    std::optional<CrossSiteScores> scores;
    if (iterate_.units[u].sites.size() > 1)
      scores.emplace(row_count, statistics_.units[u].feature_count());
    for (const auto sites : iterate_.GroupSites(u, row_count)) {
      const Matrix features =
          iterate_.ComputeFeatures(u, sites, residuals.evaluation_points.topRows(row_count));
      for (Index s = 0; s < std::ssize(sites); ++s) {
        const auto site_features = features.middleRows(s * row_count, row_count);
        AddSite(residuals, u, sites[s], site_features);
        if (scores) scores->AddSite(residuals, sites[s].outputs.front(), site_features);
      }
    }
    if (scores) scores->AddTo(statistics_.units[u].moments.front());
  }

  void AddSite(const Residuals& residuals, std::size_t u, const Site& site, MatrixView features) {
    const Index row_count = residuals.row_count;
    UnitStatistics& statistics = statistics_.units[u];
    // A step is used if some output has a positive weight, and no input is an outlier.
    Vector usage = residuals.weights.col(site.outputs.front()).head(row_count);
    if (!iterate_.estimator_state.settings.exclusion_intervals.empty()) {
      for (const int i : site.outputs)
        usage = usage.cwiseMax(residuals.weights.col(i).head(row_count));
    }
    if (residuals.is_outlier.size() > 0) {
      for (const int i : site.inputs) {
        if (i >= iterate_.dimension())
          break;  // The covariates, which come last, have no residuals.
        usage = residuals.is_outlier.col(i).head(row_count).select(0, usage);
      }
    }
    ScatterInput input{features};
    for (std::size_t k = 0; k < site.outputs.size(); ++k) {
      statistics.moments[k].Add(residuals, site.outputs[k]);
      for (const Matrix* values :
           {&residuals.weights, &residuals.drift_residuals, &residuals.process_variance_fractions,
            &residuals.normalized_squared_residuals})
        input.columns.push_back(values->col(site.outputs[k]).data());
    }
    AddRows(input, usage, u);
  }

  void AddRows(const ScatterInput& input, const Vector& usage, std::size_t u) {
    UnitStatistics& statistics = statistics_.units[u];
    ScatterIntoBins(input, plan_.partitions[u], usage, next_bins_[u], statistics.sums);
    if (statistics.linear_moments.empty()) return;
    Matrix weights(usage.size(), statistics.linear_moments.size());
    Matrix targets(weights.rows(), weights.cols());
    for (Index k = 0; k < weights.cols(); ++k) {
      weights.col(k) = (usage.array() > 0)
                           .select(Vector::Map(input.columns[kSumsPerOutput * k], usage.size()), 0);
      targets.col(k) = Vector::Map(input.columns[kSumsPerOutput * k + 1], usage.size());
    }
    const std::vector<LinearMoments> sums = ComputeLinearMoments(input.features, weights, targets);
    for (std::size_t k = 0; k < sums.size(); ++k) statistics.linear_moments[k].Add(sums[k]);
  }

  const SdeIterate& iterate_;
  const PassPlan& plan_;
  PassStatistics statistics_;
  std::vector<Index> next_bins_;  // One per unit.
};

// An even number, small enough that clearing and merging the sums costs less than filling them.
Index CountShards(const SdeIterate& iterate, const PassPlan& plan) {
  double row_count = 0;
  double bin_count = 0;
  double value_count = 0;
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    if (!plan.partitions[u]) return 1;
    row_count += CountUnitRows(plan.dataset, iterate.units, u);
    const auto size = static_cast<double>(plan.partitions[u]->size());
    bin_count += size;
    value_count += size * static_cast<double>(CountSumColumns(iterate.units[u]));
  }
  const Index chunk_count = std::ssize(plan.chunk_indices);
  row_count *= static_cast<double>(chunk_count) /
               static_cast<double>(std::max<Index>(plan.dataset.chunk_count(), 1));
  const auto pair_count =
      static_cast<Index>(std::min(row_count / bin_count / 24, kMaxShardValues / 2 / value_count));
  return std::clamp<Index>(chunk_count, 1,
                           2 * std::clamp<Index>(pair_count, 1, kMaxShardCount / 2));
}

void MergeStatistics(const PassStatistics& part, PassStatistics& total) {
  total.long_step_count += part.long_step_count;
  total.outlier_step_count += part.outlier_step_count;
  total.innovation_gram += part.innovation_gram;
  for (std::size_t u = 0; u < total.units.size(); ++u) {
    total.units[u].sums += part.units[u].sums;
    for (std::size_t k = 0; k < total.units[u].moments.size(); ++k) {
      total.units[u].moments[k] += part.units[u].moments[k];
    }
    for (std::size_t k = 0; k < total.units[u].linear_moments.size(); ++k)
      total.units[u].linear_moments[k].Add(part.units[u].linear_moments[k]);
  }
}

}  // namespace

PassStatistics AccumulateStatistics(const SdeIterate& iterate, const PassPlan& plan,
                                    const std::function<void()>& checkpoint) {
  const Index shard_count = CountShards(iterate, plan);
  const Index chunk_count = std::ssize(plan.chunk_indices);
  std::vector<std::optional<ShardAccumulator>> shards(shard_count);
  tbb::parallel_for(Index{0}, shard_count, [&](Index s) {
    ShardAccumulator& shard = shards[s].emplace(iterate, plan);
    for (Index i = s * chunk_count / shard_count; i < (s + 1) * chunk_count / shard_count; ++i) {
      checkpoint();
      shard.AddChunk(*plan.dataset.chunk(plan.chunk_indices[i]));
    }
    const std::vector<UnitSnapshots>& snapshots = plan.dataset.unit_snapshots();
    for (std::size_t u = 0; u < snapshots.size(); ++u) {
      const Index count = snapshots[u].steps.size();
      for (Index first = s * kSnapshotsPerBatch; first < count;
           first += shard_count * kSnapshotsPerBatch) {
        checkpoint();
        shard.AddSnapshots(snapshots[u], u, first, std::min(kSnapshotsPerBatch, count - first));
      }
    }
  });
  PassStatistics total = std::move(shards.front()->statistics());
  for (Index s = 1; s < shard_count; ++s) MergeStatistics(shards[s]->statistics(), total);
  return total;
}

}  // namespace driftfield
