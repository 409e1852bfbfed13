#include "core/estimation/groups/mixed_model.h"

#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <utility>

namespace driftfield {
namespace {

constexpr int kMaxVarianceIterations = 10;
constexpr int kMomentErrorIterations = 3;
constexpr int kMaxProfileSteps = 8;  // In each direction.
constexpr double kMinProfileLogLikelihood = -3.5;
// The profile holds each track's D fixed. Refitting D too would make it flatter, which this power
// of the likelihood allows for.
constexpr double kProfileTempering = 0.4;
constexpr double kVarianceTolerance = 0.05;   // Of a step, in standard errors of the variance.
constexpr double kVarianceStepDamping = 0.8;  // The steps ignore the coupling between variances.
// An estimate from few groups is often 0 when the variance is not. So the groups' covariances use a
// variance that is larger by this many of its standard errors.
constexpr double kVarianceMargin = 0.5;

// The prior log odds against a difference between the groups in one coefficient.
constexpr double kGroupEffectCost = 3;
// Above this, the offsets depend on the regressors.
constexpr double kMinRegressorChiSquare = 12;

// Inverts I + information diag(variances), which integrates out a random effect.
SmallMatrix ComputeAttenuation(const SmallMatrix& information, const SmallVector& variances) {
  SmallMatrix sum = information * variances.asDiagonal();
  sum.diagonal().array() += 1;
  return sum.inverse();
}

// The restricted likelihood's derivatives by the variances of one level. Its members have the
// residual scores s, whose covariances are P.
class VarianceScore {
 public:
  // `rank` is the level's degrees of freedom.
  VarianceScore(Index p, Index rank)
      : rank_(static_cast<double>(rank)), sums_(Eigen::ArrayX3d::Zero(p, 3)) {}

  void Add(const SmallVector& score, const SmallMatrix& covariance, double weight_dispersion) {
    sums_.col(0) += weight_dispersion * score.array().square();
    sums_.col(1) += covariance.diagonal().array();
    sums_.col(2) += covariance.diagonal().array().square();
  }

  // Infinite where the data say nothing.
  Eigen::ArrayXd ComputeStandardErrors() const { return (2 / ComputeCurvatures()).sqrt(); }

  Eigen::ArrayXd ComputeGradient() const { return (sums_.col(0) - sums_.col(1)) / 2; }

  // Takes one step of Fisher scoring. Returns whether it was negligible.
  bool Update(SmallVector& variances) const {
    if (rank_ == 0) return true;
    const Eigen::ArrayXd steps =
        (kVarianceStepDamping * (sums_.col(0) - sums_.col(1)) / ComputeCurvatures())
            .max(-variances.array());
    variances.array() += steps;
    return (steps.abs() < kVarianceTolerance * ComputeStandardErrors()).all();
  }

  // Averages each effect with none, by their posterior probabilities. A variance that keeps the
  // fraction k of the estimates has the log Bayes factor rank (k / (1 - k) + log(1 - k)) / 2.
  void ShrinkByEvidence(SmallVector& variances) const {
    for (Index j = 0; j < variances.size(); ++j) {
      const double k = std::clamp(variances[j] * sums_(j, 1) / rank_, 0.0, 1 - 1e-9);
      const double log_bayes_factor = rank_ * (k / (1 - k) + std::log1p(-k)) / 2;
      const double probability = 1 / (1 + std::exp(kGroupEffectCost - log_bayes_factor));
      variances[j] *= probability * (1 - k) / (1 - probability * k);
    }
  }

 private:
  // The trace of P^2 includes the covariances between members, for which this is a lower bound.
  Eigen::ArrayXd ComputeCurvatures() const {
    return sums_.col(2).max(sums_.col(1).square() / std::max(rank_, 1.0)).max(1e-100);
  }

  double rank_;
  Eigen::ArrayX3d sums_;
};

// The posterior at fixed variances. With the design Z of the fixed effects, and each track's
// marginal information I and score y, a group has A = sum I, B = sum I Z and c = sum y.
class MixedModelSolver {
 public:
  MixedModelSolver(const MixedModelData& data, const VarianceComponents& variances,
                   bool reports_errors = false)
      : group_score(data.tracks.width(), data.group_count - 1),
        track_score(data.tracks.width(), data.tracks.size() - data.group_count),
        data_(data),
        reports_errors_(reports_errors),
        p_(data.tracks.width()),
        groups_(data.group_count, p_),
        couplings_(Rows::Zero(data.group_count, p_ * (p_ + kTrackRegressorCount))),
        group_regressors_(data.group_count) {
    fit.variances = variances;
    SolveFixedEffects();
    SolveGroups();
    SolveTracks();
    fit.group_regressors = group_regressors_;
  }

  MixedModelFit fit;
  VarianceScore group_score;
  VarianceScore track_score;
  double regressor_chi_square = 0;

 private:
  SmallMatrix MakeDesign(double first_regressor, double second_regressor) const {
    SmallMatrix design = SmallMatrix::Identity(p_, p_ + kTrackRegressorCount);
    design(0, p_) = first_regressor;
    design(0, p_ + 1) = second_regressor;
    return design;
  }

  SmallMatrix MakeTrackDesign(Index track) const {
    return MakeDesign(data_.regressors(track, 0), data_.regressors(track, 1));
  }

  SmallMatrix GetCoupling(Index group) const {
    return couplings_.row(group).reshaped(p_, p_ + kTrackRegressorCount);
  }

  void SolveFixedEffects() {
    const Index size = p_ + kTrackRegressorCount;
    SmallMatrix information = SmallMatrix::Zero(size, size);
    SmallVector score = SmallVector::Zero(size);
    QuadraticLikelihoods& marginal = fit.marginal_tracks = {data_.tracks.size(), p_};
    for (Index t = 0; t < data_.tracks.size(); ++t) {
      const SmallMatrix own_information = data_.tracks.GetInformation(t);
      const SmallMatrix attenuation =
          ComputeAttenuation(own_information, fit.variances.track_variances);
      const SmallMatrix track_information = attenuation * own_information;
      const SmallVector track_score = attenuation * data_.tracks.GetScore(t);
      const SmallMatrix design = MakeTrackDesign(t), coupling = track_information * design;
      marginal.information(t) = track_information;
      marginal.scores.row(t) = track_score;
      const int group = data_.track_groups[t];
      groups_.information(group) += track_information;
      groups_.scores.row(group) += track_score;
      couplings_.row(group) += coupling.reshaped().transpose();
      group_regressors_[group] = data_.regressors(t, 1);
      information += design.transpose() * coupling;
      score += design.transpose() * track_score;
    }
    for (Index j = 0; j < size; ++j) {
      if (information(j, j) == 0) information(j, j) = 1;  // An unused regressor.
    }
    const SmallMatrix pooled_covariance = information.inverse();
    const SmallVector pooled_effects = pooled_covariance * score;
    const SmallVector& variances = fit.variances.group_variances;
    gains_.resize(data_.group_count, p_ * p_);
    for (Index g = 0; g < data_.group_count; ++g) {
      const SmallMatrix gain =
          variances.asDiagonal() * ComputeAttenuation(groups_.GetInformation(g), variances);
      const SmallMatrix coupling = GetCoupling(g), weighted = gain * coupling;
      gains_.row(g) = gain.reshaped();
      information -= coupling.transpose() * weighted;
      score -= weighted.transpose() * groups_.GetScore(g);
    }
    covariance_ = information.inverse();
    fixed_effects_ = covariance_ * score;
    regressor_chi_square = (fixed_effects_.array().square() / covariance_.diagonal().array())
                               .tail(kTrackRegressorCount)
                               .sum();
    // With replicates, the groups' effects could undo the moment, so they are fitted without it.
    group_fixed_effects_ = fixed_effects_;
    if (data_.has_replicates()) {
      ApplyMoment(pooled_effects, pooled_covariance);
    } else {
      ApplyMoment(group_fixed_effects_, SmallMatrix(covariance_));
      group_fixed_effects_ = fixed_effects_;
    }
    fit.mean = fixed_effects_.head(p_);
    fit.mean_covariance = covariance_.topLeftCorner(p_, p_);
    fit.slopes = fixed_effects_.tail(kTrackRegressorCount);
  }

  // Moves the fixed effects as conditioning N(`effects`, `covariance`) on the moment would.
  void ApplyMoment(const SmallVector& effects, const SmallMatrix& covariance) {
    const auto& [loadings, value, variance] = data_.moment;
    if (loadings.isZero(0)) return;
    const SmallVector cross_covariance = covariance.leftCols(p_) * loadings;
    const double prior_variance = loadings.dot(cross_covariance.head(p_));
    const SmallVector gain = cross_covariance / prior_variance;
    fixed_effects_ += gain * (value - loadings.dot(effects.head(p_)));
    if (reports_errors_)
      covariance_ += std::max(variance - prior_variance, 0.0) * gain * gain.transpose();
  }

  void SolveGroups() {
    random_effects_.resize(data_.group_count, p_);
    fit.group_departures.resize(data_.group_count, p_);
    fit.departure_covariances = fit.total_covariances = Rows(data_.group_count, p_ * p_);
    for (Index g = 0; g < data_.group_count; ++g) {
      const SmallMatrix information = groups_.GetInformation(g), coupling = GetCoupling(g);
      const SmallMatrix gain = gains_.row(g).reshaped(p_, p_), leverage = gain * coupling;
      const SmallVector residual = groups_.GetScore(g) - coupling * group_fixed_effects_;
      const SmallVector effect = gain * residual;
      const SmallMatrix free_coupling = coupling - information * leverage;
      group_score.Add(residual - information * effect,
                      information - information * gain * information -
                          free_coupling * covariance_ * free_coupling.transpose(),
                      data_.has_replicates() ? 1 : data_.weight_dispersions[g]);
      random_effects_.row(g) = fit.group_departures.row(g) = effect;
      fit.group_departures(g, 0) += fit.slopes[1] * group_regressors_[g];

      SmallMatrix design = MakeDesign(0, group_regressors_[g]) - leverage;
      fit.total_covariances.row(g) = AddFixedEffectCovariance(gain, design).reshaped();
      design.diagonal().array() -= 1;
      fit.departure_covariances.row(g) = AddFixedEffectCovariance(gain, design).reshaped();
    }
  }

  void SolveTracks() {
    const auto variances = fit.variances.track_variances.asDiagonal();
    fit.track_departures.resize(data_.tracks.size(), p_);
    fit.track_degrees_of_freedom.resize(data_.tracks.size());
    for (Index t = 0; t < data_.tracks.size(); ++t) {
      const int group = data_.track_groups[t];
      const SmallMatrix design = MakeTrackDesign(t), gain = gains_.row(group).reshaped(p_, p_);
      const SmallMatrix information = fit.marginal_tracks.GetInformation(t);
      const SmallVector expected = design * fixed_effects_ + random_effects_.row(group).transpose();
      const SmallVector residual = fit.marginal_tracks.GetScore(t) - information * expected;
      const SmallMatrix covariance =
          AddFixedEffectCovariance(gain, design - gain * GetCoupling(group));
      const SmallMatrix residual_covariance = information - information * covariance * information;
      track_score.Add(residual, residual_covariance, data_.weight_dispersions[t]);
      fit.track_departures.row(t) = expected + variances * residual - fit.mean;
      fit.track_degrees_of_freedom[t] =
          (residual_covariance * variances).trace() + (information * covariance).trace();
      fit.marginal_tracks.scores.row(t) -=
          fit.slopes[0] * data_.regressors(t, 0) * information.row(0);
    }
  }

  SmallMatrix AddFixedEffectCovariance(const SmallMatrix& gain, const SmallMatrix& design) const {
    return gain + design * covariance_ * design.transpose();
  }

  const MixedModelData& data_;
  const bool reports_errors_;
  const Index p_;
  QuadraticLikelihoods groups_;  // A and c.
  Rows couplings_;               // B.
  Vector group_regressors_;
  SmallVector fixed_effects_;        // `mean`, and then `slopes`.
  SmallVector group_fixed_effects_;  // Those against which the groups are fitted.
  SmallMatrix covariance_;           // Of those.
  Rows random_effects_;              // u.
  Rows gains_;                       // Cov(u_g) at known fixed effects: (A + Gamma^-1)^-1.
};

// A stronger restoring force implies larger offsets. Returns the greater of `variances`, and those
// at one standard error of the moment in that direction.
VarianceComponents AddMomentVariance(MixedModelData data, const VarianceComponents& variances) {
  data.moment.value -= std::sqrt(data.moment.variance);
  VarianceComponents shifted = variances;
  for (int iteration = 0; iteration < kMomentErrorIterations; ++iteration) {
    const MixedModelSolver solver(data, shifted);
    solver.track_score.Update(shifted.track_variances);
    solver.group_score.Update(shifted.group_variances);
  }
  return {shifted.group_variances.cwiseMax(variances.group_variances),
          shifted.track_variances.cwiseMax(variances.track_variances)};
}

// In short tracks, larger offsets with a stronger restoring force fit nearly as well, which a
// covariance at fixed variances omits. Returns the mean of (mean - best mean)(...)' over the
// posterior of the offsets' variance, by the trapezoid rule on its profile likelihood.
SmallMatrix ComputeOffsetVarianceError(const MixedModelData& data, const MixedModelSolver& best) {
  const bool has_replicates = data.has_replicates();
  const auto level =
      has_replicates ? &MixedModelSolver::track_score : &MixedModelSolver::group_score;
  const Index p = data.tracks.width();
  SmallMatrix sum = SmallMatrix::Zero(p, p);
  double total_weight = 1e-300;
  for (const double sign : {1.0, -1.0}) {
    VarianceComponents variances = best.fit.variances;
    double& variance = (has_replicates ? variances.track_variances : variances.group_variances)[0];
    double step = sign * (best.*level).ComputeStandardErrors()[0];
    double gradient = (best.*level).ComputeGradient()[0];
    double log_likelihood = 0;
    SmallMatrix square = SmallMatrix::Zero(p, p);
    for (int k = 0; k < kMaxProfileSteps && log_likelihood > kMinProfileLogLikelihood; ++k) {
      step = std::max(step, -variance);
      if (step == 0) break;
      variance += step;
      const MixedModelSolver solver(data, variances);
      const double next_gradient = (solver.*level).ComputeGradient()[0];
      const double start_weight = std::abs(step) * std::exp(std::min(log_likelihood, 50.0));
      log_likelihood +=
          kProfileTempering * step * (std::exchange(gradient, next_gradient) + next_gradient) / 2;
      const double end_weight = std::abs(step) * std::exp(std::min(log_likelihood, 50.0));
      const SmallVector shift = solver.fit.mean - best.fit.mean;
      sum += start_weight * square;
      square = shift * shift.transpose();
      sum += end_weight * square;
      total_weight += start_weight + end_weight;
      step *= 1.4;
    }
  }
  return sum / total_weight;
}

MixedModelFit FinishFit(const MixedModelData& data, const MixedModelSolver& best) {
  VarianceComponents shrunk = best.fit.variances, widened = shrunk;
  if (data.moment.loadings.size() > 0) widened = AddMomentVariance(data, shrunk);
  if (data.group_count > 1) {
    best.group_score.ShrinkByEvidence(shrunk.group_variances);
    widened.group_variances.array() +=
        kVarianceMargin * best.group_score.ComputeStandardErrors().min(1e12);
  }
  MixedModelFit fit = MixedModelSolver(data, shrunk).fit;
  MixedModelFit errors = MixedModelSolver(data, widened, /*reports_errors=*/true).fit;
  fit.variances = best.fit.variances;
  if (data.moment.loadings.size() > 0) fit.mean_covariance = errors.mean_covariance;
  fit.departure_covariances = std::move(errors.departure_covariances);
  fit.total_covariances = std::move(errors.total_covariances);
  if (data.moment.loadings.size() == 0 && !data.regressors.isZero(0)) {
    const SmallMatrix error = ComputeOffsetVarianceError(data, best);
    fit.mean_covariance += error;
    fit.total_covariances.rowwise() += error.reshaped().transpose();
  }
  Vector track_counts = Vector::Zero(data.group_count);
  for (const int group : data.track_groups) ++track_counts[group];
  const Index replicate_count = std::max<Index>(data.tracks.size() - data.group_count, 1);
  fit.sampling_variances = (fit.slopes[0] * data.regressors.col(0)).squaredNorm() /
                           static_cast<double>(replicate_count) * track_counts.cwiseInverse();
  fit.departure_covariances.col(0) += fit.sampling_variances;
  fit.total_covariances.col(0) += fit.sampling_variances;
  return fit;
}

}  // namespace

MixedModelFit FitMixedModel(MixedModelData data, VarianceComponents start) {
  const Index p = data.tracks.width();
  VarianceComponents variances = std::move(start);
  const VarianceComponents zero{SmallVector::Zero(p), SmallVector::Zero(p)};
  if (variances.group_variances.size() != p) variances = zero;
  OffsetFreeMoment moment = std::exchange(data.moment, {});
  if (!data.regressors.isZero(0) &&
      MixedModelSolver(data, zero).regressor_chi_square > kMinRegressorChiSquare)
    data.moment = std::move(moment);
  for (int iteration = 1;; ++iteration) {
    const MixedModelSolver solver(data, variances);
    const bool have_tracks_converged = solver.track_score.Update(variances.track_variances);
    const bool have_groups_converged = solver.group_score.Update(variances.group_variances);
    const bool has_converged = have_tracks_converged && have_groups_converged;
    if (!has_converged && iteration < kMaxVarianceIterations) continue;
    MixedModelFit fit = FinishFit(data, solver);
    fit.has_converged = has_converged;
    return fit;
  }
}

}  // namespace driftfield
