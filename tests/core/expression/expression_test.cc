#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/expression/formatting.h"
#include "core/expression/parser.h"
#include "core/numerics/field_checks.h"
#include "tests/core/error_matchers.h"
#include "tests/core/simd_target_test.h"

namespace driftfield {
namespace {

// Every name but "y" is variable 0.
Expression ParseRightSide(const std::string& text) {
  const ParsedEquation parsed = ParseEquation("equation", "f=" + text);
  std::vector<Expression> leaves;
  for (const NameToken& token : parsed.names) leaves.push_back(MakeVariable(token.name == "y"));
  return ReplaceLeaves(parsed.right_side, Operation::kParameter, leaves);
}

double EvaluateText(const std::string& text, double x, double y = 0) {
  return EvaluateExpression(ParseRightSide(text), Matrix{{x, y}})[0];
}

Expression DrawExpression(int depth, std::mt19937_64& random) {
  if (depth == 0) {
    const auto choice = static_cast<int>(random() % 8);
    return choice < 4 ? MakeVariable(choice % 2) : MakeNumber(1.5 * (choice - 6) + 0.5);
  }
  using enum Operation;
  constexpr Operation kOperations[] = {kAdd, kSubtract, kMultiply, kDivide, kPower, kNegate, kSin};
  const Operation operation = kOperations[random() % std::size(kOperations)];
  const Expression left = DrawExpression(depth - 1, random);
  return CountOperands(operation) == 1
             ? ApplyOperation(operation, left)
             : ApplyOperation(operation, left,
                              DrawExpression(static_cast<int>(random() % depth), random));
}

TEST(Expression, FollowsTheUsualPrecedence) {
  EXPECT_DOUBLE_EQ(EvaluateText("-x^2", 3), -9);
  EXPECT_DOUBLE_EQ(EvaluateText("x**2*2", 3), 18);
  EXPECT_NEAR(EvaluateText("2^x^2", 3), 512, 1e-8);
  EXPECT_DOUBLE_EQ(EvaluateText("x^-2", -2), 0.25);
  EXPECT_DOUBLE_EQ(EvaluateText(" 10 - x - y ", 3, 2), 5);
  EXPECT_DOUBLE_EQ(EvaluateText("12/x/y", 3, 2), 2);
  EXPECT_DOUBLE_EQ(EvaluateText("1.5e1*(x - -y) + .5", 3, 2), 75.5);
  EXPECT_DOUBLE_EQ(EvaluateText("\"a name\" + θ", 3), 6);
}

class ExpressionFunctions : public SimdTargetTest {};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(ExpressionFunctions);

TEST_P(ExpressionFunctions, AgreeWithTheStandardLibrary) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal(0, 4);
  Matrix points = Matrix::NullaryExpr(301, 2, [&] { return normal(random); });
  points.topRows(4) = Matrix{{0, 0}, {0, -1}, {1, 0}, {-1, -0.0}};
  for (Index row = 0; row < points.rows(); ++row) {
    const double x = points(row, 0), y = points(row, 1);
    const std::pair<const char*, double> cases[] = {
        {"exp(x)", std::exp(x)},
        {"log(abs(x) + 0.01)", std::log(std::abs(x) + 0.01)},
        {"ln(x*x + 1)", std::log(x * x + 1)},
        {"sqrt(abs(x))", std::sqrt(std::abs(x))},
        {"sin(x)", std::sin(x)},
        {"cos(x)", std::cos(x)},
        {"tan(x)", std::tan(x)},
        {"sinh(x)", std::sinh(x)},
        {"cosh(x)", std::cosh(x)},
        {"tanh(x)", std::tanh(x)},
        {"atan(x)", std::atan(x)},
        {"atan2(x, y)", std::atan2(x, y)},
        {"sign(y)", (y > 0) - (y < 0)},
        {"min(x, y)", std::min(x, y)},
        {"max(x, y)", std::max(x, y)},
        {"y^11", std::pow(y, 11)},
        {"(1 + abs(y))^-3", std::pow(1 + std::abs(y), -3)},
        {"abs(x)^2.5", std::pow(std::abs(x), 2.5)}};
    for (const auto& [text, expected] : cases) {
      ASSERT_NEAR(EvaluateExpression(ParseRightSide(text), points)[row], expected,
                  1e-11 * (1 + std::abs(expected)))
          << text << " at " << x << ", " << y;
    }
  }
}

TEST_P(ExpressionFunctions, KeepUndefinedAndInfiniteOperands) {
  for (const std::string name :
       {"exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "abs", "sign"}) {
    Eigen::ArrayX<bool> is_undefined;
    EvaluateExpression(ParseRightSide(name + "(x/y)"), Matrix{{0, 0}, {1, 1}}, {}, &is_undefined);
    EXPECT_TRUE(is_undefined[0] && !is_undefined[1]) << name;
  }
  EXPECT_DOUBLE_EQ(EvaluateText("tanh(x/y)", -1, 0), -1);
  EXPECT_DOUBLE_EQ(EvaluateText("atan(x/y)", 1, 0), M_PI / 2);
  EXPECT_EQ(EvaluateText("1/log(x/y) + 1/sinh(800*x)", 1, 0), 0);
}

TEST(Expression, IsFiniteOutsideItsDomain) {
  Matrix points = Matrix::Ones(600, 1);
  points(500, 0) = -1;
  for (const char* text : {"sqrt(x)", "log(x)", "x^0.5", "1/(x + 1)", "(x + 1)/(x + 1)"}) {
    Eigen::ArrayX<bool> is_undefined;
    EXPECT_TRUE(EvaluateExpression(ParseRightSide(text), points, {}, &is_undefined).allFinite());
    EXPECT_EQ(is_undefined.count(), 1) << text;
    EXPECT_TRUE(is_undefined[500]) << text;
  }
}

TEST(Expression, ShowsThePositionOfAMistake) {
  const std::pair<const char*, const char*> cases[] = {
      {"x=a*(b-x", "at character 9: expected an operator or ')': x=a*(b-x<HERE>"},
      {"x=2x", "at character 4: expected an operator, such as * for a product: x=2<HERE>x"},
      {"θ=θ*/2", "at character 5: expected a number, a name or '('"},
      {"x=a(b-x)", "at character 3: 'a' is none of the functions"},
      {"x=1+min(x)", "at character 5: min takes 2 argument(s), not 1"},
      {"x=1e999", "at character 3: a number must be 0, or from"},
      {"a*x", "at character 2: expected a coordinate's name and '='"},
      {"x=\"a", "at character 4: expected a name and a closing"},
      {"x=a+...+b", "at character 8"},
      {"x=\xff", "is not UTF-8"}};
  for (const auto& [text, message] : cases) {
    const std::string equation = text;
    EXPECT_THAT([&] { ParseEquation("equation", equation); }, ThrowsErrorContaining(message));
  }
}

TEST(Expression, LimitsSizeAndNesting) {
  const auto nest = [](int depth) {
    return std::string(depth, '(') + "x" + std::string(depth, ')');
  };
  EXPECT_EQ(EvaluateText(nest(kMaxEquationDepth - 1), 3), 3);
  EXPECT_THAT([&] { ParseRightSide(nest(kMaxEquationDepth)); }, ThrowsErrorContaining("nesting"));
  EXPECT_THAT([] { ParseRightSide(std::string(900, '-') + "x"); },
              ThrowsErrorContaining("nesting"));
  EXPECT_THAT([] { ParseRightSide(std::string(kMaxEquationBytes, 'x')); },
              ThrowsErrorContaining("the limit is 1000"));
}

TEST(Expression, PrintsTextThatParsesToTheSameFunction) {
  std::mt19937_64 random(1);
  const Matrix points{{0.7, 1.3}, {2.1, 0.4}};
  for (int i = 0; i < 500; ++i) {
    const Expression expression = DrawExpression(3, random);
    const std::string text = FormatExpression(expression, {"x", "y"}, Notation::kSympy);
    Eigen::ArrayX<bool> is_undefined;
    const Vector expected = EvaluateExpression(expression, points, {}, &is_undefined);
    if (is_undefined.any() || expected.norm() > 1e4) continue;
    EXPECT_LE((EvaluateExpression(ParseRightSide(text), points) - expected).norm(),
              1e-8 * (1 + expected.norm()))
        << text;
  }
}

TEST(Expression, KeepsNamesAsText) {
  const Expression sum = MakeNumber(2e-7) * MakeVariable(0) + MakeNumber(-3) * MakeVariable(1);
  EXPECT_EQ(FormatExpression(sum, {"S", "it's"}, Notation::kSympy),
            "2e-07*Symbol('S') - 3*Symbol('it\\x27s')");
  EXPECT_EQ(FormatExpression(sum, {"phi_dot", "a_{\\b"}, Notation::kLatex),
            "2 \\cdot 10^{-7} \\, \\dot{\\phi} - 3 \\, \\text{a\\_\\{\\textbackslash{}b}");
}

TEST(Expression, RejectsInvalidStoredInstructions) {
  using enum Operation;
  ValidateExpression(ParseRightSide("x + sin(y)"), 2);
  for (const Expression& expression :
       {Expression{}, Expression{{{kAdd}}}, Expression{{{kConstant}, {kConstant}}}, MakeVariable(2),
        MakeParameter(0), MakeNumber(NAN), Expression{{{kConstant}, {Operation{99}}}}})
    EXPECT_THROW(ValidateExpression(expression, 2), FieldError);
}

}  // namespace
}  // namespace driftfield
