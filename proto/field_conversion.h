// Conversions of enumerators and repeated fields, which the message conversions share.
#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "proto/convert.h"

namespace driftfield::wire {

// The API's enums list the core's values in order, after an UNSPECIFIED at 0.
template <typename ProtoEnum, typename CoreEnum>
constexpr ProtoEnum EnumToProto(CoreEnum value) {
  return static_cast<ProtoEnum>(static_cast<int>(value) + 1);
}

template <typename CoreEnum>
CoreEnum EnumFromProto(int value, CoreEnum last, std::string_view field) {
  if (value < 1 || value > static_cast<int>(last) + 1) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{} has the value {}, which this version does not know", field, value));
  }
  return static_cast<CoreEnum>(value - 1);
}

static_assert(EnumToProto<v1::Method>(Method::kPaper) == v1::Method_MAX);
static_assert(EnumToProto<v1::Covariate::Source>(CovariateSource::kTime) ==
              v1::Covariate::Source_MAX);
// NoiseModel::kAuto is the API's UNSPECIFIED, so these two have the same values.
static_assert(static_cast<int>(NoiseModel::kColored) == v1::NoiseModel_MAX);
static_assert(EnumToProto<v1::Verdict::Kind>(VerdictKind::kUnchecked) == v1::Verdict::Kind_MAX);
static_assert(EnumToProto<v1::TrajectorySummary::StopReason>(StopReason::kStepTooSmall) ==
              v1::TrajectorySummary::StopReason_MAX);
static_assert(EnumToProto<v1::FixedPoint::Stability>(Stability::kSaddle) ==
              v1::FixedPoint::Stability_MAX);
static_assert(EnumToProto<v1::FixedPoint::Evidence>(Evidence::kUnknown) ==
              v1::FixedPoint::Evidence_MAX);
static_assert(EnumToProto<v1::SolverSummary::TerminationReason>(TerminationReason::kDirectSolve) ==
              v1::SolverSummary::TerminationReason_MAX);
static_assert(EnumToProto<v1::SolverSummary::Discretization>(Discretization::kKalmanFilter) ==
              v1::SolverSummary::Discretization_MAX);

template <typename Range, typename Repeated>
void CopyToRepeated(const Range& from, Repeated* to) {
  to->Assign(from.begin(), from.end());
}

template <typename Repeated>
auto CopyToVector(const Repeated& from) {
  return std::vector<typename Repeated::value_type>(from.begin(), from.end());
}

// Repeated fields copy element by element unless they are filled in place.
template <typename T>
T* GrowRepeated(google::protobuf::RepeatedField<T>* field, Index count) {
  field->Reserve(field->size() + static_cast<int>(count));
  return field->AddNAlreadyReserved(static_cast<int>(count));
}

inline void AppendFlags(std::span<const std::uint8_t> flags,
                        google::protobuf::RepeatedField<bool>* out) {
  if (!flags.empty()) std::copy(flags.begin(), flags.end(), GrowRepeated(out, std::ssize(flags)));
}

}  // namespace driftfield::wire
