// Reads the file of `drift fit --structure`.
#pragma once

#include <string>

#include "driftfield/options.h"

namespace driftfield::cli {

// Each line holds a coordinate, a label for its unit, and its inputs. Coordinates are given by
// name, or by number from 1. Units are numbered from 0 as they first appear.
Structure ReadStructure(const std::string& path, const System& system);

}  // namespace driftfield::cli
