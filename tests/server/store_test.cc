// The contract of Store, for both implementations. The PostgreSQL cases exist only if
// DRIFTFIELD_TEST_POSTGRES is the URL of a scratch database, as in test_server_replicas.py.
#include <SQLiteCpp/Database.h>

#include <atomic>
#include <fstream>
#include <iterator>

#include "server/storage/model_file.h"
#include "server/storage/postgres_connection.h"
#include "server/storage/postgres_store.h"
#include "server/storage/sqlite_store.h"
#include "tests/server/helpers.h"

namespace driftfield::server {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

ModelInfo Overwrite(Store& store, const std::string& id, std::string_view file = "file",
                    const IdempotencyRecord& record = {}) {
  return store.Put({{.id = id}, file, record, store.GetVersion(id)});
}

// Six instances append to one model concurrently.
void ExpectNoLostUpdate(const std::function<std::unique_ptr<Store>()>& open, bool use_lock) {
  RunOnThreads(6, [&](int) {
    const auto store = open();
    for (int applied_count = 0; applied_count < 10;) {
      const auto lock = use_lock ? store->Lock("a", [] {}) : nullptr;
      const std::optional<StoredModel> old = store->Load("a");
      try {
        store->Put({.info = {.id = "a"},
                    .file = (old ? old->file : "") + "x",
                    .expected_version = old ? std::optional(old->info.version) : std::nullopt,
                    .is_append = true});
        ++applied_count;
      } catch (const Error& error) {
        ASSERT_TRUE(!use_lock && error.code() == ErrorCode::kUnavailable) << error.what();
      }
    }
  });
  EXPECT_EQ(open()->Load("a")->file.size(), 60);
}

class StoreContract : public testing::TestWithParam<std::string> {
 protected:
  // Returns the directory or the URL of a store that does not exist yet.
  std::string CreateLocation() {
    static int store_count = 0;
    const std::string name = "store" + std::to_string(++store_count);
    if (GetParam() == "sqlite") return scratch_.path() / name;
    const std::string url = std::getenv("DRIFTFIELD_TEST_POSTGRES");
    postgres::Connection(url, std::chrono::seconds(60))
        .ExecuteScript(("CREATE SCHEMA " + name).c_str());
    return url + "&options=-csearch_path%3D" + name;
  }

  static std::unique_ptr<Store> Open(const std::string& location) {
    return postgres::IsUrl(location) ? OpenPostgresStore(location) : OpenSqliteStore(location);
  }

  const TemporaryDirectory scratch_;
  const std::string location_ = CreateLocation();
  std::unique_ptr<Store> store_ = Open(location_);
};

std::vector<std::string> ListStoreKinds() {
  if (std::getenv("DRIFTFIELD_TEST_POSTGRES") == nullptr) return {"sqlite"};
  return {"sqlite", "postgresql"};
}

INSTANTIATE_TEST_SUITE_P(, StoreContract, testing::ValuesIn(ListStoreKinds()),
                         [](const auto& kind) { return kind.param; });

TEST_P(StoreContract, PersistsModelAcrossReopening) {
  const std::string file = MakeRandomBytes(20'000'000, 1), request_id("a\0'\\b", 5);
  const ModelInfo put =
      store_->Put({{.id = "a", .dimension = 3, .rows = 1LL << 40, .method = Method::kPaper},
                   file,
                   {request_id, ~0ULL}});
  store_.reset();
  store_ = Open(location_);
  const StoredModel loaded = store_->Load("a").value();
  EXPECT_TRUE(loaded.file == file);
  EXPECT_THAT(loaded.info, testing::FieldsAre("a", 3, 1LL << 40, Method::kPaper, put.version,
                                              20'000'000, put.create_time, put.update_time));
  EXPECT_EQ(store_->FindRequestDigest("a", request_id), ~0ULL);
  EXPECT_FALSE(store_->FindRequestDigest("a", "a"));
  EXPECT_FALSE(store_->Load("b"));
}

TEST_P(StoreContract, NeverReusesVersion) {
  const ModelInfo first = Overwrite(*store_, "a");
  const ModelInfo replaced = Overwrite(*store_, "a");
  EXPECT_TRUE(store_->Delete("a"));
  EXPECT_FALSE(store_->Delete("a"));
  EXPECT_GT(first.version, 0);
  EXPECT_GT(replaced.version, first.version);
  EXPECT_EQ(replaced.create_time, first.create_time);
  EXPECT_GT(Overwrite(*store_, "a").version, replaced.version);
}

TEST_P(StoreContract, RejectsUnexpectedVersionAndChangesNothing) {
  const std::int64_t stale = Overwrite(*store_, "a").version;
  const std::int64_t current = Overwrite(*store_, "a", "current").version;
  for (const WriteRequest& request : {WriteRequest{{.id = "a"}, "new", {"r", 1}, stale},
                                      WriteRequest{{.id = "a"}, "new", {"r", 1}, std::nullopt},
                                      WriteRequest{{.id = "absent"}, "new", {"r", 1}, current}}) {
    EXPECT_THAT([&] { store_->Put(request); },
                ThrowsErrorContaining(ErrorCode::kUnavailable, "another writer"));
  }
  EXPECT_EQ(store_->Load("a")->file, "current");
  EXPECT_FALSE(store_->FindRequestDigest("a", "r"));
  EXPECT_EQ(store_->CountModels(), 1);
}

TEST_P(StoreContract, EnforcesModelLimitAcrossInstances) {
  std::atomic<int> created_count = 0;
  RunOnThreads(6, [&](int index) {
    try {
      Open(location_)->Put({.info = {.id = std::to_string(index)}, .file = "f", .max_models = 2});
      ++created_count;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kLimitExceeded);
    }
  });
  EXPECT_EQ(created_count, 2);
  EXPECT_EQ(store_->List("", 10).size(), 2);
  store_->Delete(store_->List("", 1).at(0).id);
  EXPECT_EQ(store_->CountModels(), 1);
}

TEST_P(StoreContract, ListsInByteOrderAfterGivenId) {
  for (const char* id : {"aa", "a", "b", "a_b", "a-c"}) Overwrite(*store_, id);
  const auto has_id = [](const char* id) { return testing::Field(&ModelInfo::id, id); };
  EXPECT_THAT(store_->List("a", 3), ElementsAre(has_id("a-c"), has_id("a_b"), has_id("aa")));
  EXPECT_EQ(store_->CountModels(), 5);
}

TEST_P(StoreContract, RetainsLatestIdempotencyRecordsUntilDeletion) {
  Overwrite(*store_, "other", "file", {"0", 7});
  for (int i = 0; i <= kMaxIdempotencyRecords; ++i) {
    store_->Put({{.id = "a"}, "file", {std::to_string(i), 1}, store_->GetVersion("a"), 9, true});
  }
  EXPECT_FALSE(store_->FindRequestDigest("a", "0"));
  EXPECT_TRUE(store_->FindRequestDigest("a", "1"));
  store_->Delete("a");
  EXPECT_FALSE(store_->FindRequestDigest("a", "1"));
  EXPECT_EQ(store_->FindRequestDigest("other", "0"), 7);
}

TEST_P(StoreContract, ReadsOtherInstancesWritesImmediately) {
  const auto other = Open(location_);
  EXPECT_FALSE(store_->GetVersion("a"));
  for (int round = 0; round < 2; ++round) {
    const std::int64_t version = Overwrite(*other, "a").version;
    EXPECT_EQ(store_->GetVersion("a"), version);
  }
  other->Delete("a");
  EXPECT_FALSE(store_->GetVersion("a"));
}

TEST_P(StoreContract, ConcurrentInstancesLoseNoUpdateWithOrWithoutLock) {
  for (const bool use_lock : {true, false}) {
    ExpectNoLostUpdate([location = CreateLocation()] { return Open(location); }, use_lock);
  }
}

TEST_P(StoreContract, LockBlocksOnlyItsModel) {
  const auto cancel = [] { throw Error(ErrorCode::kCancelled, "had to wait"); };
  const auto other = Open(location_);
  auto lock = store_->Lock("a", cancel);
  for (Store* store : {store_.get(), other.get()}) {
    EXPECT_NO_THROW(store->Lock("b", cancel));
    EXPECT_THAT([&] { store->Lock("a", cancel); },
                ThrowsErrorContaining(ErrorCode::kCancelled, "had to wait"));
  }
  lock.reset();
  EXPECT_NO_THROW(other->Lock("a", cancel));
}

TEST_P(StoreContract, CopyKeepsVersionsAndReportsCorruptModels) {
  const ModelInfo info = Overwrite(*store_, "valid", PackModelFile("payload"), {"r", 7});
  const std::int64_t last_version = Overwrite(*store_, "corrupt", "no checksum").version;
  const auto copy = Open(CreateLocation());
  EXPECT_THAT(CopyStore(*store_, *copy), testing::FieldsAre(2, ElementsAre("corrupt")));
  EXPECT_EQ(copy->CountModels(), 2);
  EXPECT_EQ(copy->GetVersion("valid"), info.version);
  EXPECT_THAT(copy->ListIdempotencyRecords("valid"),
              ElementsAre(testing::FieldsAre("r", 7, info.version)));
  EXPECT_GT(Overwrite(*copy, "new").version, last_version);
  EXPECT_THAT([&] { CopyStore(*store_, *store_); },
              ThrowsErrorContaining(ErrorCode::kFailedPrecondition, "already been used"));
}

TEST_P(StoreContract, InterruptedRestoreLeavesStoreUnused) {
  int read_count = 0;
  const auto read_next = [&]() -> std::optional<ModelBackup> {
    if (++read_count == 2) throw Error(ErrorCode::kCancelled, "interrupted");
    return ModelBackup{{{.id = "a", .version = 5}, "file"}};
  };
  EXPECT_THROW(store_->Restore(read_next, 9), Error);
  EXPECT_FALSE(store_->Load("a"));
  EXPECT_EQ(store_->GetLastVersion(), 0);
}

std::string ReadFile(const fs::path& file) {
  std::ifstream input(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(input), {}};
}

class SqliteStore : public testing::Test {
 protected:
  void ExecuteSql(const std::string& sql) {
    store_.reset();
    SQLite::Database(database_.string(), SQLite::OPEN_READWRITE).exec(sql);
  }

  const TemporaryDirectory scratch_;
  const fs::path directory_ = scratch_.path() / "new/store";
  const fs::path database_ = directory_ / "models.db";
  std::unique_ptr<Store> store_ = OpenSqliteStore(directory_);
};

TEST_F(SqliteStore, LosesNoUpdateWithRollbackJournal) {
  ExecuteSql("PRAGMA journal_mode = DELETE");
  ExpectNoLostUpdate([&] { return OpenSqliteStore(directory_); }, /*use_lock=*/true);
}

TEST_F(SqliteStore, IsPrivateToItsOwner) {
  Overwrite(*store_, "a");
  const fs::perms others = fs::perms::group_all | fs::perms::others_all;
  EXPECT_EQ(fs::status(directory_).permissions() & others, fs::perms::none);
  for (const fs::directory_entry& file : fs::directory_iterator(directory_)) {
    EXPECT_EQ(file.status().permissions() & others, fs::perms::none) << file;
  }
}

TEST_F(SqliteStore, RejectsNewerFormatWithoutModifyingIt) {
  ExecuteSql("PRAGMA user_version = 2");
  const std::string before = ReadFile(database_);
  EXPECT_THAT([&] { OpenSqliteStore(directory_); },
              ThrowsErrorContaining(ErrorCode::kFailedPrecondition, "format 2"));
  EXPECT_EQ(ReadFile(database_), before);
}

TEST_F(SqliteStore, RejectsForeignDatabase) {
  ExecuteSql("PRAGMA application_id = 0");
  EXPECT_THAT([&] { OpenSqliteStore(directory_); },
              ThrowsErrorContaining(ErrorCode::kFailedPrecondition, "not Driftfield's"));
}

}  // namespace
}  // namespace driftfield::server
