// TestMarkovProperty. By the Chapman-Kolmogorov equation, the state at one time screens the next
// `lag` rows from the previous `lag`. Measurement noise, hidden states and a finite basis all leave
// some dependence, so the data are compared with records that are simulated from the model.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/analysis/polynomial_basis.h"
#include "core/analysis/record_simulation.h"
#include "core/data/dataset_builder.h"
#include "core/errors.h"
#include "core/estimation/append_state.h"
#include "core/numerics/distributions.h"
#include "core/numerics/products.h"
#include "core/numerics/progress.h"

namespace driftfield {
namespace {

constexpr Index kMaxMarkovDimension = 20;
constexpr double kMaxMarkovValues = 1 << 15;  // Rows x (coordinates + 1).
constexpr Index kSimulatedRecordCount = 48;
constexpr int kMaxMarkovLag = 128;
// A lag is tested if there are this many triples of rows for each row of the lag.
constexpr Index kMinTriplesPerLag = 20;
constexpr Index kMinTripleCount = 50;
constexpr double kMaxStandardizedChange = 4;
constexpr double kMaxRelativeStep = 32;  // In median steps.

// The rows that have complete rows of their track `lag` before and after them.
struct LagTriples {
  int lag;
  std::vector<Index> rows;
};

std::vector<LagTriples> ListLagTriples(const Chunk& rows, Index dimension) {
  const Index n = rows.states.rows();
  std::vector<Index> tracks(n);
  for (Index row = 1; row < n; ++row) tracks[row] = tracks[row - 1] + (rows.steps[row - 1] == 0);
  const Eigen::ArrayX<bool> is_complete =
      rows.states.leftCols(dimension).array().isFinite().rowwise().all();
  std::vector<LagTriples> lags;
  for (int lag = 1; lag <= kMaxMarkovLag; lag *= 2) {
    LagTriples triples{lag};
    for (Index row = lag; row + lag < n; ++row) {
      if (tracks[row - lag] == tracks[row + lag] && is_complete[row - lag] && is_complete[row] &&
          is_complete[row + lag])
        triples.rows.push_back(row);
    }
    if (std::ssize(triples.rows) >= std::max(kMinTripleCount, kMinTriplesPerLag * lag))
      lags.push_back(std::move(triples));
  }
  return lags;
}

// Two values for each lag and coordinate: the partial correlation of the changes, and that of the
// magnitudes of their residuals.
Vector ComputePartialCorrelations(const Matrix& record, const PolynomialBasis& basis,
                                  const std::vector<LagTriples>& lags) {
  const Index d = record.cols();
  const Matrix all_regressors = basis.Evaluate(record);
  Vector correlations(2 * d * std::ssize(lags));
  Index next = 0;
  for (const auto& [lag, rows] : lags) {
    const Matrix regressors = all_regressors(rows, Eigen::all);
    const Matrix inverse_gram = ComputeGram(ComputeRidgeWhitener(ComputeGram(regressors)));
    Matrix changes(regressors.rows(), 2 * d);
    for (Index k = 0; k < d; ++k) {
      for (Index i = 0; i < changes.rows(); ++i) {
        changes(i, k) = record(rows[i], k) - record(rows[i] - lag, k);
        changes(i, d + k) = record(rows[i] + lag, k) - record(rows[i], k);
      }
    }
    for (Index moment = 0; moment < 2; ++moment) {
      changes -=
          Multiply(regressors, Multiply(inverse_gram, MultiplyTransposed(regressors, changes)));
      for (auto column : changes.colwise()) {
        const double bound = kMaxStandardizedChange * column.norm() / std::sqrt(column.size());
        column = column.cwiseMax(-bound).cwiseMin(bound);
      }
      for (Index k = 0; k < d; ++k) {
        correlations[next + 2 * k + moment] =
            changes.col(k).dot(changes.col(d + k)) /
            (changes.col(k).norm() * changes.col(d + k).norm() + 1e-300);
      }
      changes = changes.cwiseAbs();
    }
    next += 2 * d;
  }
  return correlations;
}

Chunk SelectTestedRows(const ModelData& model, const System& system) {
  const std::unique_ptr<Dataset> retained = MakeDataset(system, model.append_state->retained_rows);
  const double fraction = kMaxMarkovValues / static_cast<double>((system.dimension() + 1) *
                                                                 (CountTrackRows(*retained) + 1));
  Chunk rows = fraction < 1 ? SubsampleRows(*retained, fraction, 0).rows
                            : model.append_state->retained_rows.rows;
  // A long gap ends a track.
  const double max_step = kMaxRelativeStep * model.description.typical_step;
  rows.steps = (rows.steps.array() <= max_step).select(rows.steps, 0);
  return rows;
}

}  // namespace

MarkovTest TestMarkovProperty(const Model& model, std::uint64_t seed, const Progress& progress) {
  const System system = model.description().GetObservedSystem();
  const Index d = system.dimension();
  if (!system.group.empty() || !model.data().append_state) {
    throw FailedPrecondition(
        "the Markov test does not apply to a model with groups; fit one group alone");
  }
  if (d > kMaxMarkovDimension) {
    throw LimitExceeded("the model has {} coordinates, over the limit of {} for the Markov test", d,
                        kMaxMarkovDimension);
  }
  const bool has_rows = model.description().sample.rows() > 0;
  const Chunk rows = has_rows ? SelectTestedRows(model.data(), system) : Chunk{Matrix(0, d)};
  const std::vector<LagTriples> lags = ListLagTriples(rows, d);
  if (lags.empty()) {
    throw FailedPrecondition(
        "the Markov test needs {} triples of consecutive complete rows, and the model's data have "
        "fewer",
        kMinTripleCount);
  }

  const PolynomialBasis basis(model.description(), d, /*max_degree=*/5,
                              std::min<Index>(28, std::ssize(lags.front().rows) / 20));
  const Eigen::ArrayXd observed = ComputePartialCorrelations(rows.states.leftCols(d), basis, lags);
  const std::vector<Matrix> records =
      SimulateRecords(model.data(), rows, kSimulatedRecordCount, seed, progress);
  Eigen::ArrayXXd simulated(observed.size(), kSimulatedRecordCount);
  ForEachIndex(kSimulatedRecordCount, "testing", progress, [&](Index i) {
    simulated.col(i) = ComputePartialCorrelations(records[i], basis, lags);
  });

  MarkovTest test{.row_count = rows.states.rows()};
  const auto count = static_cast<double>(kSimulatedRecordCount);
  for (Index i = 0; i < observed.size(); ++i) {
    // Fisher's transform makes a correlation nearly normal.
    const auto transform = [](const Eigen::ArrayXd& values) -> Eigen::ArrayXd {
      return (values * (1 - 1e-12)).atanh();
    };
    const auto compute_sd = [&](const Eigen::ArrayXd& values) {
      return std::sqrt((values - values.mean()).square().sum() / (count - 1));
    };
    const Eigen::ArrayXd values = simulated.row(i);
    const double t = (transform(observed.segment(i, 1))[0] - transform(values).mean()) /
                     (compute_sd(transform(values)) * std::sqrt(1 + 1 / count) + 1e-12);
    const double p_value = ComputeStudentPValue(t, count - 1);
    test.statistics.push_back({static_cast<int>(i / 2 % d), lags[i / (2 * d)].lag,
                               static_cast<MarkovStatistic::Moment>(i % 2), observed[i],
                               values.mean(), compute_sd(values), p_value});
    test.p_value = std::min(test.p_value, p_value * static_cast<double>(observed.size()));
  }
  return test;
}

}  // namespace driftfield
