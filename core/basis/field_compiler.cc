#include "core/basis/field_compiler.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>

namespace driftfield {
namespace {

using Polynomial = std::map<Monomial, double>;

// Splines extend this fraction of the range beyond each end. Farther out, the model's restoring
// force has replaced the field.
constexpr double kSplineMargin = 0.75;

// A spline whose knots concentrate where the narrowest term varies, if its scale is below 1/500 of
// `range`.
CubicBSpline ChooseKnotWarp(const std::vector<Term>& terms, double range) {
  CubicBSpline spline;
  double min_warp_scale = range / 500;
  for (const Term& term : terms) {
    const Vector& p = term.parameters;
    const bool has_boundary =
        term.kind == Term::Kind::kRidge && HasDomainBoundary(term.ridge_function);
    if (!has_boundary && !(term.kind == Term::Kind::kKernels && p.size() > 0)) continue;
    const double warp_scale = has_boundary ? 1 / std::abs(p[0]) : p[1];
    if (warp_scale >= min_warp_scale) continue;
    spline.warp_center = has_boundary ? (1 - p[1]) / p[0] : p[0];
    spline.warp_scale = min_warp_scale = warp_scale;
  }
  return spline;
}

// Approximates a function of one feature on [low, high] and the margins. The piece count doubles
// until the error on [low, high] is within `tolerance`.
CubicBSpline FitSpline(const Expansion& function, double low, double high, double tolerance) {
  constexpr Index kMaxPieces = 4096;
  const double range = std::max(high - low, 1e-6);
  CubicBSpline spline = ChooseKnotWarp(function.terms, range);
  const auto warp = [&](double x) {
    return spline.warp_scale == 0 ? x : std::asinh((x - spline.warp_center) / spline.warp_scale);
  };
  spline.start = warp(low - kSplineMargin * range);
  const double length = warp(low + (1 + kSplineMargin) * range) - spline.start;
  for (Index piece_count = 64;;) {
    spline.spacing = length / static_cast<double>(piece_count);
    Vector points = Vector::LinSpaced(piece_count + 5, spline.start - 2 * spline.spacing,
                                      spline.start + length + 2 * spline.spacing);
    if (spline.warp_scale != 0)
      points = spline.warp_center + spline.warp_scale * points.array().sinh();
    const Vector values = function.Evaluate(points);
    const Index count = piece_count + 3;
    const Vector second_differences =
        values.head(count) - 2 * values.segment(1, count) + values.tail(count);
    spline.coefficients = values.segment(1, count) - second_differences / 6;
    // The quasi-interpolant's error at the knots is 1/36 of the values' fourth difference.
    const auto find_knot = [&](double x) {
      return std::clamp<Index>(std::lround((warp(x) - spline.start) / spline.spacing), 1,
                               piece_count - 1);
    };
    const Index first = find_knot(low) - 1;
    const Index inner_count = find_knot(low + range) + 2 - first;
    const Vector fourth_differences = second_differences.segment(first, inner_count) -
                                      2 * second_differences.segment(first + 1, inner_count) +
                                      second_differences.segment(first + 2, inner_count);
    const auto covered = values.segment(first + 2, inner_count);
    const double value_range = covered.maxCoeff() - covered.minCoeff();
    const double error = fourth_differences.lpNorm<Eigen::Infinity>() / 36;
    if (piece_count == kMaxPieces || error <= tolerance * value_range) return spline;
    // Each doubling divides the error by at most 16.
    piece_count *= 2;
    for (double predicted = error / 16;
         predicted > tolerance * value_range && piece_count < kMaxPieces; predicted /= 16)
      piece_count *= 2;
  }
}

void AddHarmonic(const Term& term, double cosine, double sine, Polynomial& polynomial) {
  using Complex = std::complex<double>;
  std::map<Monomial, Complex> product = {{term.monomial, Complex(cosine, -sine)}};
  for (Index j = 0; j < term.parameters.size(); ++j) {
    for (int multiple = 0; multiple < std::abs(term.parameters[j]); ++multiple) {
      std::map<Monomial, Complex> next;
      for (const auto& [monomial, value] : product) {
        next[MultiplyMonomial(monomial, term.subset[j])] += value;
        next[MultiplyMonomial(monomial, term.subset[j] + 1)] +=
            value * Complex(0, std::copysign(1.0, term.parameters[j]));
      }
      product = std::move(next);
    }
  }
  for (const auto& [monomial, value] : product) polynomial[monomial] += value.real();
}

class FieldCompiler {
 public:
  FieldCompiler(Index outputs, const Vector& feature_min, const Vector& feature_max,
                double tolerance)
      : feature_min_(feature_min),
        feature_max_(feature_max),
        tolerance_(tolerance),
        polynomials_(outputs) {}

  void Add(const Expansion& expansion, int output) {
    std::map<std::pair<int, int>, Expansion> axes;  // By feature and multiplier.
    const auto add_to_axis = [&](Term term, int multiplier, const Vector& coefficients) {
      Expansion& axis = axes[{term.subset[0], multiplier}];
      term.subset = {0};
      term.monomial = kConstant;
      axis.terms.push_back(std::move(term));
      axis.coefficients.conservativeResize(axis.coefficients.size() + coefficients.size());
      axis.coefficients.tail(coefficients.size()) = coefficients;
    };
    Index first = 0;
    for (const Term& term : expansion.terms) {
      const Vector coefficients = expansion.coefficients.segment(first, term.column_count());
      first += term.column_count();
      if (term.kind == Term::Kind::kMonomial) {
        polynomials_[output][term.monomial] += coefficients[0];
      } else if (term.kind == Term::Kind::kHarmonic) {
        AddHarmonic(term, coefficients[0], coefficients[1], polynomials_[output]);
      } else if (term.kind == Term::Kind::kExpression) {
        field_.expressions.push_back({MakeNumber(coefficients[0]) * term.expression, output});
      } else if (term.IsProduct()) {
        Term ridge_factor = term;
        const Index last = term.parameters.size() - 1;
        ridge_factor.parameters = term.parameters.head(last);
        Vector shifted = term.parameters[last] * coefficients.head(1 + last);
        shifted[0] += term.ComputeParameterPriorScales()[last] * coefficients[1 + last];
        add_to_axis(ridge_factor, term.monomial[0], coefficients.head(1 + last));
        add_to_axis(ridge_factor, kNoFeature, shifted);
      } else if (term.subset.size() == 1) {
        add_to_axis(term, term.monomial[0], coefficients);
      } else if (term.kind == Term::Kind::kRidge) {
        AddRidge(term, coefficients, output);
      } else {
        AddKernels(term, coefficients, output);
      }
    }
    for (const auto& [key, axis] : axes) {
      AddSpline(axis, Vector::Unit(feature_min_.size(), key.first), key.second, output);
    }
  }

  Field Finish() && {
    std::map<Monomial, Index> rows = {{kConstant, 0}};
    field_.monomials = {kConstant};
    for (const Polynomial& polynomial : polynomials_) {
      for (const auto& [monomial, value] : polynomial) {
        if (rows.try_emplace(monomial, rows.size()).second) field_.monomials.push_back(monomial);
      }
    }
    field_.coefficients = Matrix::Zero(static_cast<Index>(rows.size()), output_count());
    for (Index output = 0; output < output_count(); ++output) {
      for (const auto& [monomial, value] : polynomials_[output]) {
        field_.coefficients(rows[monomial], output) = value;
      }
    }
    return std::move(field_);
  }

 private:
  Index output_count() const { return static_cast<Index>(polynomials_.size()); }

  // `function` has one feature, whose value is features . direction.
  void AddSpline(const Expansion& function, const Vector& direction, int multiplier, int output) {
    const double middle = direction.dot(feature_min_ + feature_max_) / 2;
    const double half_width = direction.cwiseAbs().dot(feature_max_ - feature_min_) / 2;
    CubicBSpline spline = FitSpline(function, middle - half_width, middle + half_width, tolerance_);
    spline.direction = direction;
    spline.multiplier = multiplier;
    spline.output = output;
    field_.splines.push_back(std::move(spline));
  }

  // A ridge function's derivative by each of its weights is one spline times that weight's feature.
  void AddRidge(const Term& term, const Vector& coefficients, int output) {
    const auto input_count = static_cast<Index>(term.subset.size());
    const Index other_count = term.parameters.size() - input_count;
    const double slope_norm = std::max(term.parameters.head(input_count).norm(), 1e-12);
    Vector direction = Vector::Zero(feature_min_.size());
    direction(term.subset) = term.parameters.head(input_count) / slope_norm;
    Term projected = term;
    projected.subset = {0};
    projected.parameters.resize(1 + other_count);
    projected.parameters << slope_norm, term.parameters.tail(other_count);

    Vector projected_coefficients(2 + other_count);
    projected_coefficients << coefficients[0], 0, coefficients.tail(other_count);
    AddSpline({{projected}, projected_coefficients}, direction, kNoFeature, output);
    const Vector prior_scales = term.ComputeParameterPriorScales();
    for (Index j = 0; j < input_count; ++j) {
      const Vector slope =
          Vector::Unit(2 + other_count, 2) * (prior_scales[j] / prior_scales[input_count]);
      AddSpline({{projected}, slope * coefficients[1 + j]}, direction, term.subset[j], output);
    }
  }

  void AddKernels(const Term& term, const Vector& coefficients, int output) {
    KernelSum sum{term.subset, term.centres, term.eps,
                  Matrix::Zero(term.centres.rows(), output_count())};
    sum.weights.col(output) = term.mixing * coefficients;
    field_.kernel_sums.push_back(std::move(sum));
  }

  const Vector& feature_min_;
  const Vector& feature_max_;
  double tolerance_;
  std::vector<Polynomial> polynomials_;
  Field field_;
};

}  // namespace

Field CompileField(const std::vector<Expansion>& outputs, const Vector& feature_min,
                   const Vector& feature_max, double tolerance) {
  FieldCompiler compiler(static_cast<Index>(outputs.size()), feature_min, feature_max, tolerance);
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    compiler.Add(outputs[output], static_cast<int>(output));
  }
  return std::move(compiler).Finish();
}

}  // namespace driftfield
