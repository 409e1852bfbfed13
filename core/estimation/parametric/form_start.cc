#include "core/estimation/parametric/form_start.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <string>

#include "core/basis/term_list.h"
#include "core/errors.h"
#include "core/formulas/least_squares.h"

namespace driftfield {
namespace {

constexpr int kStartCount = 48;
// In chi-square. Among equivalent solutions, these prefer positive values and the earlier start.
constexpr double kNegativeValueCost = 0.5;
constexpr double kLaterStartCost = 0.005;
// The fraction of the states at which an equation may be undefined. Measurement noise can put more
// of them beyond a boundary such as 0.
constexpr double kMaxUndefinedFraction = 0.01;
constexpr double kMaxNoisyUndefinedFraction = 0.05;

// Selection sets weak terms to zero, where a product of parameters has no gradient. This is the
// drift after a Newton step on the terms of low degree.
Vector EvaluateUnselectedDrift(const StateSpaceIterate& iterate, Index j, const Matrix& features) {
  const Expansion& drift = iterate.outputs[j].drift;
  std::vector<Term> terms = drift.terms;
  std::erase_if(terms, [&](const Term& term) {
    return !IsPolynomial(term) || GetPolynomialDegree(term) > (features.cols() > 2 ? 1 : 3);
  });
  std::vector<Index> columns = FindColumns(terms, drift.terms);
  for (Index& column : columns) column += iterate.ComputeOffsets()[j];
  const Matrix root = FactorInverseGram(iterate.earlier_rows.gram(columns, columns));
  const Vector step = root.transpose() * (root * Vector(iterate.earlier_rows.gradient(columns)));
  return RemoveZeroTerms(drift).Evaluate(features) + Expansion{terms, step}.Evaluate(features);
}

// Least squares between the form and the free fit, at a sample of the states.
class StartLeastSquares {
 public:
  StartLeastSquares(const FormIterate& iterate, const FilterFit& free_fit)
      : iterate_(iterate), states_(free_fit.iterate.states) {
    const StateSpaceIterate& free = free_fit.iterate;
    const Matrix features = free.ComputeFeatures(states_);
    const bool is_noisy = free.measurement.variance.sum() + free.measurement.error_scale.sum() +
                              free.measurement.relative_variance.sum() >
                          0;
    max_undefined_count_ = (is_noisy ? kMaxNoisyUndefinedFraction : kMaxUndefinedFraction) *
                           static_cast<double>(states_.rows());
    for (Index j = 0; j < free.coordinate_count(); ++j) {
      const double steps_per_state =
          free_fit.statistics.innovations[j].count / static_cast<double>(states_.rows());
      const Vector log_diffusion = free.outputs[j].log_diffusion.Evaluate(features);
      if (iterate.form.drifts[j].IsGiven()) {
        const Vector drift = EvaluateUnselectedDrift(free, j, features);
        // Without process noise, the steps alone would overstate the precision.
        const Eigen::ArrayXd variances =
            2 * log_diffusion.array().exp() / (steps_per_state * free.median_step) +
            1e-6 * drift.squaredNorm();
        targets_.push_back({j, &FormIterate::MakeDrift, drift, variances.rsqrt()});
      }
      if (iterate.form.amplitudes[j].IsGiven()) {
        targets_.push_back({j, &FormIterate::MakeLogDiffusion, log_diffusion,
                            Vector::Constant(states_.rows(), std::sqrt(steps_per_state / 2))});
      }
    }
  }

  Vector ComputeResiduals(const Vector& parameters) const {
    const Index count = states_.rows();
    Vector residuals(count * std::ssize(targets_));
    Eigen::ArrayX<bool> is_undefined;
    for (Index i = 0; i < std::ssize(targets_); ++i) {
      const Vector values = Evaluate(targets_[i], parameters, states_, &is_undefined);
      if (static_cast<double>(is_undefined.count()) > max_undefined_count_) return {};
      residuals.segment(i * count, count) = is_undefined.select(
          0, targets_[i].root_weights.cwiseProduct(targets_[i].values - values));
    }
    return residuals;
  }

  // The sizes that a parameter may have, by its dimension.
  std::vector<double> ListMagnitudes() const {
    std::vector<double> magnitudes;
    for (const auto& input : states_.colwise()) {
      const double size = std::sqrt(input.cwiseAbs2().mean());
      const double input_sd = std::sqrt((input.array() - input.mean()).square().mean());
      magnitudes.insert(magnitudes.end(), {size, 1 / input_sd, 3 / input_sd});
      for (const Target& target : targets_) {
        const double output = target.make == &FormIterate::MakeDrift
                                  ? std::sqrt(target.values.cwiseAbs2().mean())
                                  : std::exp(target.values.mean() / 2);
        magnitudes.insert(magnitudes.end(), {output, output / input_sd, output / (size * size)});
      }
    }
    std::erase_if(magnitudes, [](double value) { return !IsInPositiveRange(value); });
    if (magnitudes.empty()) magnitudes = {1};
    return magnitudes;
  }

  Error MakeUndefinedError(const Vector& parameters) const {
    for (const Target& target : targets_) {
      Eigen::ArrayX<bool> is_undefined;
      Evaluate(target, parameters, states_, &is_undefined);
      if (static_cast<double>(is_undefined.count()) <= max_undefined_count_) continue;
      const Index row = std::ranges::find(is_undefined, true) - is_undefined.begin();
      std::vector<std::string> point;
      for (Index j = 0; j < states_.cols(); ++j)
        point.push_back(fmt::format("{} = {:.4g}", iterate_.form.input_names[j], states_(row, j)));
      return FailedPrecondition(
          "{} is undefined or overflows on {:.0f}% of the data, as at {}; a logarithm, a root or a "
          "fitted power needs a positive operand, such as abs(x); or give `initial_values`",
          Describe(target), 100 * is_undefined.cast<double>().mean(), fmt::join(point, ", "));
    }
    return FailedPrecondition("the equations overflow on the data; give `initial_values`");
  }

  // A model knows an angle only up to whole turns.
  void CheckPeriodicity(const Vector& parameters) const {
    const std::vector<InputScale>& inputs = iterate_.base.input_map.inputs;
    for (Index j = 0; j < std::ssize(inputs); ++j) {
      if (!inputs[j].periodic) continue;
      const double period = 2 * std::numbers::pi * inputs[j].scale;
      Matrix shifted = states_;
      shifted.col(j).array() += period;
      for (const Target& target : targets_) {
        // Generic values, since a fitted frequency could happen to suit the period.
        const Vector values = Evaluate(target, 1.01 * parameters, states_);
        if ((Evaluate(target, 1.01 * parameters, shifted) - values).norm() <= 1e-3 * values.norm())
          continue;
        throw InvalidArgument("{} must be periodic in '{}', whose period is {:.6g}",
                              Describe(target), iterate_.form.input_names[j], period);
      }
    }
  }

 private:
  struct Target {
    Index coordinate;
    FormIterate::MakeFunction make;
    Vector values;
    Vector root_weights;
  };

  Vector Evaluate(const Target& target, const Vector& parameters, const Matrix& states,
                  Eigen::ArrayX<bool>* is_undefined = nullptr) const {
    return EvaluateExpression((iterate_.*target.make)(target.coordinate, parameters), states, {},
                              is_undefined);
  }

  std::string Describe(const Target& target) const {
    return fmt::format("the {} equation of '{}'",
                       target.make == &FormIterate::MakeDrift ? "drift" : "diffusion",
                       iterate_.form.GetSubject(target.coordinate));
  }

  const FormIterate& iterate_;
  const Matrix& states_;
  std::vector<Target> targets_;
  double max_undefined_count_ = 0;
};

bool IsExponent(const ParametricForm& form, Index parameter) {
  const Instruction pattern[] = {MakeParameter(parameter).instructions[0], {Operation::kPower}};
  const auto has_pattern = [&](const FormEquation& equation) {
    const std::vector<Instruction>& code = equation.function.instructions;
    return std::search(code.begin(), code.end(), pattern, pattern + 2) != code.end();
  };
  return std::ranges::any_of(form.drifts, has_pattern) ||
         std::ranges::any_of(form.amplitudes, has_pattern);
}

// The first start is near 1. None is a whole number, as an exponent of which a negative base would
// be defined.
Vector DrawStart(const ParametricForm& form, const std::vector<double>& magnitudes, int index) {
  std::mt19937_64 generator(index);
  const auto draw_fraction = [&] { return static_cast<double>(generator() >> 11) * 0x1p-53; };
  Vector start(std::ssize(form.parameter_names));
  for (Index k = 0; k < start.size(); ++k) {
    start[k] = std::exp((index == 0 ? 0.1 : 2) * (draw_fraction() - 0.5));
    if (index > 0 && !IsExponent(form, k)) {
      if (draw_fraction() < 0.8) start[k] *= magnitudes[generator() % magnitudes.size()];
      if (draw_fraction() < 0.2) start[k] = -start[k];
    }
    if (const std::optional<double> given = form.initial_values[k]) start[k] = *given * (1 + 1e-9);
  }
  return start;
}

// Measurement noise that grows with the value can pass for a D that does. Where the free fit kept
// only that part, the form must be able to choose the constant one too.
void RestoreConstantMeasurementNoise(const FilterProblem& problem, StateSpaceIterate& iterate) {
  MeasurementModel& measurement = iterate.measurement;
  for (int j = 0; j < iterate.coordinate_count(); ++j) {
    if (measurement.relative_variance[j] == 0 || measurement.variance[j] > 0) continue;
    measurement.relative_variance[j] /= 2;
    measurement.variance[j] =
        measurement.relative_variance[j] * problem.coordinates[j].mean_squared_value;
    iterate.noise_parameters.push_back({NoiseParameter::Kind::kMeasurementVariance, j});
  }
}

}  // namespace

FormIterate FindStartingIterate(const ParametricForm& form, const FilterProblem& problem,
                                const FilterFit& free_fit) {
  constexpr double kMinRelativeDiffusion = 1e-12;
  FormIterate iterate{.form = form,
                      .base = free_fit.iterate,
                      .min_diffusions = Vector(free_fit.iterate.coordinate_count())};
  iterate.base.earlier_rows = {};
  RestoreConstantMeasurementNoise(problem, iterate.base);
  for (Index j = 0; j < iterate.min_diffusions.size(); ++j) {
    OutputIterate& output = iterate.base.outputs[j];
    iterate.min_diffusions[j] =
        kMinRelativeDiffusion *
        std::exp(output.log_diffusion.Evaluate(iterate.base.ComputeFeatures(iterate.base.states))
                     .minCoeff());
    output = {RemoveZeroTerms(output.drift), {}, output.log_diffusion, output.max_log_diffusion};
  }

  const StartLeastSquares least_squares(iterate, free_fit);
  const ResidualFunction compute_residuals = [&](const Vector& parameters) {
    problem.checkpoint();
    return least_squares.ComputeResiduals(parameters);
  };
  const std::vector<double> magnitudes = least_squares.ListMagnitudes();
  const auto compute_scales = [&](const Vector& start) -> Vector {
    return (start.array() == 0).select(1, start.cwiseAbs());
  };
  const bool is_given = std::ranges::count(form.initial_values, std::optional<double>()) == 0;
  std::vector<LeastSquaresPoint> results(is_given ? 1 : kStartCount);
  tbb::parallel_for(0, static_cast<int>(results.size()), [&](int index) {
    Vector values = DrawStart(form, magnitudes, index);
    const Vector min_scales = 1e-3 * compute_scales(values);
    // The scales follow the values, which may move by many decades.
    for (const int iteration_count : {4, 8, 20}) {
      const Vector scales = compute_scales(values).cwiseMax(min_scales);
      results[index] = MinimizeSquares(compute_residuals, values, scales, iteration_count);
      values = results[index].parameters;
    }
    results[index].sum_of_squares +=
        kNegativeValueCost * (values.array() < 0).cast<double>().sum() + kLaterStartCost * index;
  });
  const auto best = std::ranges::min_element(results, {}, &LeastSquaresPoint::sum_of_squares);
  if (best->sum_of_squares == HUGE_VAL) throw least_squares.MakeUndefinedError(best->parameters);
  iterate.values = best->parameters;
  iterate.magnitudes =
      compute_scales(DrawStart(form, magnitudes, static_cast<int>(best - results.begin())));
  iterate.units = 0.1 * compute_scales(iterate.values);
  least_squares.CheckPeriodicity(iterate.values);
  return iterate;
}

}  // namespace driftfield
