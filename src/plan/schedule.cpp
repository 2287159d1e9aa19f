#include "plan/schedule.h"

namespace headrace {

Schedule::Schedule(const Deal& deal, uint64_t rank, bool is_ordered, Position start)
    : deal_(deal),
      rank_(rank),
      group_size_(is_ordered ? 1 : kUnorderedGroup),
      start_(std::move(start)),
      steps_(deal, start_.draw) {
  std::vector<Dealing>& dealings = start_.dealings;
  if (!dealings.empty() && dealings.back().start == start_.draw) dealings.pop_back();
  if (dealings.empty() || dealings.back().deal != deal) dealings.push_back({start_.draw, deal});
}

Position Schedule::position() const {
  return {start_.epoch, steps_.step(group_begin_).begin, start_.dealings};
}

Turn Schedule::next() const {
  uint64_t step = group_begin_;
  while (done_in_group_[step - group_begin_]) ++step;
  return {start_.epoch, step, step / group_size_, steps_.batch(step, rank_)};
}

bool Schedule::finish(const Turn& turn) {
  done_in_group_.set(turn.step - group_begin_);
  if (done() == steps_.count()) {
    start_next_epoch();
    return true;
  }
  if (done_in_group_.count() == group_size_) {
    group_begin_ += group_size_;
    done_in_group_.reset();
  }
  return false;
}

void Schedule::start_next_epoch() {
  *this = Schedule(deal_, rank_, group_size_ == 1, {start_.epoch + 1, 0});
}

}  // namespace headrace
