// The equations of a model: as text, as JSON, and for SymPy or LaTeX.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "driftfield/description.h"

namespace driftfield::cli {

// Indented lines. `left_side` is such as "dx/dt =".
std::string DescribeDriftFormula(const std::string& left_side, const Equation& equation);

// These are empty if there is nothing to say.
std::string DescribeDiffusionFormulas(const Description& model);
std::string DescribeFormParameters(const Description& model);

void AddFormulasToJson(const Equation& equation, nlohmann::ordered_json& json);
void AddFormResultsToJson(const Description& model, nlohmann::ordered_json& json);

// One line for each drift and each diffusion. One that has no closed form gets a comment.
std::string ExportFormulas(const Description& model, bool is_latex);

}  // namespace driftfield::cli
