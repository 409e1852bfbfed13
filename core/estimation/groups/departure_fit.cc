#include "core/estimation/groups/departure_fit.h"

#include <tbb/parallel_for.h>

#include <Eigen/Cholesky>
#include <cmath>
#include <utility>

#include "core/basis/term_list.h"
#include "core/errors.h"
#include "core/residuals/residual_model.h"

namespace driftfield {
namespace {

constexpr int kMaxDeparturePasses = 15;
constexpr double kDepartureTolerance = 0.002;  // A pass's change, in mean squared standard errors.
constexpr Index kChunksPerBatch = 64;
constexpr Index kMaxTrackStatistics = 1 << 24;  // Values. The solver holds a few copies.
constexpr double kInformationRidge = 1e-9;      // Of the mean track's information.
constexpr Index kMinInitialStateSamples = 30;   // For a regression on the tracks' initial states.

// With the process variance fraction f and the normalized squared residual q of Residuals.
enum VarianceSum { kStepCount, kSquaredFractions, kExcess, kSquaredExcess, kVarianceSumCount };

// One coordinate's sums over each track, or over each run of a chunk.
struct TrackSums {
  TrackSums(Index count, Index p)
      : drift(count, p),
        variance(Rows::Zero(count, kVarianceSumCount)),
        moment{SmallVector::Zero(p)} {}

  QuadraticLikelihoods drift;  // Of the whole departure from the shared law.
  Rows variance;               // 1, f^2, f (q - 1) and its square.
  OffsetFreeMoment moment;     // Over all tracks, for the change of the mean.
};

// Adds sum w (x - mean of the earlier x) (residual - mean of the later residuals) over one run. The
// first factor depends only on the past, and no offset changes the second.
void AddOffsetFreeMoment(const Residuals& residuals, Index coordinate, const Matrix& columns,
                         Index first_row, Index end_row, OffsetFreeMoment& moment) {
  const auto weights = residuals.weights.col(coordinate);
  const auto points = residuals.evaluation_points.col(coordinate);
  const auto errors = residuals.drift_residuals.col(coordinate);
  SmallVector later_columns = SmallVector::Zero(columns.cols());
  double later_errors = 0, later_count = 0, earlier_points = 0, earlier_count = 0;
  for (Index row = first_row; row < end_row; ++row) {
    if (!(weights[row] > 0)) continue;
    later_columns += columns.row(row).transpose();
    later_errors += errors[row];
    ++later_count;
  }
  double carried = 0;  // What the earlier terms give each later residual.
  for (Index row = first_row; row < end_row; ++row) {
    if (!(weights[row] > 0)) continue;
    later_columns -= columns.row(row).transpose();
    later_errors -= errors[row];
    --later_count;
    // The last steps have few later ones to average over.
    const double factor =
        earlier_count == 0
            ? 0
            : weights[row] * (points[row] - earlier_points / earlier_count) / (later_count + 1);
    moment.loadings += factor * (later_count * columns.row(row).transpose() - later_columns);
    moment.value += factor * (later_count * errors[row] - later_errors);
    moment.variance += std::pow(factor * later_count - carried, 2) / weights[row];
    carried += factor;
    earlier_points += points[row];
    ++earlier_count;
  }
}

// In a short track, an offset shows in the initial state, which the likelihood conditions on. To
// ignore that would weaken the restoring force, so the offset's mean is linear in the initial
// state, with one slope within groups and one between them.
Matrix MakeInitialStateRegressors(const TrackGroups& groups, const Vector& initial_states) {
  const std::vector<int>& track_groups = groups.track_groups();
  const Index group_count = std::ssize(groups.labels());
  Vector means = Vector::Zero(group_count), counts = means;
  for (Index t = 0; t < groups.track_count(); ++t) {
    const int group = track_groups[t];
    means[group] += (initial_states[t] - means[group]) / ++counts[group];
  }
  Matrix regressors = Matrix::Zero(groups.track_count(), kTrackRegressorCount);
  if (groups.track_count() - group_count >= kMinInitialStateSamples)
    regressors.col(0) = initial_states - means(track_groups);
  if (group_count >= kMinInitialStateSamples)
    regressors.col(1) = means(track_groups).array() - means.mean();
  for (auto column : regressors.colwise()) {
    // Tracks that all start at one value leave only rounding errors.
    column *= column.norm() > 1e-12 * initial_states.norm() ? 1 / column.norm() : 0;
  }
  return regressors;
}

FunctionDepartures FitFunction(QuadraticLikelihoods tracks, const TrackGroups& groups,
                               Matrix regressors, Vector weight_dispersions,
                               OffsetFreeMoment moment, const VarianceComponents& start) {
  const Index p = tracks.width();
  SmallMatrix mean_information = Vector(tracks.informations.colwise().mean()).reshaped(p, p);
  mean_information.diagonal() *= 1 + kInformationRidge;
  const SmallMatrix to_basis = mean_information.llt().matrixU().solve(SmallMatrix::Identity(p, p));
  if (!to_basis.allFinite()) {
    throw FailedPrecondition(
        "the groups cannot be compared: a coordinate has no usable steps, or does not vary");
  }
  for (Index t = 0; t < tracks.size(); ++t) {
    tracks.information(t) = to_basis.transpose() * tracks.GetInformation(t) * to_basis +
                            kInformationRidge * SmallMatrix::Identity(p, p);
  }
  tracks.scores *= to_basis;
  if (moment.loadings.size() > 0) moment.loadings = to_basis.transpose() * moment.loadings;
  const Eigen::Vector2d mean_squares = regressors.array().square().colwise().mean();
  return {FitMixedModel({std::move(tracks), groups.track_groups(), std::ssize(groups.labels()),
                         std::move(regressors), std::move(weight_dispersions), std::move(moment)},
                        start),
          to_basis, mean_squares};
}

// Each track's coefficients of the basis, with or without the mean.
Rows ComputeTrackCoefficients(const FunctionDepartures& function, bool adds_mean) {
  Rows coefficients = function.fit.track_departures;
  if (adds_mean) coefficients.rowwise() += function.fit.mean.transpose();
  return coefficients * function.to_basis.transpose();
}

// Alternates passes over the rows with fits of the mixed models.
class DepartureSolver {
 public:
  DepartureSolver(const Dataset& dataset, const TrackGroups& groups, SdeIterate shared,
                  const std::vector<TrackMotion>& motions, const Progress& progress)
      : dataset_(dataset),
        groups_(groups),
        progress_(progress),
        dimension_(dataset.system().dimension()),
        outlier_bounds_(ComputeOutlierBounds(DatasetSample(dataset), shared.units)),
        initial_states_(ReadInitialStates()),
        half_variances_(Matrix::Zero(groups.track_count(), dimension_)) {
    result_.drift.resize(dimension_);
    result_.log_diffusion.resize(dimension_);
    result_.tracks.bases = SelectDepartureBases(shared, motions);
    result_.restoring_z_scores.resize(dimension_);
    result_.tracks.iterate = std::move(shared);
    Index value_count = 0;
    for (const DepartureBasis& basis : result_.tracks.bases) {
      const Index p = CountColumns(basis.terms);
      result_.tracks.coefficients.push_back(Rows::Zero(groups.track_count(), p));
      value_count += p * (p + 1) + kVarianceSumCount;
    }
    for (Index i = 0; i < dimension_; ++i) {
      if (motions[i] == TrackMotion::kSeparateTraps) StartFromLargeOffsets(i);
    }
    if (value_count * groups.track_count() > kMaxTrackStatistics) {
      throw LimitExceeded(
          "too many tracks for a fit with groups: {}, and the limit for this model is {}",
          groups.track_count(), kMaxTrackStatistics / value_count);
    }
    result_.tracks.log_diffusions.setZero(groups.track_count(), dimension_);
  }

  DepartureFit Solve(const TrackDepartures* previous) && {
    TrackDepartures& current = result_.tracks;
    if (previous != nullptr) current.log_diffusions = previous->log_diffusions;
    for (int pass = 0; pass < kMaxDeparturePasses; ++pass) {
      const std::vector<TrackSums> sums =
          SumTracks(pass == 0 && previous != nullptr ? *previous : current);
      result_.step_counts = sums[0].variance.col(kStepCount);
      Vector changes(dimension_);
      tbb::parallel_for(Index{0}, dimension_, [&](Index i) {
        changes[i] = UpdateDrift(i, sums[i]);
        // In the first pass, the residuals still hold the departures of the drift.
        if (pass > 0) changes[i] += UpdateDiffusion(i, sums[i]);
      });
      const auto has_converged = [](const FunctionDepartures& each) {
        return each.fit.has_converged;
      };
      if (pass > 0 && changes.maxCoeff() < kDepartureTolerance &&
          std::ranges::all_of(result_.drift, has_converged))
        break;
    }
    for (Index i = 0; i < dimension_; ++i) {
      current.coefficients[i] = ComputeTrackCoefficients(result_.drift[i], /*adds_mean=*/false);
      const FunctionDepartures& log_diffusion = result_.log_diffusion[i];
      current.log_diffusions.col(i).array() -=
          log_diffusion.to_basis(0, 0) * log_diffusion.fit.mean[0];
    }
    return std::move(result_);
  }

 private:
  // Tracks in traps barely move, so offsets of zero are a local maximum of the likelihood.
  void StartFromLargeOffsets(Index i) {
    constexpr double kStartVariance = 1e8;  // In squared standard errors of a track's offset.
    const SmallVector zero = SmallVector::Zero(result_.tracks.coefficients[i].cols());
    VarianceComponents& variances = result_.drift[i].fit.variances = {zero, zero};
    const bool has_replicates = groups_.track_count() > std::ssize(groups_.labels());
    (has_replicates ? variances.track_variances : variances.group_variances)[0] = kStartVariance;
  }

  Matrix ReadInitialStates() const {
    Matrix states(groups_.track_count(), dimension_);
    for (Index index = 0; index < dataset_.chunk_count(); ++index) {
      const std::shared_ptr<const Chunk> chunk = dataset_.chunk(index);
      for (const TrackGroups::Run& run : groups_.runs(index)) {
        if (run.starts_track)
          states.row(run.track) = chunk->states.row(run.first_row).head(dimension_);
      }
    }
    return states;
  }

  std::vector<TrackSums> MakeSums(Index count) const {
    std::vector<TrackSums> sums;
    for (const Rows& coefficients : result_.tracks.coefficients)
      sums.emplace_back(count, coefficients.cols());
    return sums;
  }

  std::vector<TrackSums> SumRuns(const TrackDepartures& departures, Index chunk_index) const {
    if (progress_)
      progress_("comparing the groups",
                static_cast<double>(chunk_index) / static_cast<double>(dataset_.chunk_count()));
    const std::vector<TrackGroups::Run>& runs = groups_.runs(chunk_index);
    const auto chunk = DepartureDataset(dataset_, groups_, departures).chunk(chunk_index);
    Residuals residuals = ComputeResiduals(result_.tracks.iterate, outlier_bounds_, *chunk);
    // A track's departure depends on its later noise, so the instruments must not.
    const ResidualSettings& settings = result_.tracks.iterate.estimator_state.settings;
    if (GetDiscretization(settings) == Discretization::kQuadrature &&
        !settings.has_measurement_noise()) {
      residuals.evaluation_points.leftCols(dimension_) -=
          (chunk->steps / 2).asDiagonal() * chunk->departures->drift(chunk->states);
    }
    const Matrix targets =
        residuals.drift_residuals + departures.EvaluateDrift(runs, residuals.evaluation_points);
    std::vector<TrackSums> sums = MakeSums(std::ssize(runs));
    for (Index i = 0; i < dimension_; ++i) {
      const Matrix columns = result_.tracks.EvaluateColumns(i, residuals.evaluation_points);
      for (Index r = 0; r < std::ssize(runs); ++r) {
        const Index end = std::min(runs[r].first_row + runs[r].row_count, residuals.row_count);
        AddOffsetFreeMoment(residuals, i, columns, runs[r].first_row, end, sums[i].moment);
        for (Index row = runs[r].first_row; row < end; ++row) {
          const double weight = residuals.weights(row, i);
          if (!(weight > 0)) continue;
          double* information = &sums[i].drift.informations(r, 0);
          for (Index j = 0; j < columns.cols(); ++j) {
            const double weighted = weight * columns(row, j);
            sums[i].drift.scores(r, j) += weighted * targets(row, i);
            for (Index k = 0; k < columns.cols(); ++k) *information++ += weighted * columns(row, k);
          }
          const double fraction = residuals.process_variance_fractions(row, i);
          const double excess = fraction * (residuals.normalized_squared_residuals(row, i) - 1);
          sums[i].variance.row(r) +=
              Eigen::RowVector4d(1, fraction * fraction, excess, excess * excess);
        }
      }
    }
    return sums;
  }

  // The runs are added in order, so the result does not depend on the number of threads.
  std::vector<TrackSums> SumTracks(const TrackDepartures& departures) const {
    std::vector<TrackSums> totals = MakeSums(groups_.track_count());
    for (Index first = 0; first < dataset_.chunk_count(); first += kChunksPerBatch) {
      std::vector<std::vector<TrackSums>> batch(
          std::min(kChunksPerBatch, dataset_.chunk_count() - first));
      tbb::parallel_for(Index{0}, std::ssize(batch),
                        [&](Index c) { batch[c] = SumRuns(departures, first + c); });
      for (Index c = 0; c < std::ssize(batch); ++c) {
        std::vector<int> tracks;
        for (const TrackGroups::Run& run : groups_.runs(first + c)) tracks.push_back(run.track);
        for (Index i = 0; i < dimension_; ++i) {
          totals[i].moment.loadings += batch[c][i].moment.loadings;
          totals[i].moment.value += batch[c][i].moment.value;
          totals[i].moment.variance += batch[c][i].moment.variance;
          for (Index r = 0; r < std::ssize(tracks); ++r) {
            totals[i].drift.informations.row(tracks[r]) += batch[c][i].drift.informations.row(r);
            totals[i].drift.scores.row(tracks[r]) += batch[c][i].drift.scores.row(r);
            totals[i].variance.row(tracks[r]) += batch[c][i].variance.row(r);
          }
        }
      }
    }
    return totals;
  }

  // Both return the mean over the tracks of the squared change, in standard errors.
  double UpdateDrift(Index i, const TrackSums& sums) {
    QuadraticLikelihoods tracks = sums.drift;
    const double inflation = result_.tracks.iterate.estimator_state.settings.variance_inflation[i];
    tracks.informations /= inflation;
    tracks.scores /= inflation;
    const bool is_angle = dataset_.system().coordinates[i].period > 0;
    FunctionDepartures& drift = result_.drift[i];
    OffsetFreeMoment moment = sums.moment;
    moment.variance *= inflation;
    if (drift.fit.mean.size() > 0) {
      moment.value += moment.loadings.dot(drift.to_basis * drift.fit.mean);
    } else {
      result_.restoring_z_scores[i] = -moment.value / std::sqrt(moment.variance);
    }
    drift = FitFunction(
        std::move(tracks), groups_,
        MakeInitialStateRegressors(groups_, initial_states_.col(i) * (is_angle ? 0 : 1)),
        (2 * half_variances_.col(i)).array().exp(), std::move(moment), drift.fit.variances);
    Rows& coefficients = result_.tracks.coefficients[i];
    Rows changes = std::exchange(coefficients, ComputeTrackCoefficients(drift, /*adds_mean=*/true));
    changes -= coefficients;
    return drift.to_basis.triangularView<Eigen::Upper>()
               .solve(Matrix(changes.transpose()))
               .squaredNorm() /
           static_cast<double>(changes.rows());
  }

  // Fisher scoring of b = log D, under a Gaussian approximation to its posterior. The residuals are
  // scaled by E[exp(-b)] = exp(-mean + variance / 2), so that short tracks cause no bias.
  double UpdateDiffusion(Index i, const TrackSums& sums) {
    const Eigen::ArrayXd counts = sums.variance.col(kSquaredFractions).array() + 1e-12;
    // The fitted drift has absorbed part of the residuals.
    const Eigen::ArrayXd absorbed = result_.drift[i].fit.track_degrees_of_freedom.array() * counts /
                                    sums.variance.col(kStepCount).array().max(1);
    Eigen::ArrayXd steps = (sums.variance.col(kExcess).array() + absorbed) / counts;
    steps = (steps > 1).select(1 + steps.max(1).log(), steps);  // Far from the solution.
    // Heavy tails reduce the information, by their excess kurtosis.
    const double dispersion =
        std::max(1.0, (sums.variance.col(kSquaredExcess).array() - counts * steps.square()).sum() /
                          (2 * counts.sum()));

    auto scales = result_.tracks.log_diffusions.col(i).array();
    FunctionDepartures& function = result_.log_diffusion[i];
    const Eigen::ArrayXd informations = counts / (2 * dispersion);
    auto half_variances = half_variances_.col(i).array();
    QuadraticLikelihoods tracks(groups_.track_count(), 1);
    tracks.informations = informations.matrix();
    tracks.scores = (informations * (scales + half_variances + steps)).matrix();
    function = FitFunction(std::move(tracks), groups_,
                           Matrix::Zero(groups_.track_count(), kTrackRegressorCount),
                           Vector::Ones(groups_.track_count()), {}, function.fit.variances);
    half_variances = (function.fit.track_degrees_of_freedom.array() / (2 * informations)).min(1);
    const Eigen::ArrayXd previous_scales = scales;
    scales = ComputeTrackCoefficients(function, /*adds_mean=*/true).col(0).array() - half_variances;
    return (informations * (scales - previous_scales).square()).mean();
  }

  const Dataset& dataset_;
  const TrackGroups& groups_;
  const Progress& progress_;
  const Index dimension_;
  const CoordinateBounds outlier_bounds_;
  const Matrix initial_states_;  // tracks x d.
  Matrix half_variances_;        // tracks x d: of the posterior of log D.
  DepartureFit result_;          // Until the end, its `tracks` include the means.
};

}  // namespace

bool DepartureFit::AreMeansNegligible() const {
  // The mean track's information is the identity. A term that was not selected adds about 1.
  return std::ranges::all_of(drift, [&](const FunctionDepartures& function) {
    return function.fit.mean.squaredNorm() * static_cast<double>(step_counts.size()) <
           4 + 2 * static_cast<double>(function.fit.mean.size());
  });
}

DepartureFit FitDepartures(const Dataset& dataset, const TrackGroups& groups, SdeIterate shared,
                           const TrackDepartures* previous, const std::vector<TrackMotion>& motions,
                           const Progress& progress) {
  return DepartureSolver(dataset, groups, std::move(shared), motions, progress).Solve(previous);
}

}  // namespace driftfield
