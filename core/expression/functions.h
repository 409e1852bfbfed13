// The names of the functions that an expression may apply.
#pragma once

#include <string_view>

#include "core/expression/expression.h"

namespace driftfield {

struct FunctionName {
  Operation operation;
  std::string_view name;
  std::string_view sympy;
  std::string_view latex;
};

// An operation is printed by its first entry.
constexpr FunctionName kFunctionNames[] = {
    {Operation::kExp, "exp", "exp", "\\exp"},
    {Operation::kLog, "log", "log", "\\log"},
    {Operation::kLog, "ln", "log", "\\log"},
    {Operation::kSqrt, "sqrt", "sqrt", "\\sqrt"},
    {Operation::kSin, "sin", "sin", "\\sin"},
    {Operation::kCos, "cos", "cos", "\\cos"},
    {Operation::kTan, "tan", "tan", "\\tan"},
    {Operation::kSinh, "sinh", "sinh", "\\sinh"},
    {Operation::kCosh, "cosh", "cosh", "\\cosh"},
    {Operation::kTanh, "tanh", "tanh", "\\tanh"},
    {Operation::kAtan, "atan", "atan", "\\arctan"},
    {Operation::kAtan2, "atan2", "atan2", "\\operatorname{atan2}"},
    {Operation::kAbs, "abs", "Abs", "\\operatorname{abs}"},
    {Operation::kSign, "sign", "sign", "\\operatorname{sign}"},
    {Operation::kMin, "min", "Min", "\\min"},
    {Operation::kMax, "max", "Max", "\\max"},
};

}  // namespace driftfield
