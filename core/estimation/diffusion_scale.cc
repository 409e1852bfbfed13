#include "core/estimation/diffusion_scale.h"

#include <fmt/core.h>

#include <cmath>

#include "core/formulas/formula_search.h"
#include "core/model/group_laws.h"

namespace driftfield {

void ScaleDiffusion(double factor, Index output, Unit& unit) {
  AddToLogDiffusion(std::log(factor), output, unit);
  if (unit.HasJumps(output)) unit.jumps[output].reference_diffusion *= factor;
}

void ScaleDiffusion(double factor, Equation& equation) {
  if (factor == 1) return;
  equation.mean_diffusion *= factor;
  if (equation.mean_diffusion_se) *equation.mean_diffusion_se *= factor;
  if (equation.jumps) equation.jumps->reference_diffusion *= factor;
  for (EquationTerm& term : equation.diffusion_terms) {
    term.coefficient *= factor;
    term.standard_error *= factor;
  }
  Formula& formula = equation.diffusion_formula;
  if (formula.sympy.empty()) return;
  if (equation.diffusion_terms.empty()) {
    formula = FormatFormula(MakeNumber(equation.mean_diffusion), {}, "D", equation.subject);
    return;
  }
  formula.sympy = fmt::format("{}*({})", factor, formula.sympy);
  formula.latex.insert(FormatFormula(MakeNumber(0), {}, "D", equation.subject).latex.size() - 1,
                       fmt::format("{:.4f} \\left(", factor));
  formula.latex += "\\right)";
}

void ScaleDiffusions(const Vector& factors, std::vector<Unit>& units) {
  Index index = 0;
  for (Unit& unit : units) {
    for (Index k = 0; k < unit.drift.output_count() && index < factors.size(); ++k)
      ScaleDiffusion(factors[index++], k, unit);
  }
}

}  // namespace driftfield
