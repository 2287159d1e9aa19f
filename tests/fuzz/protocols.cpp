#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/calendar.h"
#include "base/subprocess.h"
#include "cache/ledger.h"
#include "cache/routes.h"
#include "dataset/pattern.h"
#include "dataset/remote_open.h"
#include "jobs/pack/condition.h"
#include "loader/prepared.h"
#include "net/address.h"
#include "plan/order.h"
#include "store/azure/account.h"
#include "store/hr/wire.h"
#include "store/s3/profile.h"
#include "targets.h"

namespace headrace::fuzz {
namespace {

void read_state(std::string_view text, const std::optional<BlockShape>& blocks) {
  const OrderIdentity identity{1, 1000, 0, true, blocks};
  const Position position = load_state(identity, text);
  if (!blocks) Order(identity, position).sample_at(position.draw);
}

void read_aws_profile(std::string_view text) {
  static const File kFile(Descriptor(::memfd_create("profile", 0)), "the profile");
  if (::ftruncate(kFile.descriptor(), 0) != 0) std::abort();
  kFile.write_at(0, text);
  for (const char* name : {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"})
    ::setenv(name, fmt::format("/proc/self/fd/{}", kFile.descriptor()).c_str(), 1);
  AwsProfile::named("a").find("region");
}

// Whatever a frame has made of a ledger, its snapshot must read back and it must empty again.
void read_journal_frame(std::string_view frame) {
  Ledger ledger;
  ledger.apply(frame);
  Ledger copy;
  ledger.write_snapshot([&](std::string_view part) { copy.apply(part); });
  if (copy.objects().size() != ledger.objects().size()) std::abort();
  ledger.begin_frame(2, 1);
  while (!ledger.segments().empty()) ledger.remove_segment(ledger.segments().begin()->first);
  if (!ledger.objects().empty() || ledger.segment_bytes() != 0) std::abort();
}

// Messages, and the short texts that people type. The first letter chooses the parser.
void messages(std::string_view input) {
  if (input.empty()) return;
  const std::string text(input.substr(1));
  const std::map<char, std::function<void()>> parsers = {
      {'r', [&] { wire::decode_ranges(text); }},
      {'v', [&] { ClusterView::decode(text).path_of("/a/b"); }},
      {'f', [&] { routes::Find::decode(text); }},
      {'y', [&] { CacheRules().merge(routes::Status::decode(text).rules); }},
      {'j', [&] { read_journal_frame(text); }},
      {'i', [&] { PreparedSample::read(text, std::array<std::optional<size_t>, 2>{0, 1}); }},
      {'e', [&] { wire::decode_entries(text); }},
      {'o', [&] { OpenRequest::decode(text); }},
      {'s', [&] { read_state(text, std::nullopt); }},
      {'b', [&] { read_state(text, BlockShape{10, 50}); }},
      {'u', [&] { redacted(percent_decode(Url::parse(text).text())); }},
      {'h', [&] { HostPort::parse(text, 1); }},
      {'p',
       [&] {
         expand_braces(text.substr(0, 8) +
                       text.substr(std::min(text.size(), text.find('}') + 1), 4));
       }},
      {'g',
       [&] {
         matches_glob(text.substr(0, 24), "a/b/c.tar"), may_match_below(text.substr(0, 24), "a/b");
       }},
      {'z', [&] { parse_size(text); }},
      {'d', [&] { parse_duration(text); }},
      {'t', [&] { parse_iso_time(text), parse_http_time(text); }},
      {'w', [&] { command_words(text); }},
      {'c', [&] { Condition::parse(text).holds("a/1", {}); }},
      {'a', [&] { read_aws_profile(text); }},
      {'k', [&] { AzureAccount::find(StoreOptions::parse({{"connection_string", text}})); }}};
  if (const auto parser = parsers.find(input[0]); parser != parsers.end()) parser->second();
}

}  // namespace

Targets protocol_targets() { return {{"messages", messages}}; }

}  // namespace headrace::fuzz
