// The parser of equations, and the evaluation and printing of what it accepts.
#include <cstdint>
#include <cstdlib>

#include "core/expression/formatting.h"
#include "core/expression/parser.h"
#include "driftfield/fit.h"
#include "tests/fuzz/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace driftfield;
  const std::string text(reinterpret_cast<const char*>(data), size);
  IgnoreExpectedErrors([&] {
    const ParsedEquation parsed = ParseEquation("equation", text);
    std::vector<Expression> variables;
    std::vector<std::string> names;
    for (const NameToken& token : parsed.names) {
      variables.push_back(MakeVariable(std::ssize(names)));
      names.push_back(token.name);
    }
    const Expression expression =
        ReplaceLeaves(parsed.right_side, Operation::kParameter, variables);
    ValidateExpression(expression, std::ssize(names));
    const Matrix points = Vector{{-1e100, -1, 0, 0.5, 1e100}}.replicate(1, std::ssize(names));
    if (!EvaluateExpression(expression, points).allFinite()) std::abort();
    for (const Notation notation : {Notation::kPlain, Notation::kSympy, Notation::kLatex})
      FormatExpression(expression, names, notation);
  });
  for (const GivenForm& form : {GivenForm{{text}}, GivenForm{{"y=a*x"}, {text}, {{"a", 1}}}})
    IgnoreExpectedErrors([&] { CheckFit({{{"x"}, {"y"}}}, {.form = form}); });
  return 0;
}
