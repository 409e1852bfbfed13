// Arithmetic expressions of variables and parameters. They are data: an expression has no loops,
// branches or calls, so its cost is its length.
#pragma once

#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// The values are stored.
enum class Operation {
  kConstant = 0,
  kVariable = 1,
  kParameter = 2,
  // Two operands.
  kAdd = 3,
  kSubtract = 4,
  kMultiply = 5,
  kDivide = 6,
  kPower = 7,
  kMin = 8,
  kMax = 9,
  kAtan2 = 10,
  // One operand.
  kNegate = 11,
  kExp = 12,
  kLog = 13,
  kSqrt = 14,
  kSin = 15,
  kCos = 16,
  kTan = 17,
  kSinh = 18,
  kCosh = 19,
  kTanh = 20,
  kAtan = 21,
  kAbs = 22,
  kSign = 23,
};

constexpr int CountOperands(Operation operation) {
  return operation < Operation::kAdd ? 0 : operation < Operation::kNegate ? 2 : 1;
}

struct Instruction {
  Operation operation = Operation::kConstant;
  double value = 0;  // Of a constant, or the index of a variable or a parameter.

  bool operator==(const Instruction&) const = default;
};

struct Expression {
  std::vector<Instruction> instructions;  // In postfix order. None: there is no expression.

  bool empty() const { return instructions.empty(); }
  bool operator==(const Expression&) const = default;
};

Expression MakeNumber(double value);
Expression MakeVariable(Index index);
Expression MakeParameter(Index index);

// These fold constant operands, and omit the addition of 0 and a factor or an exponent of 1.
Expression ApplyOperation(Operation operation, Expression operand);
Expression ApplyOperation(Operation operation, Expression left, const Expression& right);
Expression operator+(Expression left, const Expression& right);
Expression operator-(Expression left, const Expression& right);
Expression operator*(Expression left, const Expression& right);
Expression operator/(Expression left, const Expression& right);

// Replaces leaf i of the kind kVariable or kParameter by `replacements[i]`.
Expression ReplaceLeaves(const Expression& expression, Operation kind,
                         const std::vector<Expression>& replacements);
Expression BindParameters(const Expression& expression, const Vector& values);

// The distinct indices of the leaves of the kind kVariable or kParameter, in increasing order.
std::vector<int> ListLeaves(const Expression& expression, Operation kind);

// One value for each row of `variables`. It is always finite, since a filter's sigma points and
// simulated paths may leave the domain: a logarithm, a root or a fractional power takes a negative
// operand as 0, NaN becomes 0, and the magnitude is at most kMaxMagnitude. If `is_undefined` is not
// null, it is set for the rows where any of that happened.
Vector EvaluateExpression(const Expression& expression, MatrixView variables,
                          const Vector& parameters = {},
                          Eigen::ArrayX<bool>* is_undefined = nullptr);

// Throws FieldError unless the instructions form one expression, without parameters.
void ValidateExpression(const Expression& expression, Index variable_count);

}  // namespace driftfield
