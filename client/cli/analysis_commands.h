// drift density, metastable-states, entropy-production and markov-test, and the way in which all
// commands print the error of the fit.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "driftfield/client.h"

namespace driftfield::cli {

void RunDensity(const Client& client, const Arguments& arguments);
void RunMetastableStates(const Client& client, const Arguments& arguments);
void RunEntropyProduction(const Client& client, const Arguments& arguments);
void RunMarkovTest(const Client& client, const Arguments& arguments);

// Prints a notice if the model's metastable states are not its stable fixed points.
void PrintMetastableStatesNotice(const Client& client, const ModelInfo& model);

// Prints a notice unless the result includes the whole error of the fit.
void PrintFitErrorNotice(FitError fit_error);

// The four columns of an IntervalEstimate: NAME, se_NAME, NAME_low and NAME_high.
void AppendIntervalNames(const std::string& name, std::vector<std::string>& header);
void AppendIntervalCells(const IntervalEstimate& estimate, std::vector<std::string>& cells);

}  // namespace driftfield::cli
