#include "core/estimation/parametric/form_iterate.h"

#include "core/basis/term_list.h"

namespace driftfield {
namespace {

Expansion MakeExpressionExpansion(const Expression& function, const InputMap& input_map) {
  if (ListLeaves(function, Operation::kVariable).empty())
    return {{Term{}}, EvaluateExpression(function, Matrix(1, 0))};
  return {{Term{}, MakeExpressionTerm(function, input_map)}, Eigen::Vector2d(0, 1)};
}

}  // namespace

Expression FormIterate::MakeDrift(Index coordinate, const Vector& parameters) const {
  return BindParameters(form.drifts[coordinate].function, parameters);
}

Expression FormIterate::MakeLogDiffusion(Index coordinate, const Vector& parameters) const {
  const Expression square = ApplyOperation(
      Operation::kPower, BindParameters(form.amplitudes[coordinate].function, parameters),
      MakeNumber(2));
  return ApplyOperation(Operation::kLog,
                        square * MakeNumber(0.5) + MakeNumber(min_diffusions[coordinate]));
}

std::vector<Term> FormIterate::MakeDerivativeTerms(MakeFunction make, Index coordinate) const {
  constexpr double kShift = 1e-3;
  std::vector<Term> terms;
  for (Index k = 0; k < values.size(); ++k) {
    const Vector shift = kShift * units[k] * Vector::Unit(values.size(), k);
    const Expression above = (this->*make)(coordinate, values + shift);
    const Expression below = (this->*make)(coordinate, values - shift);
    terms.push_back(MakeExpressionTerm(
        above == below ? MakeNumber(0) : (above - below) * MakeNumber(0.5 / kShift),
        base.input_map));
  }
  return terms;
}

StateSpaceIterate FormIterate::Build(const Vector& parameters) const {
  StateSpaceIterate iterate = base;
  for (Index j = 0; j < iterate.coordinate_count(); ++j) {
    OutputIterate& output = iterate.outputs[j];
    if (form.drifts[j].IsGiven())
      output.drift = MakeExpressionExpansion(MakeDrift(j, parameters), base.input_map);
    if (!form.amplitudes[j].IsGiven()) continue;
    output.log_diffusion = MakeExpressionExpansion(MakeLogDiffusion(j, parameters), base.input_map);
    output.max_log_diffusion = OutputIterate().max_log_diffusion;
  }
  return iterate;
}

void AddZeroTerms(const std::vector<Term>& terms, Expansion& expansion) {
  AddMissingTerms(terms, expansion.terms);
  expansion.coefficients.conservativeResizeLike(Vector::Zero(CountColumns(expansion.terms)));
}

}  // namespace driftfield
