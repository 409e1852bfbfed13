// Prints expressions.
#pragma once

#include <string>
#include <vector>

#include "core/expression/expression.h"

namespace driftfield {

enum class Notation {
  kPlain,  // Names as they are, ^ for powers, and 6 significant digits.
  kSympy,  // All digits. A name is Symbol('name') unless SymPy would read it as a symbol anyway.
  kLatex,  // 4 significant digits.
};

// `expression` has no parameters, and `names` has one entry for each variable.
std::string FormatExpression(const Expression& expression, const std::vector<std::string>& names,
                             Notation notation);

}  // namespace driftfield
