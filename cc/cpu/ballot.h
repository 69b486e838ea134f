// Counts the votes of `majority` in a hash table with linear probing, in time linear in the taps.
#pragma once

#include <utility>
#include <vector>

#include "cc/core/labels.h"

namespace tfr {

class Ballot {
 public:
  TFR_INLINE void add(int64_t key, double weight) {
    if (weight == 0) return;
    if (labels_ == used_.size()) grow();
    size_t place = uint64_t(key) * 0x9e3779b97f4a7c15 >> shift_;
    while ((slots_[place].votes != 0) & (slots_[place].key != key))
      place = (place + 1) & ~uint64_t{0} >> shift_;
    Slot& slot = slots_[place];
    // Records a first vote without a branch, which random labels would make hard to predict.
    used_[labels_] = place, labels_ += slot.votes == 0;
    slot.key = key, slot.votes += weight;
  }

  // Returns the key with the most votes, or the least of those that tie, and empties the ballot.
  int64_t take_winner() {
    double most = 0, total = 0;
    for (size_t k = 0; k < labels_; ++k)
      total += slots_[used_[k]].votes, most = greater(most, slots_[used_[k]].votes);
    int64_t winner = INT64_MAX;
    for (; labels_; slots_[used_[--labels_]].votes = 0) {
      const Slot& slot = slots_[used_[labels_ - 1]];
      if (slot.votes >= most - total * kTiedShare) winner = lesser(winner, slot.key);
    }
    return winner;
  }

 private:
  struct Slot {
    int64_t key;
    double votes;  // zero if the slot is free
  };
  static constexpr size_t kSparseness = 4;  // slots per label, at least

  __attribute__((noinline)) void grow() {
    Ballot larger;
    larger.shift_ = shift_ - 1;
    larger.slots_.resize((~uint64_t{0} >> larger.shift_) + 1);
    larger.used_.resize(larger.slots_.size() / kSparseness);
    for (size_t k = 0; k < labels_; ++k) larger.add(slots_[used_[k]].key, slots_[used_[k]].votes);
    *this = std::move(larger);
  }

  std::vector<Slot> slots_;
  std::vector<size_t> used_;
  size_t labels_ = 0;
  int shift_ = 56;  // turns a 64-bit hash into a slot's index
};

}  // namespace tfr
