#include "proto/convert_formulas.h"

#include "proto/field_conversion.h"

namespace driftfield::wire {
namespace {

using google::protobuf::RepeatedPtrField;

void ParametersToProto(const std::vector<Parameter>& parameters,
                       RepeatedPtrField<v1::Parameter>* out) {
  for (const Parameter& parameter : parameters) {
    v1::Parameter* added = out->Add();
    added->set_name(parameter.name);
    added->set_value(parameter.value);
    added->set_standard_error(parameter.standard_error);
  }
}

std::vector<Parameter> ParametersFromProto(const RepeatedPtrField<v1::Parameter>& in) {
  std::vector<Parameter> parameters;
  for (const v1::Parameter& parameter : in)
    parameters.push_back({parameter.name(), parameter.value(), parameter.standard_error()});
  return parameters;
}

void TermsToProto(const std::vector<EquationTerm>& terms, RepeatedPtrField<v1::EquationTerm>* out) {
  for (const EquationTerm& term : terms) {
    v1::EquationTerm* added = out->Add();
    added->set_term(term.term);
    added->set_coefficient(term.coefficient);
    added->set_standard_error(term.standard_error);
    ParametersToProto(term.parameters, added->mutable_parameters());
  }
}

std::vector<EquationTerm> TermsFromProto(const RepeatedPtrField<v1::EquationTerm>& in) {
  std::vector<EquationTerm> terms;
  for (const v1::EquationTerm& term : in) {
    terms.push_back({term.term(), term.coefficient(), term.standard_error(),
                     ParametersFromProto(term.parameters())});
  }
  return terms;
}

void FormulaToProto(const Formula& formula, v1::Formula* out) {
  out->set_sympy(formula.sympy);
  out->set_latex(formula.latex);
  out->set_given(formula.given);
}

Formula FormulaFromProto(const v1::Formula& in) { return {in.sympy(), in.latex(), in.given()}; }

}  // namespace

void FormulasToProto(const Equation& equation, v1::Equation* out) {
  TermsToProto(equation.terms, out->mutable_terms());
  TermsToProto(equation.diffusion_terms, out->mutable_diffusion_terms());
  FormulaToProto(equation.drift_formula, out->mutable_drift_formula());
  FormulaToProto(equation.diffusion_formula, out->mutable_diffusion_formula());
}

void FormulasFromProto(const v1::Equation& in, Equation& equation) {
  equation.terms = TermsFromProto(in.terms());
  equation.diffusion_terms = TermsFromProto(in.diffusion_terms());
  equation.drift_formula = FormulaFromProto(in.drift_formula());
  equation.diffusion_formula = FormulaFromProto(in.diffusion_formula());
}

void GivenFormToProto(const GivenForm& form, v1::GivenForm* out) {
  CopyToRepeated(form.drift_equations, out->mutable_drift_equations());
  CopyToRepeated(form.diffusion_equations, out->mutable_diffusion_equations());
  for (const auto& [parameter, value] : form.initial_values) {
    v1::InitialValue* added = out->add_initial_values();
    added->set_parameter(parameter);
    added->set_value(value);
  }
}

GivenForm GivenFormFromProto(const v1::GivenForm& in) {
  GivenForm form{CopyToVector(in.drift_equations()), CopyToVector(in.diffusion_equations())};
  for (const v1::InitialValue& initial : in.initial_values())
    form.initial_values.push_back({initial.parameter(), initial.value()});
  return form;
}

void FormResultsToProto(const Description& description, v1::Description* out) {
  ParametersToProto(description.parameters, out->mutable_parameters());
  if (description.log_likelihood) out->set_log_likelihood(*description.log_likelihood);
  if (!description.equation_test) return;
  const EquationTest& test = *description.equation_test;
  v1::EquationTest* message = out->mutable_equation_test();
  message->set_p_value(test.p_value);
  if (test.drift_p_value) message->set_drift_p_value(*test.drift_p_value);
  if (test.diffusion_p_value) message->set_diffusion_p_value(*test.diffusion_p_value);
  message->set_free_log_likelihood(test.free_log_likelihood);
}

void FormResultsFromProto(const v1::Description& in, Description& description) {
  description.parameters = ParametersFromProto(in.parameters());
  if (in.has_log_likelihood()) description.log_likelihood = in.log_likelihood();
  if (!in.has_equation_test()) return;
  const v1::EquationTest& message = in.equation_test();
  EquationTest test{.p_value = message.p_value(),
                    .free_log_likelihood = message.free_log_likelihood()};
  if (message.has_drift_p_value()) test.drift_p_value = message.drift_p_value();
  if (message.has_diffusion_p_value()) test.diffusion_p_value = message.diffusion_p_value();
  description.equation_test = test;
}

}  // namespace driftfield::wire
