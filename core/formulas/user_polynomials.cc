#include "core/formulas/user_polynomials.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "core/basis/term_list.h"
#include "core/regression/prior.h"

namespace driftfield {
namespace {

// A harmonic, or none, as (the angle's first feature, integer multiple) pairs.
using Harmonic = std::vector<std::pair<int, int>>;

Harmonic GetHarmonic(const Term& term) {
  Harmonic harmonic;
  for (Index j = 0; j < term.parameters.size(); ++j)
    harmonic.emplace_back(term.subset[j], static_cast<int>(term.parameters[j]));
  return harmonic;
}

// A monomial in (x - origin) / scale, as a polynomial in x.
std::map<Monomial, double> ExpandInUserUnits(const Monomial& monomial, const InputMap& input_map) {
  std::map<Monomial, double> product = {{kConstant, 1}};
  for (int k = 0; k < GetDegree(monomial); ++k) {
    const InputScale& scale = input_map.inputs[FindInputOfFeature(input_map, monomial[k])];
    std::map<Monomial, double> next;
    for (const auto& [factor, value] : product) {
      next[MultiplyMonomial(factor, monomial[k])] += value / scale.scale;
      next[factor] -= value * scale.origin / scale.scale;
    }
    product = std::move(next);
  }
  return product;
}

Expression MakeUserExpression(const Term& term, Index column, const InputMap& input_map) {
  const Monomial& monomial = term.monomial;
  Expression product = MakeNumber(1);
  for (int k = 0; k < GetDegree(monomial);) {
    const auto power = static_cast<int>(std::ranges::count(monomial, monomial[k]));
    product = product * ApplyOperation(Operation::kPower,
                                       MakeVariable(FindInputOfFeature(input_map, monomial[k])),
                                       MakeNumber(power));
    k += power;
  }
  if (term.kind != Term::Kind::kHarmonic) return product;
  Expression angle = MakeNumber(0);
  for (const auto& [feature, multiple] : GetHarmonic(term)) {
    const int input = FindInputOfFeature(input_map, feature);
    double rate = std::abs(multiple) / input_map.inputs[input].scale;
    // A period of 2 pi is often given to six digits.
    if (std::abs(rate - std::round(rate)) < 1e-5 * rate) rate = std::round(rate);
    angle = ApplyOperation(multiple > 0 ? Operation::kAdd : Operation::kSubtract, angle,
                           MakeNumber(rate) * MakeVariable(input));
  }
  return product * ApplyOperation(column == 0 ? Operation::kCos : Operation::kSin, angle);
}

}  // namespace

int FindInputOfFeature(const InputMap& input_map, int feature) {
  int input = 0;
  while ((feature -= input_map.inputs[input].periodic ? 2 : 1) >= 0) ++input;
  return input;
}

std::vector<UserMonomial> ListUserMonomials(const std::vector<Term>& terms,
                                            const InputMap& input_map) {
  std::vector<UserMonomial> monomials;
  for (const Term& term : terms) {
    for (Index column = 0; column < term.column_count(); ++column)
      monomials.push_back({term, MakeUserExpression(term, column, input_map)});
  }
  return monomials;
}

std::vector<Term> SortWithDivisors(std::vector<Term> terms) {
  AddDivisors(terms);
  std::ranges::sort(terms, {}, [](const Term& term) {
    return std::tuple(Prior::GetFamily(term), GetHarmonic(term), term.monomial);
  });
  return terms;
}

Matrix BuildUserUnitsTransform(const std::vector<Term>& terms, const InputMap& input_map) {
  std::map<std::pair<Harmonic, Monomial>, Index> first_columns;
  Index count = 0;
  for (const Term& term : terms)
    first_columns[{GetHarmonic(term), term.monomial}] =
        std::exchange(count, count + term.column_count());
  Matrix transform = Matrix::Zero(count, count);
  for (const Term& term : terms) {
    const Harmonic harmonic = GetHarmonic(term);
    double phase = 0;
    for (const auto& [feature, multiple] : harmonic) {
      const InputScale& scale = input_map.inputs[FindInputOfFeature(input_map, feature)];
      phase += multiple * scale.origin / scale.scale;
    }
    Eigen::Matrix2d rotation;
    rotation << std::cos(phase), -std::sin(phase), std::sin(phase), std::cos(phase);
    const Index size = term.column_count();
    for (const auto& [monomial, value] : ExpandInUserUnits(term.monomial, input_map)) {
      transform.block(first_columns[{harmonic, monomial}], first_columns[{harmonic, term.monomial}],
                      size, size) = value * rotation.topLeftCorner(size, size);
    }
  }
  return transform;
}

double ComputeOmissionLogOdds(const Term& term, std::vector<Term> kept_terms) {
  constexpr double kDivisorLogOdds = -0.5;
  // By degree. Even powers are rarer than cubes, since many systems are symmetric.
  constexpr std::array<double, 6> kLogOdds = {0, 0.7, 2.5, 1.8, 4.5, 4.5};
  AddDivisors(kept_terms);
  return !IsConstant(term) && FindTerm(term, kept_terms) < kept_terms.size()
             ? kDivisorLogOdds
             : kLogOdds[Prior::GetFamily(term)];
}

}  // namespace driftfield
