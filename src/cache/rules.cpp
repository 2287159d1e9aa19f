#include "cache/rules.h"

#include <algorithm>

namespace headrace {
namespace {

using Rule = CacheRules::Rule;
using Table = CacheRules::Table;

bool is_newer(const Rule& rule, const Rule& other) {
  return std::tie(rule.made, rule.value) > std::tie(other.made, other.value);
}

std::string_view without_last_slash(std::string_view url) {
  return url.substr(0, url.find_last_not_of('/') + 1);
}

Rule newest_over(const Table& table, std::string_view url) {
  Rule newest;
  for (size_t end = url.size(); !table.empty(); end = url.rfind('/', end - 1)) {
    if (end == std::string_view::npos) end = 0;
    if (const auto found = table.find(url.substr(0, end));
        found != table.end() && is_newer(found->second, newest))
      newest = found->second;
    if (end == 0) break;
  }
  return newest;
}

void merge_table(Table& table, const Table& other) {
  for (const auto& [url, rule] : other) {
    if (Rule& own = table[url]; is_newer(rule, own)) own = rule;
  }
  const Table all = table;
  std::erase_if(table, [&](const auto& one) { return newest_over(all, one.first) != one.second; });
}

}  // namespace

CacheRules::Treatment CacheRules::treatment_of(std::string_view url) const {
  if (url == kOwnRecords) return {};
  const bool is_pinned = newest_over(pins_, url).value != 0;
  return {is_pinned, is_pinned ? 0 : newest_over(lifetimes_, url).value};
}

// Later than every rule there is, whatever the clocks of their makers said.
WallTime CacheRules::next_time() const {
  WallTime latest = refreshed_;
  for (const Table* table : {&pins_, &lifetimes_}) {
    for (const auto& [url, rule] : *table) latest = std::max(latest, rule.made);
  }
  return std::max(wall_time(), latest + 1);
}

void CacheRules::set_pin(const std::string& url, bool is_pinned) {
  merge_table(pins_, {{std::string(without_last_slash(url)), {is_pinned ? 1U : 0U, next_time()}}});
}

void CacheRules::set_lifetime(const std::string& url, Duration lifetime) {
  const uint64_t milliseconds = std::chrono::ceil<std::chrono::milliseconds>(lifetime).count();
  merge_table(lifetimes_, {{std::string(without_last_slash(url)), {milliseconds, next_time()}}});
}

void CacheRules::merge(const CacheRules& other) {
  merge_table(pins_, other.pins_);
  merge_table(lifetimes_, other.lifetimes_);
  refreshed_ = std::max(refreshed_, other.refreshed_);
}

std::string CacheRules::encode() const {
  ByteWriter out;
  out.number(refreshed_);
  for (const Table* table : {&pins_, &lifetimes_}) {
    out.number(table->size());
    for (const auto& [url, rule] : *table) {
      out.text(url);
      out.number(rule.value);
      out.number(rule.made);
    }
  }
  return out.take();
}

CacheRules CacheRules::decode(std::string_view bytes) {
  ByteReader in(bytes);
  CacheRules rules;
  rules.refreshed_ = in.number();
  for (Table* table : {&rules.pins_, &rules.lifetimes_}) {
    for (size_t left = in.count(); left > 0; --left) {
      const std::string url(in.text());
      (*table)[url] = {in.number(), in.number()};
    }
  }
  return rules;
}

}  // namespace headrace
