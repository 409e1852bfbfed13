// Scratch files for the rows of a fit that do not stay in memory.
#pragma once

#include <filesystem>
#include <memory>

#include "driftfield/observations.h"
#include "server/resources/budget.h"

namespace driftfield::server {

// The file is made at the first write and unlinked at once, so no crash leaves rows behind. Its
// size is charged to `scratch`.
std::unique_ptr<Spool> MakeFileSpool(std::filesystem::path directory, Budget& scratch);

}  // namespace driftfield::server
