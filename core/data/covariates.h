// The covariates of a system, and their columns. A point is the d coordinates and then all
// covariates. A stored row is a point and then the error bars; a submitted row lacks the time
// covariates.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/data/dataset_slice.h"
#include "driftfield/description.h"

namespace driftfield {

// Throws Error, naming the covariate, unless the names, sources and periods are valid.
void CheckCovariates(const System& system);

bool HasTimeCovariate(const System& system);

// "covariate 'u'", "the season" or "the trend", for messages.
std::string DescribeCovariate(const Covariate& covariate);

// A list of those, or "no covariates".
std::string DescribeCovariates(const System& system);

// Of column `index` of a point.
const std::string& GetPointColumnName(const System& system, Index index);
double GetPointColumnPeriod(const System& system, Index index);

// The columns of a point that are measured angles, and so are unwrapped along a track.
std::vector<int> ListAngleColumns(const System& system);

Index CountStoredColumns(const System& system);

// Turns submitted rows into stored rows. `times` has one entry for each row.
Rows InsertTimeCovariates(const System& system, const RowsView& rows,
                          std::span<const double> times);

// A track without times counts its time covariates from 0. Returns `later` with those of each track
// that continues one of `tails` counted from the start of that track instead.
std::unique_ptr<Dataset> ContinueTimeCovariates(std::unique_ptr<Dataset> later,
                                                const DatasetSlice& tails);

// The range of each covariate over all rows. Those of covariates without a period also contain
// `earlier`, which may be empty.
std::vector<CovariateRange> ComputeCovariateRanges(const Dataset& dataset,
                                                   const std::vector<CovariateRange>& earlier = {});

// How far `value` lies outside `range`, or 0. With a positive `period` the range is an arc.
double ComputeRangeExcess(const CovariateRange& range, double period, double value);

}  // namespace driftfield
