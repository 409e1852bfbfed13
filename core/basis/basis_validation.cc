#include "core/basis/basis_validation.h"

#include <fmt/core.h>

#include <cmath>

#include "core/numerics/field_checks.h"

namespace driftfield {
namespace {

constexpr Index kMaxUncertaintyColumns = 1 << 14;
constexpr Index kMaxCompilableColumns = 256;
constexpr Index kMaxHarmonicOrder = 8;
constexpr Index kMaxMonomialDegree = std::tuple_size_v<Monomial>;

// A factor of a product is a feature or kNoFeature.
ValueRange MakeFactorRange(Index feature_count) {
  return MakeIntegerRange(kNoFeature, feature_count - 1);
}

void ValidateSpline(const CubicBSpline& spline, Index feature_count, Index output_count) {
  CheckVector("direction", spline.direction, feature_count);
  CheckValue("multiplier", spline.multiplier, MakeFactorRange(feature_count));
  CheckValue("output", spline.output, MakeIndexRange(output_count));
  CheckValue("start", spline.start, kFinite);
  CheckValue("spacing", spline.spacing, kPositive);
  CheckValue("warp_center", spline.warp_center, kFinite);
  if (spline.warp_scale != 0) CheckValue("warp_scale", spline.warp_scale, kPositive);
  // A cubic needs at least 4 coefficients.
  CheckVector("coefficients", spline.coefficients, std::max<Index>(spline.coefficients.size(), 4));
}

void ValidateKernelSum(const KernelSum& sum, Index feature_count, Index output_count) {
  const Index centre_count = sum.centres.rows();
  CheckValues("subset", sum.subset, MakeIndexRange(feature_count));
  CheckMatrix("centres", sum.centres, centre_count, std::ssize(sum.subset));
  CheckValue("eps", sum.eps, kPositive);
  CheckMatrix("weights", sum.weights, centre_count, output_count);
  if (sum.normaliser.size() > 0) CheckVector("normaliser", sum.normaliser, centre_count, kPositive);
}

void ValidateRidgeTerm(const Term& term, Index feature_count) {
  CheckSize("subset", std::ssize(term.subset), 1, feature_count);
  CheckValue("ridge_function", static_cast<int>(term.ridge_function),
             MakeIntegerRange(0, static_cast<int>(RidgeFunction::kHill)));
  CheckSize("parameters", term.parameters.size(),
            std::ssize(term.subset) + 1 + HasExponent(term.ridge_function) + term.IsProduct());
  if (term.IsProduct()) CheckValue("monomial[0]", term.monomial[0], MakeIndexRange(feature_count));
}

void ValidateKernelTerm(const Term& term, Index feature_count) {
  const Index centre_count = std::max<Index>(term.centres.rows(), 1);
  CheckSize("subset", std::ssize(term.subset), 1, feature_count);
  CheckMatrix("centres", term.centres, centre_count, std::ssize(term.subset));
  CheckMatrix("mixing", term.mixing, centre_count, std::max<Index>(term.mixing.cols(), 1));
  CheckValue("eps", term.eps, kPositive);
  if (term.parameters.size() == 0) return;
  CheckSize("parameters", term.parameters.size(), 2, term.subset.size() == 1 ? 3 : 0);
  if (term.IsNoiseScaled()) CheckValue("parameters[2]", term.parameters[2], {0, 1});
  CheckValue("parameters[1]", term.parameters[1], kPositive);
}

}  // namespace

void ValidateInputMap(const InputMap& input_map) {
  CheckSize("constant_features", input_map.constant_features.size(), 0);
  CheckElements("inputs", input_map.inputs, [](const InputScale& input, Index) {
    CheckValue("origin", input.origin, kFinite);
    if (!std::isnormal(input.scale)) {
      throw FieldError("scale", fmt::format("{}", input.scale), "a non-zero finite number");
    }
  });
}

void ValidateField(const Field& field, Index feature_count, Index output_count) {
  CheckMatrix("coefficients", field.coefficients, std::ssize(field.monomials), output_count);
  CheckElements("monomials", field.monomials, [&](const Monomial& monomial, Index) {
    CheckValues("", monomial, MakeFactorRange(feature_count));
  });
  CheckElements("splines", field.splines, [&](const CubicBSpline& spline, Index) {
    ValidateSpline(spline, feature_count, output_count);
  });
  CheckElements("kernel_sums", field.kernel_sums, [&](const KernelSum& sum, Index) {
    ValidateKernelSum(sum, feature_count, output_count);
  });
  CheckElements("expressions", field.expressions, [&](const OutputExpression& entry, Index) {
    CheckMember("expression", [&] { ValidateExpression(entry.expression, feature_count); });
    CheckValue("output", entry.output, MakeIndexRange(output_count));
  });
}

void ValidateTerm(const Term& term, Index feature_count) {
  // An angle is named by the first of its two features.
  const Index features_per_input = term.kind == Term::Kind::kHarmonic ? 2 : 1;
  CheckValues("monomial", term.monomial, MakeFactorRange(feature_count));
  CheckSize("subset", std::ssize(term.subset), 0, feature_count);
  CheckValues("subset", term.subset, MakeIntegerRange(0, feature_count - features_per_input));
  CheckVector("parameters", term.parameters, term.parameters.size());
  CheckMatrix("centres", term.centres, std::min(term.centres.rows(), kMaxUncertaintyColumns),
              term.centres.cols());
  CheckMatrix("mixing", term.mixing, term.mixing.rows(), term.mixing.cols());
  switch (term.kind) {
    case Term::Kind::kMonomial:
      return;
    case Term::Kind::kRidge:
      return ValidateRidgeTerm(term, feature_count);
    case Term::Kind::kKernels:
      return ValidateKernelTerm(term, feature_count);
    case Term::Kind::kExpression:
      return CheckMember("expression", [&] { ValidateExpression(term.expression, feature_count); });
    case Term::Kind::kHarmonic:
      return CheckVector("parameters", term.parameters, std::ssize(term.subset),
                         MakeIntegerRange(-kMaxHarmonicOrder, kMaxHarmonicOrder));
  }
  throw FieldError("kind", fmt::format("{}", static_cast<int>(term.kind)), "a known kind of term");
}

void ValidateUncertainty(const Uncertainty& uncertainty, Index feature_count) {
  Index column_count = 0;
  CheckElements("terms", uncertainty.terms, [&](const Term& term, Index) {
    ValidateTerm(term, feature_count);
    column_count += term.column_count();
  });
  const Matrix& factor = uncertainty.factor;
  CheckMatrix("factor", factor, column_count, factor.cols());
  CheckValue("factor.max_side", static_cast<double>(std::max(factor.rows(), factor.cols())),
             MakeIntegerRange(0, kMaxUncertaintyColumns));
}

void ValidateCompilableTerm(const Term& term, Index feature_count) {
  ValidateTerm(term, feature_count);
  const int degree = GetDegree(term.monomial);
  // The factors come first, in increasing order.
  CheckElements("monomial", std::span(term.monomial).first(degree), [&](int factor, Index i) {
    CheckValue("", factor, MakeIntegerRange(i > 0 ? term.monomial[i - 1] : 0, feature_count - 1));
  });
  if (term.kind == Term::Kind::kMonomial || term.kind == Term::Kind::kExpression) {
    CheckSize("subset", std::ssize(term.subset), 0);
    CheckSize("parameters", term.parameters.size(), 0);
  } else if (term.kind == Term::Kind::kHarmonic) {
    CheckSize("parameters", term.parameters.size(), 1, kMaxMonomialDegree);
    CheckElements("parameters", term.parameters, [](double order, Index) {
      if (order == 0 || order != std::round(order)) {
        throw FieldError("", fmt::format("{}", order), "a non-zero integer");
      }
    });
    CheckValue("degree", degree + term.parameters.lpNorm<1>(),
               MakeIntegerRange(0, kMaxMonomialDegree));
  } else {
    CheckValue("monomial.degree", degree, MakeIntegerRange(0, term.subset.size() == 1 ? 1 : 0));
    const ValueRange column_range = MakeIntegerRange(0, kMaxCompilableColumns);
    CheckValue("column_count", static_cast<double>(term.column_count()), column_range);
    CheckValue("centres.rows", static_cast<double>(term.centres.rows()), column_range);
  }
}

}  // namespace driftfield
