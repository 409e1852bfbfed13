#include "core/estimation/profiles.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/data/complete_rows.h"
#include "core/data/dataset_slice.h"
#include "core/estimation/state_space/row_source.h"
#include "core/filtering/fitted_model.h"
#include "core/filtering/track_filter.h"
#include "core/model/field_evaluator.h"
#include "core/numerics/order_statistics.h"
#include "core/numerics/sampling.h"

namespace driftfield {
namespace {

constexpr Index kMaxProfileCount = 40;
constexpr Index kHistogramBinCount = 40;
constexpr Index kLagCount = 40;
constexpr Index kMaxResidualRows = 4096;
constexpr Index kMaxFilteredDimension = 10;  // The cost of a filter grows as its cube.
constexpr Index kResidualLagCount = 10;
constexpr double kResidualRange = 5;
constexpr Index kMaxAnchorCount = 2048;  // The first rows of the lagged pairs.
constexpr Index kMaxProfileRows = 16384;

// The row count of a sample of about `value_count` values.
Index ComputeRowBudget(Index value_count, Index dimension, Index min_count, Index max_count) {
  return std::clamp(value_count / dimension, min_count, max_count);
}

// A stratified sample of single rows.
Matrix SampleProfileRows(const Dataset& dataset) {
  const Index dimension = dataset.system().point_size();
  const Index chunk_count = dataset.chunk_count();
  const Index sampled_chunk_count = std::min(chunk_count, ComputeRowBudget(768, dimension, 8, 256));
  const Index row_count = CountTrackRows(dataset);
  const Index target_count =
      std::min(row_count, ComputeRowBudget(1 << 17, dimension, 32, kMaxProfileRows));
  Matrix rows(target_count + sampled_chunk_count, dimension);
  Index filled_count = 0;
  for (Index sample_index = 0; sample_index < sampled_chunk_count; ++sample_index) {
    const auto chunk =
        dataset.chunk(ComputeStratifiedIndex(sample_index, sampled_chunk_count, chunk_count));
    const Index quota = sampled_chunk_count < chunk_count
                            ? target_count / sampled_chunk_count
                            : target_count * chunk->owned_row_count / row_count;
    std::vector<Index> indices(std::clamp<Index>(quota, 1, chunk->owned_row_count));
    const Index count = std::ssize(indices);
    for (Index i = 0; i < count; ++i)
      indices[i] = ComputeStratifiedIndex(i, count, chunk->owned_row_count);
    rows.middleRows(filled_count, count) = chunk->states(indices, Eigen::all);
    filled_count += count;
  }
  return rows.topRows(filled_count);
}

void WrapProfileAngles(const System& system, const std::vector<bool>& signed_angles,
                       Matrix& states) {
  for (Index k = 0; k < std::min(states.cols(), system.dimension()); ++k) {
    const double period = system.coordinates[k].period;
    if (period == 0) continue;
    const double start = signed_angles[k] ? -period / 2 : 0;
    for (double& angle : states.col(k)) {
      angle = std::max(start, angle - period * std::floor((angle - start) / period));
    }
  }
}

// Normalized by the number of all `values`, including those outside [lower, upper].
std::vector<double> ComputeHistogram(const Eigen::Ref<const Vector>& values, double lower,
                                     double upper) {
  const double width = (upper - lower) / kHistogramBinCount;
  if (!std::isnormal(width) || values.size() == 0) return {};
  std::vector<double> density(kHistogramBinCount);
  const double density_per_value = 1 / (width * static_cast<double>(values.size()));
  for (const double value : values) {
    if (!(value >= lower && value <= upper)) continue;
    density[std::min(static_cast<Index>((value - lower) / width), kHistogramBinCount - 1)] +=
        density_per_value;
  }
  return density;
}

// Rows in time order, for autocorrelations at uneven time steps.
class TimeSeries {
 public:
  // `steps` is zero where a track ends.
  TimeSeries(Matrix values, const Vector& steps)
      : values_(std::move(values)),
        times_(steps.size()),
        ends_(steps.size()),
        anchors_(std::min(kMaxAnchorCount, values_.rows())) {
    for (Index row = 1; row < steps.size(); ++row) {
      times_[row] = steps[row - 1] > 0 ? times_[row - 1] + steps[row - 1] : 0;
    }
    for (Index row = steps.size() - 1; row >= 0; --row) {
      ends_[row] = steps[row] > 0 && row + 1 < steps.size() ? ends_[row + 1] : row + 1;
    }
    for (Index i = 0; i < std::ssize(anchors_); ++i)
      anchors_[i] = ComputeStratifiedIndex(i, std::ssize(anchors_), values_.rows());
    if (values_.rows() > 0) values_.rowwise() -= Eigen::RowVectorXd(values_.colwise().mean());
  }

  // The correlation of each column between rows `lag` apart, to within `step` / 2. Empty if there
  // are too few such pairs.
  Vector ComputeCorrelation(double lag, double step) const {
    const auto uniform_offset = static_cast<Index>(std::rint(lag / step));
    std::vector<std::pair<Index, Index>> pairs(anchors_.size());
    std::size_t pair_count = 0;
    for (const Index row : anchors_) {
      const Index other = FindLaggedRow(row, row + uniform_offset, lag, step);
      if (other >= 0) pairs[pair_count++] = {row, other};
    }
    if (pair_count < std::max<std::size_t>(4, anchors_.size() / 8)) return {};
    Eigen::ArrayXd ratio(values_.cols());
    for (Index k = 0; k < values_.cols(); ++k) {
      double product = 0;
      Eigen::Array2d squares = Eigen::Array2d::Zero();
      for (const auto& [row, other] : std::span(pairs).first(pair_count)) {
        const Eigen::Array2d pair(values_(row, k), values_(other, k));
        product += pair.prod();
        squares += pair.square();
      }
      ratio[k] = product / squares.sqrt().prod();
    }
    return ratio.isFinite().select(ratio, 0);
  }

  // One list for each column, at multiples of `lag` from 0.
  std::vector<std::vector<double>> ComputeCorrelations(Index count, double lag, double step) const {
    std::vector<std::vector<double>> lists(values_.cols());
    for (Index i = 0; i <= count; ++i) {
      const Vector correlation = ComputeCorrelation(static_cast<double>(i) * lag, step);
      if (correlation.size() == 0) break;
      for (Index k = 0; k < values_.cols(); ++k) lists[k].push_back(correlation[k]);
    }
    return lists;
  }

 private:
  Index FindLaggedRow(Index row, Index row_at_uniform_steps, double lag, double step) const {
    const double time = times_[row] + lag;
    const auto is_at_lag = [&](Index other) {
      return other < ends_[row] && std::abs(times_[other] - time) <= step / 2;
    };
    if (is_at_lag(row_at_uniform_steps)) return row_at_uniform_steps;
    if (times_[ends_[row] - 1] < time - step / 2) return -1;
    const auto end = times_.begin() + ends_[row];
    const Index other =
        std::lower_bound(times_.begin() + row, end, time - step / 2) - times_.begin();
    return is_at_lag(other) ? other : -1;
  }

  Matrix values_;
  std::vector<double> times_;  // From the start of the row's track.
  std::vector<Index> ends_;    // Of the row's track.
  std::vector<Index> anchors_;
};

// The multiple of `step` at which kLagCount lags span a few correlation times.
double ChooseLag(const TimeSeries& series, double step) {
  double span = 1;
  double decay_steps = 0;
  for (double steps = 1; steps <= kMaxProfileRows / 4.0; steps *= 2) {
    const Vector correlation = series.ComputeCorrelation(steps * step, step);
    if (correlation.size() == 0) break;
    span = steps;
    if (decay_steps == 0 && correlation.maxCoeff() < 0.3) decay_steps = steps;
    if (decay_steps > 0 && steps >= 4 * decay_steps) break;
  }
  return std::ceil(span / kLagCount) * step;
}

// (increment - integral of the drift by Simpson's rule) / sqrt(2 D dt), with one row for each valid
// step. `links` is set to 1 where the next row is the next step, and otherwise to 0.
Matrix ComputeProfileResiduals(const ModelData& model, const Chunk& rows, Index columns,
                               Vector& links) {
  const Index n = rows.owned_row_count - 1;
  FieldEvaluator evaluator(model);
  const Index d = evaluator.dimension();
  Matrix drift(n + 1, d);
  evaluator.EvaluateDrift(rows.states, drift);
  const auto dt = rows.steps.head(n).asDiagonal();
  Matrix middle = (rows.states.topRows(n) + rows.states.bottomRows(n)) / 2;
  middle.leftCols(d) += dt * (drift.topRows(n) - drift.bottomRows(n)) / 8;
  Matrix at_middle(n, d);
  evaluator.EvaluateDrift(middle, at_middle);
  Matrix residuals = (rows.states.bottomRows(n) - rows.states.topRows(n)).leftCols(d) -
                     dt * (drift.topRows(n) + 4 * at_middle + drift.bottomRows(n)) / 6;
  Matrix diffusion(n, d);
  evaluator.EvaluateDiffusion(rows.states.topRows(n), diffusion);
  residuals.array() /= (2 * (dt * diffusion)).array().sqrt();

  std::vector<Index> valid_rows;
  for (Index row = 0; row < n; ++row) {
    if (rows.steps[row] > 0 && residuals.row(row).head(columns).allFinite())
      valid_rows.push_back(row);
  }
  links.setZero(std::ssize(valid_rows));
  for (Index i = 0; i + 1 < links.size(); ++i)
    links[i] = valid_rows[i + 1] == valid_rows[i] + 1 ? 1 : 0;
  return residuals(valid_rows, Eigen::seqN(0, columns));
}

Chunk SampleRowRanges(const Dataset& dataset, Index rows) {
  return SubsampleRows(dataset,
                       static_cast<double>(rows) / static_cast<double>(CountTrackRows(dataset)), 0)
      .rows;
}

// `links` is 1 where the next row of `residuals` is the next step.
void SetResidualProfiles(const Matrix& residuals, const Vector& links,
                         std::span<Profile> profiles) {
  const auto correlations =
      TimeSeries(residuals, links).ComputeCorrelations(kResidualLagCount, 1, 1);
  for (Index k = 0; k < std::ssize(profiles); ++k) {
    profiles[k].residual_histogram =
        ComputeHistogram(residuals.col(k), -kResidualRange, kResidualRange);
    profiles[k].residual_autocorrelation = correlations[k];
  }
}

// The residuals of Predict, for each observed coordinate.
void SetInnovationProfiles(const Dataset& dataset, ModelData& model) {
  const RowBlock block = MakeRowSource(dataset).Subsample(kMaxResidualRows).LoadBlock(0);
  const Prediction prediction = PredictRows(MakeStateSpaceModel(model), model.description.sample,
                                            block, /*lead=*/1, {}, kDiagnosticSegmentRows);
  for (Index k = 0; k < block.values.cols(); ++k) {
    Vector innovations(block.steps.size());
    Vector links = Vector::Zero(block.steps.size());
    Index count = 0;
    int earlier_count = 0;  // In the track. The first `order` values only replace the prior.
    for (Index row = 0; row < block.steps.size(); ++row) {
      if (block.steps[row] == 0) earlier_count = 0;
      const double innovation =
          (block.values(row, k) - prediction.mean(row, k)) / prediction.sd(row, k);
      if (!std::isfinite(innovation) || earlier_count++ < model.description.order) continue;
      if (earlier_count > model.description.order + 1) links[count - 1] = 1;
      innovations[count++] = innovation;
    }
    SetResidualProfiles(innovations.head(count), links.head(count),
                        std::span(model.description.profiles).subspan(k, 1));
  }
}

void ComputeAutocorrelations(const Dataset& dataset, const std::vector<bool>& signed_angles,
                             Description& description) {
  const Chunk rows = SampleRowRanges(
      dataset, ComputeRowBudget(1 << 17, dataset.system().dimension(), 32, kMaxProfileRows));
  Matrix states = rows.states.leftCols(std::ssize(description.profiles));
  WrapProfileAngles(dataset.system(), signed_angles, states);
  const TimeSeries series(states, rows.steps);
  const double step = description.typical_step;
  description.profile_lag = ChooseLag(series, step);
  const auto correlations = series.ComputeCorrelations(kLagCount, description.profile_lag, step);
  for (Index k = 0; k < states.cols(); ++k)
    description.profiles[k].autocorrelation = correlations[k];
}

}  // namespace

double ComputeMedianTimeStep(const Dataset& dataset) {
  constexpr Index kSampledChunkCount = 32;
  constexpr Index kStepsPerChunk = 512;
  std::vector<double> steps;
  const auto add_steps = [&](const Eigen::Ref<const Vector>& from, Index max_count) {
    const Index count = std::min(max_count, from.size());
    for (Index i = 0; i < count; ++i) {
      const double step = from[ComputeStratifiedIndex(i, count, from.size())];
      if (step > 0) steps.push_back(step);
    }
  };
  const Index chunk_count = dataset.chunk_count();
  for (Index sample_index = 0; sample_index < std::min(kSampledChunkCount, chunk_count);
       ++sample_index) {
    const auto chunk =
        dataset.chunk(ComputeStratifiedIndex(sample_index, kSampledChunkCount, chunk_count));
    add_steps(chunk->steps.head(chunk->owned_row_count),
              chunk_count > kSampledChunkCount / 4 ? kStepsPerChunk : chunk->owned_row_count);
  }
  for (const UnitSnapshots& snapshots : dataset.unit_snapshots())
    add_steps(snapshots.steps, kStepsPerChunk);
  return steps.empty() ? 0 : SelectMedian(steps);
}

void ComputeProfiles(const Dataset& dataset, const std::vector<bool>& signed_angles,
                     ModelData& model) {
  Description& description = model.description;
  const Index dimension = dataset.system().dimension();
  if (const double step = ComputeMedianTimeStep(dataset); step > 0) description.typical_step = step;
  description.profiles.clear();
  description.sample.resize(0, dataset.system().point_size());
  if (dataset.chunk_count() == 0) return;

  Matrix rows = SampleProfileRows(dataset);
  WrapProfileAngles(dataset.system(), signed_angles, rows);
  const Index count = std::min(rows.rows(), ComputeRowBudget(1 << 15, dimension, 4, 2000));
  description.sample.resize(count, rows.cols());
  for (Index i = 0; i < count; ++i) {
    description.sample.row(i) = rows.row(ComputeStratifiedIndex(i, count, rows.rows()));
  }
  for (Index k = 0; k < std::min(dimension, kMaxProfileCount); ++k) {
    const auto values = rows.col(k);
    Profile& profile = description.profiles.emplace_back();
    profile.lowest = values.minCoeff();
    profile.highest = values.maxCoeff();
    profile.mean = values.mean();
    profile.deviation = std::sqrt((values.array() - profile.mean).square().mean());
    profile.histogram = ComputeHistogram(values, profile.lowest, profile.highest);
  }
  if (description.typical_step > 0) ComputeAutocorrelations(dataset, signed_angles, description);
}

void ComputeResidualProfiles(const Dataset& dataset, ModelData& model) {
  Description& description = model.description;
  if (description.profiles.empty()) return;
  const bool has_measurement_noise = std::ranges::any_of(
      description.equations,
      [](const Equation& equation) { return equation.measurement_variance > 0; });
  if (model.measurement.variance.size() > 0 ||
      (has_measurement_noise && description.system.structure.empty() &&
       description.system.dimension() <= kMaxFilteredDimension))
    return SetInnovationProfiles(dataset, model);
  // Where the rows are the exact state, a quadrature gives the same innovations at less cost.
  const Chunk rows = SampleRowRanges(
      *CompleteRows(dataset),
      ComputeRowBudget(1 << 15, dataset.system().dimension(), 16, kMaxResidualRows));
  if (rows.owned_row_count < 2) return;
  Vector links;
  const Matrix residuals =
      ComputeProfileResiduals(model, rows, std::ssize(description.profiles), links);
  SetResidualProfiles(residuals, links, description.profiles);
}

}  // namespace driftfield
