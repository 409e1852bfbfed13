// Parses "name = expression". docs/equations.md has the syntax.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/expression/expression.h"

namespace driftfield {

constexpr std::size_t kMaxEquationBytes = 1000;
constexpr int kMaxEquationDepth = 32;  // Of nested parentheses, calls, signs and exponents.

struct NameToken {
  std::string name;
  std::size_t offset = 0;  // In bytes, of its first use.
};

struct ParsedEquation {
  NameToken subject;
  std::vector<NameToken> names;  // On the right side, in the order of their first use.
  Expression right_side;         // Its parameter i is names[i]. It has no variables.
  std::string right_side_text;   // Without "+ ...".
  bool is_open = false;          // It ends in "+ ...".
};

// Throws Error, whose message starts with `label`.
ParsedEquation ParseEquation(std::string_view label, std::string_view text);

// An error that shows the position of byte `offset` in `text`, which is UTF-8.
Error MakeEquationError(std::string_view label, std::string_view text, std::size_t offset,
                        std::string_view reason);

// `name` as an equation spells it: in double quotes unless it is an identifier.
std::string QuoteEquationName(const std::string& name);

}  // namespace driftfield
