#include "core/expression/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "core/numerics/field_checks.h"

namespace driftfield {
namespace {

constexpr Index kMaxStoredInstructionCount = 1 << 16;
constexpr Index kMaxStoredStackDepth = 512;

std::optional<double> GetNumber(const Expression& expression) {
  const Instruction& last = expression.instructions.back();
  return last.operation == Operation::kConstant ? std::optional(last.value) : std::nullopt;
}

// An undefined value stays an operation, so that evaluation reports it.
Expression FoldConstants(Expression expression) {
  Eigen::ArrayX<bool> is_undefined;
  const double value = EvaluateExpression(expression, Matrix(1, 0), {}, &is_undefined)[0];
  return is_undefined[0] ? std::move(expression) : MakeNumber(value);
}

}  // namespace

Expression MakeNumber(double value) { return {{{Operation::kConstant, value}}}; }

Expression MakeVariable(Index index) {
  return {{{Operation::kVariable, static_cast<double>(index)}}};
}

Expression MakeParameter(Index index) {
  return {{{Operation::kParameter, static_cast<double>(index)}}};
}

Expression ApplyOperation(Operation operation, Expression operand) {
  const bool is_constant = GetNumber(operand).has_value();
  operand.instructions.push_back({operation});
  return is_constant ? FoldConstants(std::move(operand)) : operand;
}

Expression ApplyOperation(Operation operation, Expression left, const Expression& right) {
  using enum Operation;
  const std::optional<double> a = GetNumber(left);
  const std::optional<double> b = GetNumber(right);
  const bool is_sum = operation == kAdd || operation == kSubtract;
  const bool is_product = operation == kMultiply || operation == kDivide || operation == kPower;
  if ((is_sum && b == 0) || (is_product && b == 1)) return left;
  if ((operation == kAdd && a == 0) || (operation == kMultiply && a == 1)) return right;
  left.instructions.insert(left.instructions.end(), right.instructions.begin(),
                           right.instructions.end());
  left.instructions.push_back({operation});
  return a && b ? FoldConstants(std::move(left)) : left;
}

Expression operator+(Expression left, const Expression& right) {
  return ApplyOperation(Operation::kAdd, std::move(left), right);
}

Expression operator-(Expression left, const Expression& right) {
  return ApplyOperation(Operation::kSubtract, std::move(left), right);
}

Expression operator*(Expression left, const Expression& right) {
  return ApplyOperation(Operation::kMultiply, std::move(left), right);
}

Expression operator/(Expression left, const Expression& right) {
  return ApplyOperation(Operation::kDivide, std::move(left), right);
}

Expression ReplaceLeaves(const Expression& expression, Operation kind,
                         const std::vector<Expression>& replacements) {
  std::vector<Expression> stack;
  for (const Instruction& instruction : expression.instructions) {
    const Operation operation = instruction.operation;
    if (CountOperands(operation) == 0) {
      stack.push_back(operation == kind ? replacements[static_cast<std::size_t>(instruction.value)]
                                        : Expression{{instruction}});
    } else if (CountOperands(operation) == 1) {
      stack.back() = ApplyOperation(operation, std::move(stack.back()));
    } else {
      const Expression right = std::move(stack.back());
      stack.pop_back();
      stack.back() = ApplyOperation(operation, std::move(stack.back()), right);
    }
  }
  return stack.empty() ? Expression{} : std::move(stack.back());
}

Expression BindParameters(const Expression& expression, const Vector& values) {
  std::vector<Expression> numbers;
  for (const double value : values) numbers.push_back(MakeNumber(value));
  return ReplaceLeaves(expression, Operation::kParameter, numbers);
}

std::vector<int> ListLeaves(const Expression& expression, Operation kind) {
  std::set<int> indices;
  for (const auto& [operation, value] : expression.instructions) {
    if (operation == kind) indices.insert(static_cast<int>(value));
  }
  return {indices.begin(), indices.end()};
}

void ValidateExpression(const Expression& expression, Index variable_count) {
  CheckSize("instructions", std::ssize(expression.instructions), 1, kMaxStoredInstructionCount);
  Index depth = 0;
  CheckElements("instructions", expression.instructions, [&](const Instruction& step, Index) {
    const auto code = static_cast<int>(step.operation);
    CheckValue("operation", code, MakeIntegerRange(0, static_cast<int>(Operation::kSign)));
    if (step.operation == Operation::kParameter)
      throw FieldError("operation", fmt::format("{}", code), "any operation but a parameter");
    CheckValue("value", step.value,
               step.operation == Operation::kVariable ? MakeIndexRange(variable_count) : kFinite);
    depth += 1 - CountOperands(step.operation);
    CheckValue("stack_depth", static_cast<double>(depth),
               MakeIntegerRange(1, kMaxStoredStackDepth));
  });
  CheckValue("result_count", static_cast<double>(depth), MakeIntegerRange(1, 1));
}

}  // namespace driftfield
