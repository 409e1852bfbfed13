// The formulas that a fit without equations reports.
#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

void ExpectParameter(const EquationTerm& term, const std::string& name, double expected) {
  ASSERT_EQ(term.parameters.size(), 1) << term.term;
  EXPECT_EQ(term.parameters[0].name, name);
  EXPECT_NEAR(term.parameters[0].value, expected, 4 * term.parameters[0].standard_error);
  EXPECT_LT(term.parameters[0].standard_error, 0.1 * expected);
}

// The drift is `amplitude` times a shape, less `decay_rate` times the coordinate.
const EquationTerm& ExpectShapeAndDecay(const Equation& equation, double amplitude,
                                        double decay_rate) {
  const EquationTerm& decay = equation.terms.at(0);
  const EquationTerm& shape = equation.terms.at(1);
  EXPECT_EQ(equation.terms.size(), 2) << equation.drift_formula.sympy;
  EXPECT_EQ(decay.term, equation.subject);
  EXPECT_NEAR(decay.coefficient, -decay_rate, 4 * decay.standard_error);
  EXPECT_NEAR(shape.coefficient, amplitude, 4 * shape.standard_error);
  return shape;
}

TEST(Formulas, ReportsAHillFunction) {
  const auto drift = [](const Vector& x) -> Vector {
    return 3 / (1 + x.reverse().array().square()) - x.array();
  };
  const ModelPtr model = FitTrack(SimulateTrack(drift, Vector::Ones(2), {20'000, 0.05, 0.5}), 0.05);
  const EquationTerm& hill = ExpectShapeAndDecay(model->description().equations[0], 3, 1);
  EXPECT_THAT(hill.term, testing::MatchesRegex(R"(1/\(1 \+ \(x2/[0-9.]+\)\^2\))"));
  ExpectParameter(hill, "K", 1);
}

TEST(Formulas, ReportsASineInTheUsersUnits) {
  const auto drift = [](const Vector& x) {
    return Vector{{std::sin(2 * x[1]) - 0.5 * x[0], -0.1 * x[1]}};
  };
  const Rows states = 1e3 * SimulateTrack(drift, Vector::Ones(2), {20'000, 0.05, 0.7});
  const ModelPtr model = FitTrack(states, 0.05);
  const EquationTerm& sine = ExpectShapeAndDecay(model->description().equations[0], 1e3, 0.5);
  EXPECT_THAT(sine.term, testing::MatchesRegex(R"(sin\([0-9.]+\*x2\))"));
  ExpectParameter(sine, "w", 2e-3);
}

// A term that is only weakly significant must stay if another would take over its effect.
TEST(Formulas, KeepsALinearTermBesideACubicOne) {
  const auto drift = [](const Vector& x) -> Vector {
    return -1.275 * x.array() - 2.109 * x.array().cube();
  };
  int covered_count = 0;
  constexpr int kRecordCount = 30;
  for (std::uint64_t seed = 0; seed < kRecordCount; ++seed) {
    const ModelPtr model =
        FitTrack(SimulateTrack(drift, Vector::Zero(1), {6'000, 0.03, 1, 2, seed}), 0.03);
    const EquationTerm linear = GetTerms(*model, 0)["x1"];
    covered_count += std::abs(linear.coefficient + 1.275) < 1.96 * linear.standard_error;
  }
  EXPECT_GE(covered_count, 25);
}

TEST(Formulas, ReportsTheFormOfTheDiffusion) {
  // Y = asinh(X) has constant noise, so X has D = (1 + X^2) / 8.
  const Rows states = SimulateTrack(OuDrift, Vector::Zero(1), {40'000, 0.01, 0.5}).array().sinh();
  const ModelPtr model = FitTrack(states, 0.01);
  const std::vector<EquationTerm>& terms = model->description().equations[0].diffusion_terms;
  ASSERT_EQ(terms.size(), 2);
  EXPECT_EQ(terms[0].term, "1");
  EXPECT_EQ(terms[1].term, "x1^2");
  for (const EquationTerm& term : terms)
    EXPECT_NEAR(term.coefficient, 0.125, 4 * term.standard_error);
}

TEST(Formulas, ReportsNoneForAnIrregularDrift) {
  const auto drift = [](const Vector& x) -> Vector {
    return 3 * (3 * x.array() + x.array().cube()).sin() - x.array();
  };
  const ModelPtr model = FitTrack(SimulateTrack(drift, Vector::Zero(1), {60'000, 0.01, 1.5}), 0.01);
  const Equation& equation = model->description().equations[0];
  EXPECT_FALSE(equation.closed_form) << equation.drift_formula.sympy;
  EXPECT_THAT(equation.drift_formula.latex, IsEmpty());
}

}  // namespace
}  // namespace driftfield
