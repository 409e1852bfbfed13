// Fits supports: ellipsoids around a bounded sample, then more around the rows that remain
// uncovered.
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/data/dataset.h"
#include "core/model/covariates.h"
#include "core/model/support.h"
#include "core/model/support_cells.h"
#include "core/model/support_locator.h"
#include "core/model/uncovered_rows.h"
#include "core/model/unit.h"
#include "core/numerics/order_statistics.h"
#include "core/numerics/sampling.h"

namespace driftfield {
namespace {

constexpr Index kSupportSampleRows = 12'000;  // Smaller datasets are used whole.
constexpr Index kSupportSampleChunks = 256;
constexpr Index kMaxUncoveredRows = 4096;
constexpr Index kExtraEllipsoids = 16;
constexpr Index kRateRows = 256;

// The restoring force starts here, in radii of the ellipsoids that `inside` uses.
constexpr double kRestoringRadius = 2;

// Rows more scales than this from the center are not in the bulk.
constexpr double kMaxBulkDistance = 8;
constexpr double kMinExcursionNoiseRatio = 1.5;  // Of a noise amplitude to the typical one.
constexpr double kLogDiffusionMargin = 3;        // Above the highest value on the data.

Matrix StackParts(const std::vector<Matrix>& parts, Index columns) {
  Index rows = 0;
  for (const Matrix& part : parts) rows += part.rows();
  Matrix all(rows, columns);
  rows = 0;
  for (const Matrix& part : parts) {
    if (part.rows() > 0) all.middleRows(rows, part.rows()) = part;
    rows += part.rows();
  }
  return all;
}

Matrix ComputeCoveredFeatures(const InputMap& map, const MatrixView& values) {
  Matrix features(values.rows(), map.feature_count());
  map.Apply(values, features);
  return features;
}

struct LocationScale {
  double centre;
  double width;  // The standard deviation, if the values are Gaussian. Positive.
};

LocationScale EstimateLocationScale(Vector values) {
  const Index tail = values.size() / 20;
  const double low = SelectOrderStatistic(AsSpan(values), tail);
  const double high = SelectOrderStatistic(AsSpan(values), values.size() - 1 - tail);
  double width = (high - low) / 3.29;
  if (!std::isnormal(width)) width = (values.maxCoeff() - values.minCoeff()) / 4;
  return {low / 2 + high / 2, std::isnormal(width) ? width : 1};
}

class SupportFit {
 public:
  SupportFit(const Dataset& dataset, Unit& unit, const UnitSnapshots* snapshots)
      : dataset_(dataset), unit_(unit), support_(unit.support), snapshots_(snapshots) {
    support_ = {};
    support_.covariate_count = CountCovariateInputs(unit, dataset.system().dimension());
    FindExtraOutputs();
    column_count_ = std::ssize(unit.input_map.inputs) + std::ssize(support_.extra_outputs);
  }

  Matrix SampleChunk(const Chunk& chunk, Index count) const {
    const Index total = chunk.owned_row_count * std::ssize(unit_.sites);
    Matrix values(std::min(count, total), column_count_);
    if (values.rows() == total) {
      GatherSites(unit_, chunk.states.topRows(chunk.owned_row_count), 0, std::ssize(unit_.sites),
                  values);
      return values;
    }
    for (Index i = 0; i < count; ++i) {
      const Index index = ComputeStratifiedIndex(i, count, total);
      for (Index k = 0; k < column_count_; ++k) {
        values(i, k) = chunk.states(index % chunk.owned_row_count,
                                    GetCoveredCoordinate(unit_, index / chunk.owned_row_count, k));
      }
    }
    return values;
  }

  void FitBulk(std::vector<Matrix> samples) {
    const Matrix partial = GatherPartialObservations();
    Matrix& sampled =
        samples.emplace_back(std::min(kSupportSampleRows, partial.rows()), column_count_);
    for (Index i = 0; i < sampled.rows(); ++i) {
      sampled.row(i) = partial.row(ComputeStratifiedIndex(i, sampled.rows(), partial.rows()));
    }
    const Matrix values = StackParts(samples, column_count_);
    ScaleExtraOutputs(values);
    map_ = MakeCoveredMap(unit_);
    if (values.rows() == 0) return;

    const Matrix features = ComputeCoveredFeatures(map_, values);
    ChooseStandardization(features);
    const Matrix standardized = Standardize(features);
    std::vector<Index> bulk;
    for (Index row = 0; row < standardized.rows(); ++row) {
      if (standardized.row(row).cwiseAbs().maxCoeff() < kMaxBulkDistance) bulk.push_back(row);
    }
    if (bulk.empty()) return;
    support_.inside_level = 1 / (kRestoringRadius * kRestoringRadius);
    AddEllipsoids(FitDensityEllipsoids(standardized(bulk, Eigen::all)));

    Matrix rate_sample(std::min(kRateRows, std::ssize(bulk)), features.cols());
    for (Index i = 0; i < rate_sample.rows(); ++i) {
      rate_sample.row(i) =
          features.row(bulk[ComputeStratifiedIndex(i, rate_sample.rows(), std::ssize(bulk))]);
    }
    SetFarField(rate_sample);
    SelectNoisiestRows(features(bulk, Eigen::all));
  }

  // The features and levels of at most `count` uncovered rows, including the farthest.
  Matrix FindUncoveredChunkRows(const Chunk& chunk, Index count) const {
    const Index sites = std::ssize(unit_.sites);
    const Index n = chunk.states.rows();
    const Index sites_per_tile = std::max<Index>(1, 2048 / std::max<Index>(1, n));
    std::vector<Matrix> parts;
    for (Index first = 0; first < sites; first += sites_per_tile) {
      Matrix values(n * std::min(sites_per_tile, sites - first), column_count_);
      GatherSites(unit_, chunk.states, first, std::min(sites_per_tile, sites - first), values);
      parts.push_back(
          FindUncoveredRows(support_, ComputeCoveredFeatures(map_, values), &chunk.steps));
    }
    return SubsampleUncoveredRows(StackParts(parts, map_.feature_count() + 1), count);
  }

  void FitUncoveredRows(std::vector<Matrix> parts) {
    const Matrix partial = ComputeCoveredFeatures(map_, GatherPartialObservations());
    parts.push_back(
        SubsampleUncoveredRows(FindUncoveredRows(support_, partial, nullptr), kMaxUncoveredRows));
    parts.push_back(noisiest_rows_);
    const Index f = map_.feature_count();
    const Matrix all = StackParts(parts, f + 1);
    std::vector<Index> rows, step_points;
    for (Index i = 0; i < all.rows(); ++i)
      (all(i, f) == kStepPointLevel ? step_points : rows).push_back(i);
    CoverPoints(all(rows, Eigen::seqN(0, f)));
    if (step_points.empty()) return;

    // The rows' own ellipsoids cover most steps.
    const Matrix points = all(step_points, Eigen::seqN(0, f));
    Matrix location(points.rows(), Location::kTarget + f);
    if (!Locator(support_).Locate(points.leftCols(centre_.size()), 1, location)) return;
    rows.clear();
    for (Index i = 0; i < points.rows(); ++i) {
      if (location(i, Location::kLevel) > 1) rows.push_back(i);
    }
    CoverPoints(points(rows, Eigen::all));
  }

 private:
  void CoverPoints(const Matrix& features) {
    if (features.rows() == 0) return;
    const Matrix log_diffusion = EvaluateField(unit_.log_diffusion, features).cwiseMin(700);
    AddEllipsoids(FitEnclosingEllipsoids(Standardize(features), ComputeNoiseRatios(log_diffusion),
                                         kExtraEllipsoids));
    support_.max_log_diffusion =
        support_.max_log_diffusion.cwiseMax(ComputeLogDiffusionCap(log_diffusion));
  }

  void FindExtraOutputs() {
    for (int output = 0; output < std::ssize(unit_.sites.front().outputs); ++output) {
      const Index column = FindOwnColumn(unit_, output);
      const auto reads_itself = [&](const Site& site) {
        return site.inputs[column] == site.outputs[output];
      };
      if (column < 0 || !std::all_of(unit_.sites.begin(), unit_.sites.end(), reads_itself)) {
        support_.extra_outputs.push_back(output);
      }
    }
  }

  Matrix GatherPartialObservations() const {
    const Index inputs = std::ssize(unit_.input_map.inputs);
    if (snapshots_ == nullptr || snapshots_->inputs.rows() == 0 ||
        snapshots_->inputs.cols() != inputs) {
      return Matrix(0, column_count_);
    }
    Matrix values(snapshots_->inputs.rows(), column_count_);
    values.leftCols(inputs) = snapshots_->inputs;
    values.rightCols(column_count_ - inputs).colwise() = snapshots_->values.col(0);
    return values;
  }

  void ScaleExtraOutputs(const Matrix& values) {
    for (Index k = std::ssize(unit_.input_map.inputs); k < column_count_; ++k) {
      const double period = dataset_.system().coordinates[GetCoveredCoordinate(unit_, 0, k)].period;
      InputScale& scale = support_.extra_map.inputs.emplace_back();
      if (period > 0) {
        scale = {0, period / (2 * std::numbers::pi), true};
      } else if (values.rows() > 0) {
        const LocationScale statistics = EstimateLocationScale(values.col(k));
        scale = {statistics.centre, statistics.width, false};
      }
    }
  }

  void ChooseStandardization(const Matrix& features) {
    const InputMap map = MakeEllipsoidMap(unit_);
    centre_.resize(map.feature_count());
    width_.resize(map.feature_count());
    Index k = 0;
    for (const InputScale& input : map.inputs) {
      if (input.periodic) {
        // One width for the cosine and the sine, so that the angle's origin does not matter.
        centre_.segment(k, 2) = features.middleCols(k, 2).colwise().mean();
        const double variance = 1 - centre_.segment(k, 2).squaredNorm();
        width_.segment(k, 2).setConstant(std::sqrt(std::max(variance, 1e-12)));
        k += 2;
      } else {
        const LocationScale statistics = EstimateLocationScale(features.col(k));
        centre_[k] = statistics.centre;
        width_[k++] = statistics.width;
      }
    }
  }

  Matrix Standardize(const Matrix& features) const {
    return (features.leftCols(centre_.size()).rowwise() - centre_.transpose()) *
           width_.cwiseInverse().asDiagonal();
  }

  void AddEllipsoids(const std::vector<Ellipsoid>& ellipsoids) {
    const Index f = centre_.size();
    Index j = support_.centres.cols();
    support_.centres.conservativeResize(f, j + std::ssize(ellipsoids));
    support_.whiteners.conservativeResize(f * (f + 1) / 2, j + std::ssize(ellipsoids));
    for (const Ellipsoid& ellipsoid : ellipsoids) {
      support_.centres.col(j) = centre_ + width_.cwiseProduct(ellipsoid.centre);
      double* entry = support_.whiteners.col(j++).data();
      for (Index row = 0; row < f; ++row) {
        for (Index k = 0; k <= row; ++k) {
          *entry++ = ellipsoid.whitener(row, k) / (width_[k] * kRestoringRadius);
        }
      }
    }
  }

  Matrix EvaluateField(const Field& field, const Matrix& features) const {
    Matrix values(features.rows(), field.output_count());
    field.Evaluate(features.leftCols(unit_.input_map.feature_count()), values);
    return values;
  }

  // Along each of the ellipsoids' axes. It is 1 unless that is the own input of an output whose
  // drift has noise-scaled terms, which extrapolate along it.
  Matrix ComputeNoiseRatios(const Matrix& log_diffusion) const {
    Matrix ratios = Matrix::Ones(log_diffusion.rows(), centre_.size());
    for (Index output = 0; output < log_diffusion.cols(); ++output) {
      const Index column = FindOwnColumn(unit_, output);
      if (column >= std::ssize(unit_.input_map.inputs) || unit_.uncertainty.empty() ||
          std::ranges::none_of(unit_.uncertainty[output].terms, &Term::IsNoiseScaled))
        continue;
      ratios.col(map_.FindFirstFeature(column)) =
          ((log_diffusion.col(output).array() - support_.far_log_diffusion[output]) / 2).exp();
    }
    return ratios;
  }

  // Future paths exceed the data most where the noise is largest, so that row counts as uncovered.
  void SelectNoisiestRows(const Matrix& features) {
    const Matrix log_diffusion = EvaluateField(unit_.log_diffusion, features);
    if (log_diffusion.row(0) == log_diffusion.bottomRows(1)) return;
    const Matrix ratios = ComputeNoiseRatios(log_diffusion.cwiseMin(700));
    std::vector<Index> rows;
    for (Index column = 0, row = 0; column < ratios.cols(); ++column) {
      if (ratios.col(column).maxCoeff(&row) > kMinExcursionNoiseRatio) rows.push_back(row);
    }
    noisiest_rows_.setZero(std::ssize(rows), features.cols() + 1);
    noisiest_rows_.leftCols(features.cols()) = features(rows, Eigen::all);
  }

  static Vector ComputeLogDiffusionCap(const Matrix& log_diffusion) {
    return log_diffusion.colwise().maxCoeff().array() + kLogDiffusionMargin;
  }

  // Sets the restoring rate to the rate of the motion in the data: the larger of the drift's and
  // the noise's.
  void SetFarField(const Matrix& features) {
    const Matrix drift = EvaluateField(unit_.drift, features);
    const Matrix log_diffusion = EvaluateField(unit_.log_diffusion, features);
    support_.far_log_diffusion = log_diffusion.colwise().mean();
    support_.max_log_diffusion = ComputeLogDiffusionCap(log_diffusion);
    for (Index output = 0; output < drift.cols(); ++output) {
      const double scale = std::abs(map_.inputs[FindOwnColumn(unit_, output)].scale);
      const double drift_rate = (drift.col(output) / scale).norm() / std::sqrt(drift.rows());
      const double noise_rate = std::exp(support_.far_log_diffusion[output] - 2 * std::log(scale));
      support_.restoring_rate += std::max(drift_rate, noise_rate) / drift.cols();
    }
  }

  const Dataset& dataset_;
  const Unit& unit_;
  Support& support_;
  const UnitSnapshots* snapshots_;
  Index column_count_ = 0;
  InputMap map_;
  Vector centre_;  // Of the features, as is `width_`.
  Vector width_;
  Matrix noisiest_rows_;  // As from FindUncoveredRows.
};

}  // namespace

void FitSupports(const Dataset& dataset, std::vector<Unit>& units, const Progress& progress) {
  const Index count = std::ssize(units);
  const auto& snapshots = dataset.unit_snapshots();
  std::vector<SupportFit> fits;
  for (Index u = 0; u < count; ++u) {
    fits.emplace_back(dataset, units[u], std::ssize(snapshots) == count ? &snapshots[u] : nullptr);
  }

  // Returns take(unit, chunk) for each unit, and each of `visit_count` evenly spaced chunks.
  const Index chunk_count = dataset.chunk_count();
  const auto collect = [&](Index visit_count, const auto& take) {
    std::vector<std::vector<Matrix>> parts(count, std::vector<Matrix>(visit_count));
    tbb::parallel_for(Index{0}, visit_count, [&](Index visit) {
      if (progress) progress("finding the data's extent", 0);
      const auto chunk = dataset.chunk(ComputeStratifiedIndex(visit, visit_count, chunk_count));
      for (Index u = 0; u < count; ++u) parts[u][visit] = take(u, *chunk);
    });
    return parts;
  };

  const Index visit_count = std::min(chunk_count, kSupportSampleChunks);
  const auto rows = static_cast<double>(dataset.counts().rows - dataset.counts().gap_rows);
  auto samples = collect(visit_count, [&](Index u, const Chunk& chunk) {
    const double fraction =
        chunk_count > visit_count ? 1.0 / visit_count : chunk.owned_row_count / std::max(rows, 1.0);
    const auto budget = static_cast<double>(std::max<Index>(kSupportSampleRows / count, 3000));
    return fits[u].SampleChunk(chunk, static_cast<Index>(std::ceil(budget * fraction)));
  });
  tbb::parallel_for(Index{0}, count, [&](Index u) { fits[u].FitBulk(std::move(samples[u])); });

  auto uncovered = collect(chunk_count, [&](Index u, const Chunk& chunk) {
    return fits[u].FindUncoveredChunkRows(chunk,
                                          std::max<Index>(4, kMaxUncoveredRows / chunk_count));
  });
  tbb::parallel_for(Index{0}, count,
                    [&](Index u) { fits[u].FitUncoveredRows(std::move(uncovered[u])); });
}

}  // namespace driftfield
