#include "core/expression/formatting.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/expression/functions.h"

namespace driftfield {
namespace {

// SymPy has functions or keywords of the last four names.
constexpr std::string_view kGreekLetters[] = {
    "alpha", "delta", "epsilon", "eta", "theta", "kappa", "mu",   "nu",    "xi",     "rho",
    "sigma", "tau",   "phi",     "chi", "psi",   "omega", "beta", "gamma", "lambda", "zeta"};
constexpr std::ptrdiff_t kReservedGreekCount = 4;
constexpr std::string_view kDotSuffix = "_dot";

bool IsIndexedLetter(std::string_view name) {
  return !name.empty() && (name[0] | 0x20) >= 'a' && (name[0] | 0x20) <= 'z' &&
         name.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

std::string FormatSympyName(std::string_view name) {
  std::string_view stem = name;
  if (stem.ends_with(kDotSuffix)) stem.remove_suffix(kDotSuffix.size());
  const bool is_reserved = !stem.empty() && std::string_view("EINOQS").find(stem[0]) != stem.npos;
  if ((IsIndexedLetter(stem) && !is_reserved) ||
      std::ranges::find(kGreekLetters, stem) < std::end(kGreekLetters) - kReservedGreekCount)
    return std::string(name);
  std::string literal;
  for (const char c : name) {
    const bool is_special = c == '\'' || c == '\\' || static_cast<unsigned char>(c) < ' ';
    literal += is_special ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return fmt::format("Symbol('{}')", literal);
}

std::string FormatLatexName(std::string_view name) {
  const bool is_velocity = name.size() > kDotSuffix.size() && name.ends_with(kDotSuffix);
  if (is_velocity) name.remove_suffix(kDotSuffix.size());
  std::string text;
  if (std::ranges::count(kGreekLetters, name) > 0) {
    text = fmt::format("\\{}", name);
  } else if (IsIndexedLetter(name)) {
    text = name.size() > 1 ? fmt::format("{}_{{{}}}", name[0], name.substr(1)) : name;
  } else {
    for (const char c : name) {
      text += c == '\\'                                          ? "\\textbackslash{}"
              : c == '^'                                         ? "\\textasciicircum{}"
              : c == '~'                                         ? "\\textasciitilde{}"
              : static_cast<unsigned char>(c) < ' '              ? " "
              : std::string_view("{}$&#_%").find(c) != name.npos ? std::string{'\\', c}
                                                                 : std::string(1, c);
    }
    text = fmt::format("\\text{{{}}}", text);
  }
  return is_velocity ? fmt::format("\\dot{{{}}}", text) : text;
}

class ExpressionPrinter {
 public:
  // A negation binds as a product does.
  enum Precedence { kSum, kProduct, kExponent, kAtom };

  struct Operand {
    std::string text;
    Precedence precedence = kAtom;

    bool IsNegative() const { return precedence != kAtom && text.starts_with('-'); }
  };

  explicit ExpressionPrinter(Notation notation)
      : notation_(notation), is_latex_(notation == Notation::kLatex) {}

  Operand FormatNumber(double value) const {
    Operand number{notation_ == Notation::kSympy
                       ? fmt::format("{}", value)
                       : fmt::format("{:.{}g}", value, is_latex_ ? 4 : 6)};
    if (const std::size_t e = number.text.find('e'); is_latex_ && e != std::string::npos) {
      number = {fmt::format("{} \\cdot 10^{{{}}}", number.text.substr(0, e),
                            std::stoi(number.text.substr(e + 1))),
                kProduct};
    }
    if (number.text.starts_with('-')) number.precedence = kProduct;
    return number;
  }

  Operand FormatName(const std::string& name) const {
    return {is_latex_                       ? FormatLatexName(name)
            : notation_ == Notation::kSympy ? FormatSympyName(name)
                                            : name};
  }

  Operand FormatUnary(Operation operation, const Operand& a) const {
    if (operation == Operation::kNegate) return {"-" + EncloseFactor(a), kProduct};
    if (is_latex_ && operation == Operation::kSqrt) return {"\\sqrt{" + a.text + "}", kExponent};
    if (is_latex_ && operation == Operation::kAbs) return {"\\left|" + a.text + "\\right|"};
    return FormatCall(operation, a.text);
  }

  Operand FormatBinary(Operation operation, const Operand& a, const Operand& b) const {
    switch (operation) {
      case Operation::kAdd:
        return {a.text + (b.IsNegative() ? " - " + b.text.substr(1) : " + " + b.text), kSum};
      case Operation::kSubtract:
        if (b.IsNegative() && b.precedence > kSum) return {a.text + " + " + b.text.substr(1), kSum};
        return {a.text + " - " + Enclose(b, kProduct), kSum};
      case Operation::kMultiply:
        return {Enclose(a, kProduct) + FormatMultiplier(EncloseFactor(b)), kProduct};
      case Operation::kDivide:
        if (is_latex_) return {"\\frac{" + a.text + "}{" + b.text + "}", kProduct};
        return {Enclose(a, kProduct) + "/" + Enclose(b, kExponent), kProduct};
      case Operation::kPower:
        if (is_latex_) return {Enclose(a, kAtom) + "^{" + b.text + "}", kExponent};
        return {
            Enclose(a, kAtom) + (notation_ == Notation::kSympy ? "**" : "^") + Enclose(b, kAtom),
            kExponent};
      default:
        return FormatCall(operation, a.text + ", " + b.text);
    }
  }

 private:
  std::string Parenthesize(const std::string& text) const {
    return is_latex_ ? "\\left(" + text + "\\right)" : "(" + text + ")";
  }

  std::string Enclose(const Operand& operand, Precedence min_precedence) const {
    return operand.precedence < min_precedence ? Parenthesize(operand.text) : operand.text;
  }

  std::string EncloseFactor(const Operand& operand) const {
    return Enclose(operand, operand.IsNegative() ? kAtom : kProduct);
  }

  std::string FormatMultiplier(const std::string& factor) const {
    if (!is_latex_) return factor.starts_with("1/") ? factor.substr(1) : "*" + factor;
    return (factor[0] >= '0' && factor[0] <= '9' ? " \\cdot " : " \\, ") + factor;
  }

  Operand FormatCall(Operation operation, const std::string& arguments) const {
    const FunctionName& names =
        *std::ranges::find(kFunctionNames, operation, &FunctionName::operation);
    const std::string_view name = is_latex_                       ? names.latex
                                  : notation_ == Notation::kSympy ? names.sympy
                                                                  : names.name;
    return {std::string(name) + Parenthesize(arguments)};
  }

  Notation notation_;
  bool is_latex_;
};

}  // namespace

std::string FormatExpression(const Expression& expression, const std::vector<std::string>& names,
                             Notation notation) {
  const ExpressionPrinter printer(notation);
  std::vector<ExpressionPrinter::Operand> stack;
  for (const auto& [operation, value] : expression.instructions) {
    if (operation == Operation::kConstant) {
      stack.push_back(printer.FormatNumber(value));
    } else if (CountOperands(operation) == 0) {
      stack.push_back(printer.FormatName(names[static_cast<std::size_t>(value)]));
    } else if (CountOperands(operation) == 1) {
      stack.back() = printer.FormatUnary(operation, stack.back());
    } else {
      const ExpressionPrinter::Operand right = std::move(stack.back());
      stack.pop_back();
      stack.back() = printer.FormatBinary(operation, stack.back(), right);
    }
  }
  return stack.empty() ? "" : stack.back().text;
}

}  // namespace driftfield
