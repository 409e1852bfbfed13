// drift eval: from a file of points to a table of values.
#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "client/cli/analysis_commands.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/covariate_flags.h"
#include "client/cli/values.h"
#include "client/tables/csv_writer.h"
#include "client/tables/points.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

// The columns of the result, and the member and column of an Evaluation that each is copied from.
class ResultColumns {
 public:
  ResultColumns(const System& system, const PointColumns& point_columns,
                const EvalArguments& eval) {
    const std::vector<std::string> names = GetCoordinateNames(system);
    const Index dimension = system.dimension();
    const Structure& structure = system.structure;
    for (Index i = 0; i < dimension; ++i) AddColumn("drift_" + names[i], &Evaluation::drift, i);
    for (Index i = 0; i < dimension && eval.requested.standard_errors; ++i) {
      AddColumn("se_" + names[i], &Evaluation::standard_errors, i);
    }
    for (Index i = 0; i < dimension && (eval.requested.diffusion || eval.full_diffusion); ++i) {
      AddColumn("diffusion_" + names[i], &Evaluation::diffusion,
                structure.empty() ? i * dimension + i : i);
    }
    for (Index i = 0; i < dimension && eval.full_diffusion && structure.empty(); ++i) {
      for (Index j = i + 1; j < dimension; ++j) {
        AddColumn(fmt::format("diffusion_{}_{}", names[i], names[j]), &Evaluation::diffusion,
                  i * dimension + j);
      }
    }
    for (Index i = 0, entry = 0; i < dimension && eval.requested.jacobians; ++i) {
      for (Index k = 0; k < (structure.empty() ? dimension : std::ssize(structure.inputs[i]));
           ++k) {
        const Index j = structure.empty() ? k : structure.inputs[i][k];
        AddColumn(fmt::format("jacobian_{}_{}", names[i], names[j]), &Evaluation::jacobians,
                  entry++);
      }
    }
    inside_index_ = std::ssize(sources_);
    names_.emplace_back("inside");
    for (Index i = 0; i < inside_index_ && eval.requested.standard_errors; ++i) {
      const auto [member, column] = sources_[i];
      if (member == &Evaluation::jacobians) {
        AddColumn("se_" + names_[i], &Evaluation::jacobian_errors, column);
      } else if (member == &Evaluation::diffusion && i < 3 * dimension) {
        AddColumn("se_" + names_[i], &Evaluation::diffusion_errors, i - 2 * dimension);
      }
    }
    names_.insert(names_.begin(), point_columns.names().begin() + dimension,
                  point_columns.names().end());
    names_ = MakeCsvHeader({}, system, names_);
  }

  const std::vector<std::string>& names() const { return names_; }

  // The results are NaN until Fill sets them.
  Rows MakeTable(RowsView points) const {
    Rows table =
        Rows::Constant(points.rows(), std::ssize(names_), std::numeric_limits<double>::quiet_NaN());
    table.leftCols(points.cols()) = points;
    table.col(points.cols() + inside_index_).setZero();
    return table;
  }

  // `values` has one row for each of `rows`.
  void Fill(const std::vector<Index>& rows, Index point_size, const Evaluation& values,
            Rows& table) const {
    for (Index i = 0; i < std::ssize(rows); ++i) {
      double* cell = &table(rows[i], point_size);
      cell[inside_index_] = values.inside[i];
      for (Index j = 0; j < std::ssize(sources_); ++j) {
        const auto& [member, column] = sources_[j];
        // A server of release 0.1.0 omits the errors that follow `inside`.
        if ((values.*member).size() > 0)
          cell[j + (j >= inside_index_)] = (values.*member)(i, column);
      }
    }
  }

 private:
  void AddColumn(std::string name, Rows Evaluation::*member, Index column) {
    names_.push_back(std::move(name));
    sources_.emplace_back(member, column);
  }

  std::vector<std::string> names_;
  std::vector<std::pair<Rows Evaluation::*, Index>> sources_;
  Index inside_index_ = 0;  // The number of `sources_` whose columns precede `inside`.
};

}  // namespace

void RunEval(const Client& client, const Arguments& arguments) {
  const ModelInfo model = client.Get(arguments.id);
  const System& system = model.description.system;
  const PointColumns point_columns(model.description);
  const ResultColumns columns(system, point_columns, arguments.eval);
  Wanted requested = arguments.eval.requested;
  requested.diffusion |= arguments.eval.full_diffusion;

  tables::CsvWriter writer(stdout, columns.names());
  std::int64_t incomplete_count = 0, outside_count = 0, call_count = 0;
  tables::PointLabels groups{system.group};
  const auto evaluate = [&](RowsView points, Index first_row) {
    std::map<std::string_view, std::vector<Index>> rows_by_group;
    for (Index i = 0; i < points.rows(); ++i) {
      const auto label = groups.is_found ? groups.labels[first_row + i] : std::string_view();
      const bool is_complete = !points.row(i).hasNaN() && label.empty() != groups.is_found;
      incomplete_count += !is_complete;
      if (is_complete) rows_by_group[label].push_back(i);
    }
    Rows table = columns.MakeTable(points);
    for (const auto& [label, rows] : rows_by_group) {
      const std::string id = label.empty() ? arguments.id : MakeGroupId(arguments.id, label);
      const Evaluation values =
          std::ssize(rows) == points.rows() && system.covariates.empty()
              ? client.Evaluate(id, points, requested)
              : client.Evaluate(id, point_columns.ExpandRows(Rows(points(rows, Eigen::all))),
                                requested);
      ++call_count;
      outside_count += std::count(values.inside.begin(), values.inside.end(), 0);
      columns.Fill(rows, points.cols(), values, table);
    }
    writer.Write(table);
  };
  const Index max_batch_rows = 1 + (1 << 21) / (std::ssize(columns.names()));
  const auto evaluate_in_batches = [&](RowsView points, double fraction) {
    for (Index first = 0; first < points.rows(); first += max_batch_rows) {
      evaluate(points.middleRows(first, std::min(max_batch_rows, points.rows() - first)), first);
    }
    ShowOutputProgress("evaluating", fraction);
  };
  const auto notices = tables::ReadPoints(
      tables::Input::FromPath(arguments.file), point_columns.GetFileNames(), evaluate_in_batches,
      arguments.format, arguments.eval.columns, FormatVelocityAdvice(model.description),
      point_columns.time_scale(), system.group.empty() ? nullptr : &groups);
  writer.Finish();

  for (const std::string& notice : notices) PrintNotice(notice);
  if (requested.standard_errors && requested.diffusion &&
      std::ranges::none_of(model.description.equations, [](const Equation& equation) {
        return equation.mean_diffusion_se.has_value();
      }))
    PrintFitErrorNotice(FitError::kDriftOnly);
  if (!system.group.empty() && !groups.is_found) {
    PrintNotice(
        fmt::format("the file has no column {}, so these are the values of the shared law; --group "
                    "selects a group",
                    tables::QuoteText(system.group)));
  }
  if (incomplete_count > 0) {
    PrintNotice(fmt::format("the results are nan for {} with a missing value",
                            tables::FormatCount(incomplete_count, "row")));
  }
  if (outside_count > 0) {
    PrintNotice(
        fmt::format("{} outside the support of the data (inside = 0): the values there are "
                    "extrapolations, not estimates",
                    tables::FormatCount(outside_count, "point")));
  }
  if (call_count > 1 && client.Get(arguments.id).version != model.version) {
    PrintNotice(
        "the model changed during the evaluation, so later rows may come from a newer version");
  }
}

}  // namespace driftfield::cli
