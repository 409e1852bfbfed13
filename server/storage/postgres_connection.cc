#include "server/storage/postgres_connection.h"

#include <endian.h>
#include <poll.h>

#include <cstring>
#include <map>
#include <utility>

#include "core/errors.h"

namespace driftfield::server::postgres {
namespace {

constexpr int kTextFormat = 0;
constexpr int kBinaryFormat = 1;
constexpr std::size_t kMaxRetainedBufferBytes = 16 << 20;

// An acknowledged write must be on disk. The server-side keepalives release the locks of a replica
// whose host has failed, after about 25 s.
constexpr const char* kSessionSettings = R"(
  SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
  SET default_transaction_isolation = 'read committed';
  SET idle_in_transaction_session_timeout = '2min';
  SET client_min_messages = error;
  SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
)";

// libpq's messages span several lines.
Error MakeUnavailableError(std::string_view cause) {
  return {ErrorCode::kUnavailable, fmt::format("the store's database is unavailable: {}",
                                               cause.substr(0, cause.find('\n')))};
}

// Classifies by SQLSTATE: https://www.postgresql.org/docs/15/errcodes-appendix.html
Error ConvertError(const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  if (state == nullptr) return MakeUnavailableError(PQresultErrorMessage(result));
  const std::string_view code = state;
  // The detail field could quote a row's values.
  const char* message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  if (code == "53100") return LimitExceeded("the store's disk is full: {}", message);
  if (code == "XX001" || code == "XX002") {
    return DataLoss("the store's database is corrupt: {}", message);
  }
  // Connection, transaction state, rollback, resources, lock timeout, operator intervention.
  for (const char* prefix : {"08", "25", "40", "53", "55P03", "57"}) {
    if (code.starts_with(prefix)) return MakeUnavailableError(message);
  }
  return FailedPrecondition("the store failed: {} (SQLSTATE {})", message, code);
}

PGconn* Connect(const std::string& url) {
  // The URL overrides the keywords before it. A standby could serve stale versions.
  const char* keywords[] = {"connect_timeout", "fallback_application_name", "dbname",
                            "target_session_attrs", nullptr};
  const char* values[] = {"3", "driftd", url.c_str(), "read-write", nullptr};
  return PQconnectdbParams(keywords, values, /*expand_dbname=*/1);
}

}  // namespace

bool IsUrl(std::string_view location) {
  return location.starts_with("postgresql://") || location.starts_with("postgres://");
}

UrlSummary ParseUrl(const std::string& url) {
  // libpq ends the credentials at the first '@' or '/'. With either in a password, it would parse
  // the rest of the password as a host or a database, and quote that in its messages. It would
  // also take options before an '@' for the user's name.
  const std::size_t separator = url.find_first_of("@/", url.find("://") + 3);
  const bool is_ambiguous =
      separator != std::string::npos && (url.find('@', separator + 1) != std::string::npos ||
                                         (url[separator] == '@' && url.find('?') < separator));
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!options || is_ambiguous) {
    throw InvalidArgument(
        "the store's URL is not postgresql://USER@HOST:PORT/DATABASE?OPTION=VALUE with libpq's "
        "options; within a value, write @ as %40, / as %2F, ? as %3F and % as %25");
  }
  std::map<std::string_view, std::string_view> values;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) values[option->keyword] = option->val;
  }
  return {fmt::format("postgresql://{}{}{}{}{}/{}", values["user"],
                      values["user"].empty() ? "" : "@", values["host"],
                      values["port"].empty() ? "" : ":", values["port"], values["dbname"]),
          values.contains("password") || values.contains("sslpassword")};
}

std::int64_t Result::GetInteger(int row, int column) const {
  std::uint64_t big_endian = 0;
  if (PQgetlength(result_.get(), row, column) != sizeof(big_endian)) {
    throw DataLoss("the store's database is corrupt: column {} of row {} is not a bigint", column,
                   row);
  }
  std::memcpy(&big_endian, PQgetvalue(result_.get(), row, column), sizeof(big_endian));
  return static_cast<std::int64_t>(be64toh(big_endian));
}

std::string Result::GetString(int row, int column) const {
  return {PQgetvalue(result_.get(), row, column),
          static_cast<std::size_t>(PQgetlength(result_.get(), row, column))};
}

Connection::Connection(const std::string& url, std::chrono::seconds timeout)
    : connection_(Connect(url), PQfinish), timeout_(timeout) {
  if (PQstatus(connection_.get()) != CONNECTION_OK || PQsetnonblocking(connection_.get(), 1) != 0) {
    ThrowConnectionError();
  }
  // The default processor would write to standard error, in another format than the log's.
  PQsetNoticeProcessor(
      connection_.get(), [](void*, const char*) {}, nullptr);
  ExecuteScript(kSessionSettings);
}

Result Connection::Execute(const char* sql, std::initializer_list<Parameter> parameters) {
  if (!statement_names_.contains(sql)) {
    std::string name = fmt::format("statement_{}", statement_names_.size());
    ReadResult(PQsendPrepare(connection_.get(), name.c_str(), sql, 0, nullptr));
    statement_names_.emplace(sql, std::move(name));
  }
  std::vector<std::string> texts;
  texts.reserve(parameters.size());  // `values` points into it.
  std::vector<const char*> values;
  std::vector<int> lengths, formats;
  for (const Parameter& parameter : parameters) {
    const auto* bytes = std::get_if<Bytes>(&parameter);
    const auto* integer = std::get_if<std::int64_t>(&parameter);
    const std::string_view value = bytes ? bytes->value
                                   : integer
                                       ? texts.emplace_back(std::to_string(*integer))
                                       : texts.emplace_back(std::get<std::string_view>(parameter));
    values.push_back(value.empty() ? "" : value.data());  // A null pointer would mean NULL.
    lengths.push_back(static_cast<int>(value.size()));
    formats.push_back(bytes ? kBinaryFormat : kTextFormat);
    has_large_buffer_ |= value.size() > kMaxRetainedBufferBytes;
  }
  return ReadResult(PQsendQueryPrepared(connection_.get(), statement_names_.at(sql).c_str(),
                                        static_cast<int>(values.size()), values.data(),
                                        lengths.data(), formats.data(), kBinaryFormat));
}

void Connection::ExecuteScript(const char* sql) { ReadResult(PQsendQuery(connection_.get(), sql)); }

bool Connection::IsReusable() const {
  // An idle connection becomes readable only when the server closes it.
  pollfd socket = {PQsocket(connection_.get()), POLLIN};
  return !has_large_buffer_ && PQtransactionStatus(connection_.get()) == PQTRANS_IDLE &&
         poll(&socket, 1, 0) == 0;
}

// libpq's blocking calls have no timeout, so this uses its asynchronous ones.
Result Connection::ReadResult(int send_status) {
  PGconn* const connection = connection_.get();
  if (send_status == 0) ThrowConnectionError();
  for (int status = 0; (status = PQflush(connection)) != 0; WaitForSocket(POLLIN | POLLOUT)) {
    if (status < 0) ThrowConnectionError();
  }
  Result last(nullptr);
  while (true) {
    while (PQisBusy(connection) != 0) WaitForSocket(POLLIN);
    PGresult* const next = PQgetResult(connection);
    if (next == nullptr) return last;
    last = Result(next);
    const ExecStatusType status = PQresultStatus(next);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) throw ConvertError(next);
    has_large_buffer_ |= PQresultMemorySize(next) > kMaxRetainedBufferBytes;
  }
}

void Connection::WaitForSocket(short events) {
  pollfd socket = {PQsocket(connection_.get()), events};
  if (poll(&socket, 1, static_cast<int>(std::chrono::milliseconds(timeout_).count())) == 0) {
    throw MakeUnavailableError(fmt::format("no response within {} s", timeout_.count()));
  }
  if (PQconsumeInput(connection_.get()) == 0) ThrowConnectionError();
}

void Connection::ThrowConnectionError() const {
  throw MakeUnavailableError(PQerrorMessage(connection_.get()));
}

ConnectionPool::ConnectionPool(std::string url, int size, std::chrono::seconds timeout)
    : url_(std::move(url)), timeout_(timeout), slots_(size, "") {}

Lease ConnectionPool::AcquireSlot() {
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  return {slots_, 1, [&] {
            if (std::chrono::steady_clock::now() < deadline) return;
            throw MakeUnavailableError(
                fmt::format("no connection became free within {} s", timeout_.count()));
          }};
}

std::unique_ptr<Connection> ConnectionPool::TakeConnection() {
  for (const std::lock_guard lock(mutex_); !idle_.empty();) {
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->IsReusable()) return connection;
  }
  return std::make_unique<Connection>(url_, timeout_);
}

void ConnectionPool::ReturnConnection(std::unique_ptr<Connection> connection) {
  if (!connection->IsReusable()) return;
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(connection));
}

}  // namespace driftfield::server::postgres
