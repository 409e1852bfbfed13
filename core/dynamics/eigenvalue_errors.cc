#include "core/dynamics/eigenvalue_errors.h"

#include <tbb/parallel_for.h>

#include <Eigen/LU>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <numbers>

#include "core/basis/term_list.h"
#include "core/dynamics/linearization.h"
#include "core/model/field_evaluator.h"
#include "core/model/posterior_sampler.h"
#include "core/numerics/distributions.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// The selected terms reproduce the estimate to this fraction of its RMS error.
constexpr double kSelectedTermsTolerance = 0.35;
constexpr Index kMaxProjectionRows = 512;

// The selected terms are the linear ones and the shortest prefix of the error's own, which lists
// those of the best model first. `features` and `estimate` are at a sample of the data.
void ProjectDriftError(const Matrix& features, const Vector& estimate, Uncertainty& error) {
  const Matrix loadings = Multiply(EvaluateBasis(error.terms, features), error.factor);
  std::vector<Term> selected = {Term{}};
  for (int k = 0; k < features.cols(); ++k)
    selected.push_back(MakeMonomialTerm(MultiplyMonomial(kConstant, k)));
  for (const Term& next : error.terms) {
    if (FindTerm(next, selected) < selected.size()) continue;
    const Matrix basis = EvaluateBasis(selected, features);
    if (4 * basis.cols() > basis.rows()) return;
    Matrix gram = ComputeGram(basis);
    gram.diagonal() = gram.diagonal().array() * (1 + 1e-10) + 1e-300;
    const std::optional<Matrix> root = ComputeInverseCholesky(gram);
    if (!root) return;
    const Matrix projection = Multiply(ComputeGram(*root), basis.transpose());
    if ((estimate - basis * (projection * estimate)).norm() >
        kSelectedTermsTolerance * loadings.norm()) {
      selected.push_back(next);
      continue;
    }
    error = {std::move(selected), Multiply(projection, loadings)};
    return;
  }
}

// The drift's errors allow for small terms that the fit did not select. Those hardly change the
// drift on the data, but can make its slope at one point several times as uncertain as the rates
// that the data show. This projects each error on the selected terms, over the data.
ModelData ProjectDriftErrors(ModelData model) {
  const Rows& sample = model.description.sample;
  // The terms of a given equation were not selected.
  if (sample.rows() == 0 || !model.description.options.form.empty()) return model;
  const auto rows = Eigen::seq(0, sample.rows() - 1, sample.rows() / kMaxProjectionRows + 1);
  for (Unit& unit : model.units) {
    const Matrix inputs = sample(rows, unit.sites.front().inputs);
    Matrix features(inputs.rows(), unit.input_map.feature_count());
    unit.input_map.Apply(inputs, features);
    Matrix drift(inputs.rows(), unit.drift.output_count());
    unit.drift.Evaluate(features, drift);
    for (Index k = 0; k < std::ssize(unit.uncertainty); ++k)
      ProjectDriftError(features, drift.col(k), unit.uncertainty[k]);
  }
  return model;
}

// The real and imaginary differences, with the nearest of `drawn` matched to each of `estimate`.
Eigen::Array2Xd MatchEigenvalues(std::vector<std::complex<double>> drawn,
                                 const std::vector<std::complex<double>>& estimate) {
  Eigen::Array2Xd differences(2, std::ssize(estimate));
  for (Index i = 0; i < differences.cols(); ++i) {
    const auto nearest = std::ranges::min_element(
        drawn, {}, [&](const auto& value) { return std::norm(value - estimate[i]); });
    differences.col(i) << (*nearest - estimate[i]).real(), (*nearest - estimate[i]).imag();
    drawn.erase(nearest);
  }
  return differences;
}

// numerator / rate, where the positive `rate` has a normal error.
IntervalEstimate EstimateReciprocal(double numerator, double rate, double rate_error) {
  const double margin = kNormalQuantile975 * rate_error;
  return {numerator / rate, numerator * rate_error / (rate * rate), numerator / (rate + margin),
          margin >= rate ? HUGE_VAL : numerator / (rate - margin)};
}

}  // namespace

// Each draw gives the Jacobian's linear response, which includes the shift of the zero. The
// eigenvalues are then computed at full amplitude, since they are nonlinear where two are close.
void SetEigenvalueErrors(const ModelData& model, std::span<FixedPoint> points,
                         const std::function<void(double)>& progress) {
  constexpr double kAmplitude = 1e-2;
  if (points.empty()) return;
  const ModelData projected = ProjectDriftErrors(model);
  const PosteriorSampler sampler(projected);
  const Index d = points[0].position.size();
  const Index point_count = std::ssize(points);
  const Index draw_count = std::clamp<Index>(600 / d, 20, 200);
  FieldEvaluator evaluator(model);
  const Vector scales = evaluator.GetScales();
  Matrix positions(point_count, d);
  std::vector<Matrix> jacobians;
  std::vector<Eigen::PartialPivLU<Matrix>> factors;
  for (Index p = 0; p < point_count; ++p) {
    positions.row(p) = points[p].position;
    factors.emplace_back(
        jacobians.emplace_back(ComputeScaledJacobian(evaluator, scales, points[p].position)));
  }

  std::vector<Eigen::Array2Xd> differences(draw_count, Eigen::Array2Xd(2, point_count * d));
  std::atomic<Index> started_count = 0;
  tbb::parallel_for(Index{0}, draw_count, [&](Index index) {
    const double fraction = static_cast<double>(started_count++) / static_cast<double>(draw_count);
    const ModelData draw = sampler.Draw(/*seed=*/0, index, kAmplitude);
    FieldEvaluator drawn(draw);
    Matrix drifts(point_count, d);
    drawn.EvaluateDrift(positions, drifts);
    for (Index p = 0; p < point_count; ++p) {
      progress(fraction);
      const Vector shift = factors[p].solve(Vector(drifts.row(p)).cwiseQuotient(scales));
      const Matrix change =
          ComputeScaledJacobian(drawn, scales, points[p].position - shift.cwiseProduct(scales)) -
          jacobians[p];
      differences[index].middleCols(p * d, d) = MatchEigenvalues(
          ComputeSortedEigenvalues(jacobians[p] + change / kAmplitude), points[p].eigenvalues);
    }
  });
  Eigen::Array2Xd variances = Eigen::Array2Xd::Zero(2, point_count * d);
  for (const Eigen::Array2Xd& each : differences) variances += each.square();
  variances /= static_cast<double>(draw_count);
  for (Index i = 0; i < variances.cols(); ++i)
    points[i / d].eigenvalue_errors.emplace_back(std::sqrt(variances(0, i)),
                                                 std::sqrt(variances(1, i)));
}

void SetTimeScales(FixedPoint& point) {
  const auto get_error = [&](std::size_t i) {
    return point.eigenvalue_errors.empty() ? std::complex<double>(NAN, NAN)
                                           : point.eigenvalue_errors[i];
  };
  if (point.stability == Stability::kStable)
    point.relaxation_time =
        EstimateReciprocal(1, -point.eigenvalues[0].real(), get_error(0).real());
  for (std::size_t i = 0; i < point.eigenvalues.size(); ++i) {
    if (point.eigenvalues[i].imag() == 0) continue;
    point.period_estimate = EstimateReciprocal(
        2 * std::numbers::pi, std::abs(point.eigenvalues[i].imag()), get_error(i).imag());
    break;
  }
}

}  // namespace driftfield
