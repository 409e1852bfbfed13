// Writes results to standard output, and notices and progress to standard error.
#pragma once

#include <string_view>

namespace driftfield::cli {

// Prints one line, with control characters escaped.
void PrintNotice(std::string_view text);

// Draws a progress bar, if standard error is a terminal. Thread-safe.
void ShowProgress(std::string_view stage, double fraction);
void ClearProgress();

// ShowProgress for a command that streams its results. Draws nothing if they go to the terminal.
void ShowOutputProgress(std::string_view stage, double fraction);

// Writes a result to standard output. Throws Error if the write fails.
void PrintResult(std::string_view text);

}  // namespace driftfield::cli
