// A stack machine whose entries are columns, so an instruction is decoded once for all rows.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "core/expression/expression.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/expression/evaluation.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "core/numerics/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

constexpr Index kStackRows = 256;
constexpr double kMinLogOperand = 1e-300;
constexpr double kMaxSinhOperand = 709;

// Highway's functions are not defined on NaN, which their portable forms convert to an integer.
template <Vec (*kFunction)(Tag, Vec)>
HWY_INLINE Vec ApplyKeepingNaN(Vec x) {
  const auto is_number = hn::Eq(x, x);
  return hn::IfThenElse(is_number, kFunction(kTag, hn::IfThenElseZero(is_number, x)), x);
}

HWY_INLINE Vec ComputeSin(Vec x) { return ApplyKeepingNaN<hn::Sin>(ReduceAngle(x)); }
HWY_INLINE Vec ComputeCos(Vec x) { return ApplyKeepingNaN<hn::Cos>(ReduceAngle(x)); }

HWY_INLINE Vec ComputeClampedLog(Vec x) {
  return hn::IfThenElse(x < Splat(HUGE_VAL),
                        hn::CallLog(kTag, ClampBelow(x, Splat(kMinLogOperand))), x);
}

HWY_INLINE Vec ComputeSinh(Vec x) {
  const auto is_in_range = hn::Abs(x) <= Splat(kMaxSinhOperand);
  return hn::IfThenElse(is_in_range, hn::CallSinh(kTag, hn::IfThenElseZero(is_in_range, x)),
                        x * Splat(HUGE_VAL));
}

HWY_INLINE Vec ComputeSign(Vec x) {
  return hn::IfThenElse(IsPositive(hn::Abs(x)), hn::CopySign(Splat(1), x), x);
}

HWY_INLINE Vec ComputeAtan2(Vec y, Vec x) {
  const Vec zero = Splat(0);
  const Vec ratio = hn::IfThenElse(y == zero, y, y / hn::Abs(x));
  const Vec angle = ApplyKeepingNaN<hn::Atan>(ratio);
  return hn::IfThenElse(x < zero, hn::CopySign(Splat(std::numbers::pi), y) - angle, angle);
}

// By repeated squaring. From 2^53 on, every exponent is even and gives the same limit.
HWY_INLINE Vec RaiseToInteger(Vec base, double exponent) {
  Vec power = Splat(1);
  for (auto bits = static_cast<std::uint64_t>(std::min(std::abs(exponent), 0x1p53)); bits > 0;
       bits /= 2, base *= base) {
    if (bits % 2 == 1) power *= base;
  }
  return exponent < 0 ? Splat(1) / power : power;
}

struct Operand {
  const double* values;  // Null for a constant.
  double constant;

  HWY_INLINE Vec Load(Index row, Index count) const {
    return values == nullptr ? Splat(constant) : LoadPartial(values + row, count);
  }
};

// A variable's values are read from its own column, and only results are stored here.
struct StackEntry {
  Operand operand;
  HWY_ALIGN double results[kStackRows];
};

class StackMachine {
 public:
  // `is_undefined` is null, or has `row_count` entries.
  StackMachine(StackEntry* stack, Index row_count, bool* is_undefined)
      : end_(stack), row_count_(row_count), is_undefined_(is_undefined) {}

  void Push(const double* values, double constant = 0) { end_++->operand = {values, constant}; }

  // `is_integer`: the last operand is an integer constant.
  void Apply(Operation operation, bool is_integer) {
    using enum Operation;
    const Operand last = end_[-1].operand;
    const double exponent = last.constant;
    end_ -= CountOperands(operation) - 1;
    if (operation == kLog || operation == kSqrt || (operation == kPower && !is_integer))
      FlagNegativeOperands();
#define DRIFTFIELD_APPLY(result) \
  return Transform(last, [=](Vec a, [[maybe_unused]] Vec b) HWY_ATTR { return result; })
    // clang-format off
    switch (operation) {
      case kAdd: DRIFTFIELD_APPLY(a + b);
      case kSubtract: DRIFTFIELD_APPLY(a - b);
      case kMultiply: DRIFTFIELD_APPLY(a * b);
      case kDivide: DRIFTFIELD_APPLY(a / b);
      case kPower:
        if (is_integer) DRIFTFIELD_APPLY(RaiseToInteger(a, exponent));
        DRIFTFIELD_APPLY(Exp(ComputeClampedLog(a) * b));
      case kMin: DRIFTFIELD_APPLY(ClampAbove(a, b));
      case kMax: DRIFTFIELD_APPLY(ClampBelow(a, b));
      case kAtan2: DRIFTFIELD_APPLY(ComputeAtan2(a, b));
      case kNegate: DRIFTFIELD_APPLY(hn::Neg(a));
      case kExp: DRIFTFIELD_APPLY(Exp(a));
      case kLog: DRIFTFIELD_APPLY(ComputeClampedLog(a));
      case kSqrt: DRIFTFIELD_APPLY(hn::Sqrt(ClampBelow(a, Splat(0))));
      case kSin: DRIFTFIELD_APPLY(ComputeSin(a));
      case kCos: DRIFTFIELD_APPLY(ComputeCos(a));
      case kTan: DRIFTFIELD_APPLY(ComputeSin(a) / ComputeCos(a));
      case kSinh: DRIFTFIELD_APPLY(ComputeSinh(a));
      case kCosh: DRIFTFIELD_APPLY(Splat(0.5) * (Exp(a) + Exp(hn::Neg(a))));
      case kTanh: DRIFTFIELD_APPLY(ApplyKeepingNaN<hn::Tanh>(a));
      case kAtan: DRIFTFIELD_APPLY(ApplyKeepingNaN<hn::Atan>(a));
      case kAbs: DRIFTFIELD_APPLY(hn::Abs(a));
      case kSign: DRIFTFIELD_APPLY(ComputeSign(a));
      case kConstant: case kVariable: case kParameter: break;
    }
      // clang-format on
#undef DRIFTFIELD_APPLY
  }

  void StoreFiniteResult(double* out) const {
    bool is_in_range = true;
    for (Index row = 0; row < row_count_; row += kLanes) {
      const Vec values = end_[-1].operand.Load(row, row_count_ - row);
      StorePartial(values, out + row, row_count_ - row);
      is_in_range &= hn::AllTrue(kTag, hn::Abs(values) <= Splat(kMaxMagnitude));
    }
    for (Index row = 0; !is_in_range && row < row_count_; ++row) {
      if (std::abs(out[row]) <= kMaxMagnitude) continue;
      out[row] = std::isnan(out[row]) ? 0 : std::copysign(kMaxMagnitude, out[row]);
      if (is_undefined_ != nullptr) is_undefined_[row] = true;
    }
  }

 private:
  // Replaces the top entry a by function(a, b). The copies stay in registers across the stores.
  template <class Function>
  HWY_INLINE void Transform(Operand b, const Function& function) {
    double* results = end_[-1].results;
    const Operand a = std::exchange(end_[-1].operand, {results, 0});
    const Index count = row_count_;
    for (Index row = 0; row < count; row += kLanes)
      hn::Store(function(a.Load(row, count - row), b.Load(row, count - row)), kTag, results + row);
  }

  void FlagNegativeOperands() {
    const Operand& entry = end_[-1].operand;
    for (Index row = 0; is_undefined_ != nullptr && row < row_count_; ++row)
      is_undefined_[row] |= (entry.values == nullptr ? entry.constant : entry.values[row]) < 0;
  }

  StackEntry* end_;
  Index row_count_;
  bool* is_undefined_;
};

std::size_t ComputeStackDepth(const Expression& expression) {
  Index depth = 0;
  Index max_depth = 0;
  for (const Instruction& instruction : expression.instructions)
    max_depth = std::max(max_depth, depth += 1 - CountOperands(instruction.operation));
  return max_depth;
}

void EvaluateExpressionImpl(const Expression& expression, const MatrixView& variables,
                            const Vector& parameters, bool* is_undefined, double* out) {
  thread_local std::vector<StackEntry> stack;
  stack.resize(std::max(stack.size(), ComputeStackDepth(expression)));
  for (Index first = 0; first < variables.rows(); first += kStackRows) {
    StackMachine machine(stack.data(), std::min(kStackRows, variables.rows() - first),
                         is_undefined != nullptr ? is_undefined + first : nullptr);
    bool is_top_integer = false;
    for (const auto& [operation, value] : expression.instructions) {
      if (operation == Operation::kConstant) {
        machine.Push(nullptr, value);
      } else if (operation == Operation::kParameter) {
        machine.Push(nullptr, parameters[static_cast<Index>(value)]);
      } else if (operation == Operation::kVariable) {
        machine.Push(GetEntryAddress(variables, first, static_cast<Index>(value)));
      } else {
        machine.Apply(operation, is_top_integer);
      }
      is_top_integer = operation == Operation::kConstant && value == std::rint(value);
    }
    machine.StoreFiniteResult(out + first);
  }
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(EvaluateExpressionImpl);

Vector EvaluateExpression(const Expression& expression, MatrixView variables,
                          const Vector& parameters, Eigen::ArrayX<bool>* is_undefined) {
  if (is_undefined != nullptr) is_undefined->setConstant(variables.rows(), false);
  Vector values(variables.rows());
  HWY_DYNAMIC_DISPATCH(EvaluateExpressionImpl)
  (expression, variables, parameters, is_undefined != nullptr ? is_undefined->data() : nullptr,
   values.data());
  return values;
}

}  // namespace driftfield
#endif
