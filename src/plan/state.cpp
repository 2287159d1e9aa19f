#include "plan/state.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "plan/order.h"

namespace headrace {
namespace {

using Json = nlohmann::json;

constexpr int kStateVersion = 1;

const Json& entry(const Json& state, const char* name) {
  if (!state.is_object() || !state.contains(name)) {
    fail(ErrorKind::kUsage, "this is not a loader's state: it has no \"{}\"", name);
  }
  return state[name];
}

uint64_t whole_number(const Json& state, const char* name) {
  const Json& value = entry(state, name);
  if (!value.is_number_unsigned()) {
    fail(ErrorKind::kUsage, "the state's \"{}\" must be a whole number, not {}", name,
         value.dump());
  }
  return value.get<uint64_t>();
}

void require_same(const Json& state, const char* name, const Json& ours) {
  if (entry(state, name) != ours) {
    fail(ErrorKind::kUsage, "the state was saved with {0}={1}, but this loader has {0}={2}", name,
         entry(state, name).dump(), ours.dump());
  }
}

Json shuffle_of(const OrderIdentity& identity) {
  return identity.blocks
             ? Json{{"block", identity.blocks->block}, {"window", identity.blocks->window}}
             : Json(identity.shuffle);
}

std::vector<Dealing> dealings_in(const Json& state, uint64_t samples, uint64_t draw) {
  constexpr uint64_t kLargest = uint64_t{1} << 24;
  const auto require = [](bool holds) {
    if (!holds) fail(ErrorKind::kUsage, "the state's \"deals\" do not lead to its position");
  };
  std::vector<Dealing> dealings;
  const auto require_step_begins_at = [&](uint64_t start) {
    require(dealings.empty() ? start == 0 : start > dealings.back().start && start < samples);
    if (dealings.empty()) return;
    const Steps steps(dealings.back().deal, dealings.back().start);
    require(steps.step(steps.locate(start).step).begin == start);
  };
  for (const Json& item : entry(state, "deals")) {
    require(item.is_array() && item.size() == 4 && item[3].is_string());
    for (size_t i = 0; i < 3; ++i)
      require(item[i].is_number_unsigned() && (i == 0 || (item[i] >= 1 && item[i] <= kLargest)));
    require_step_begins_at(item[0].get<uint64_t>());
    dealings.push_back({item[0].get<uint64_t>(),
                        {samples, item[2].get<uint64_t>(), item[1].get<uint64_t>(),
                         parse_last_batch(item[3].get<std::string>())}});
  }
  require_step_begins_at(draw);
  return dealings;
}

}  // namespace

std::string save_state(const OrderIdentity& identity, const Position& position) {
  Json state{{"version", kStateVersion},
             {"order", kOrderVersion},
             {"dataset", hex(identity.fingerprint)},
             {"samples", identity.samples},
             {"seed", identity.seed},
             {"shuffle", shuffle_of(identity)},
             {"epoch", position.epoch},
             {"position", position.draw}};
  if (identity.repeats > 1) state["repeats"] = identity.repeats;
  if (identity.blocks) {
    Json& deals = state["deals"] = Json::array();
    for (const auto& [start, deal] : position.dealings) {
      if (start < position.draw)
        deals.push_back({start, deal.world_size, deal.batch_size, name_of(deal.last_batch)});
    }
  }
  return state.dump();
}

Position load_state(const OrderIdentity& identity, std::string_view json) {
  const Json state = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  for (const auto& [name, known] :
       {std::pair{"version", kStateVersion}, {"order", kOrderVersion}}) {
    if (whole_number(state, name) != static_cast<uint64_t>(known)) {
      fail(ErrorKind::kUsage, "the state has {} {}, and this Headrace knows {}; upgrade Headrace",
           name, whole_number(state, name), known);
    }
  }
  if (entry(state, "dataset") != hex(identity.fingerprint)) {
    fail(ErrorKind::kUsage,
         "the state belongs to another dataset ({} samples, fingerprint {}); this one has {} "
         "samples and fingerprint \"{}\"",
         whole_number(state, "samples"), entry(state, "dataset").dump(), identity.samples,
         hex(identity.fingerprint));
  }
  require_same(state.contains("repeats") ? state : Json{{"repeats", 1}}, "repeats",
               identity.repeats);
  require_same(state, "shuffle", shuffle_of(identity));
  require_same(state, "seed", identity.seed);

  Position position{whole_number(state, "epoch"), whole_number(state, "position")};
  if (position.draw >= identity.samples) {
    fail(ErrorKind::kUsage, "the state's position {} lies outside an epoch of {} samples",
         position.draw, identity.samples);
  }
  if (identity.blocks) position.dealings = dealings_in(state, identity.samples, position.draw);
  return position;
}

}  // namespace headrace
