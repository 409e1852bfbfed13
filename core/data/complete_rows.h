// The part of a dataset that estimators without a measurement model can read.
#pragma once

#include <memory>

#include "core/data/dataset.h"

namespace driftfield {

// The same observations, with each partial row as a gap and without error columns. Null if
// `dataset` is already of that form. A large result shares the spool of `dataset`.
std::unique_ptr<Dataset> SelectCompleteRows(const Dataset& dataset);

// SelectCompleteRows, or `dataset` itself where that is null. `dataset` must outlive it.
class CompleteRows {
 public:
  explicit CompleteRows(const Dataset& dataset)
      : selected_(SelectCompleteRows(dataset)), dataset_(selected_ ? *selected_ : dataset) {}

  const Dataset& operator*() const { return dataset_; }
  const Dataset* operator->() const { return &dataset_; }

 private:
  std::unique_ptr<Dataset> selected_;
  const Dataset& dataset_;
};

// `system` without its error columns.
System RemoveErrorColumns(System system);

}  // namespace driftfield
