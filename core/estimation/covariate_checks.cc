#include "core/estimation/covariate_checks.h"

#include <cmath>

#include "core/data/covariates.h"
#include "core/errors.h"
#include "core/estimation/profiles.h"

namespace driftfield {
namespace {

// Calls `visit` with each chunk's n x k covariates.
template <class Visit>
void ForEachCovariateBlock(const Dataset& dataset, const Visit& visit) {
  const System& system = dataset.system();
  for (Index index = 0; index < dataset.chunk_count(); ++index) {
    const auto chunk = dataset.chunk(index);
    visit(chunk->states.block(0, system.dimension(), chunk->owned_row_count,
                              std::ssize(system.covariates)));
  }
}

// A cycle of up to two steps is aliased with a slower one.
void CheckSeasonIsResolved(const Dataset& dataset, Index k, double time_span) {
  const Covariate& season = dataset.system().covariates[k];
  const double step = ComputeMedianTimeStep(dataset);
  if (season.period > (time_span + step) * (1 + 1e-9)) {
    throw InvalidArgument("`season` is {}, which is longer than the record: its times span {:.6g}",
                          season.period, time_span);
  }
  if (season.period <= 2 * step * (1 + 1e-9)) {
    throw InvalidArgument(
        "`season` is {}, but must be over twice the median time step {:.6g}; give it in the unit "
        "of the times",
        season.period, step);
  }
}

}  // namespace

void CheckCovariateData(const Dataset& dataset) {
  const std::vector<Covariate>& covariates = dataset.system().covariates;
  if (covariates.empty() || dataset.counts().steps == 0) return;
  const Index count = std::ssize(covariates);
  Eigen::RowVectorXd lowest = Eigen::RowVectorXd::Constant(count, HUGE_VAL);
  Eigen::RowVectorXd highest = -lowest;
  Eigen::RowVectorXd sums = Eigen::RowVectorXd::Zero(count);
  ForEachCovariateBlock(dataset, [&](const auto& values) {
    lowest = lowest.cwiseMin(values.colwise().minCoeff());
    highest = highest.cwiseMax(values.colwise().maxCoeff());
    sums += values.colwise().sum();
  });
  for (Index k = 0; k < count; ++k) {
    if (lowest[k] == highest[k]) {
      throw InvalidArgument(
          "{} is {} in every row, so its effect cannot be estimated; leave it out",
          DescribeCovariate(covariates[k]), lowest[k]);
    }
    if (covariates[k].is_time() && covariates[k].period > 0)
      CheckSeasonIsResolved(dataset, k, highest[k] - lowest[k]);
  }
  if (count == 1) return;

  const Eigen::RowVectorXd means = sums / static_cast<double>(CountTrackRows(dataset));
  Matrix gram = Matrix::Zero(count, count);
  ForEachCovariateBlock(dataset, [&](const auto& values) {
    const Matrix scaled =
        (values.rowwise() - means) * (highest - lowest).cwiseInverse().asDiagonal();
    gram += scaled.transpose().lazyProduct(scaled);
  });
  for (Index j = 1; j < count; ++j) {
    for (Index i = 0; i < j; ++i) {
      if (covariates[i].period != covariates[j].period ||
          std::abs(gram(i, j)) < (1 - 1e-12) * std::sqrt(gram(i, i) * gram(j, j)))
        continue;
      throw InvalidArgument(
          "{} and {} are the same, up to a shift and a scale, so their effects cannot be "
          "separated; leave one out",
          DescribeCovariate(covariates[i]), DescribeCovariate(covariates[j]));
    }
  }
}

}  // namespace driftfield
