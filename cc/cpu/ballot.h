// Counts the votes of any number of taps for any number of labels, in time that grows only with the
// taps.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cc/core/labels.h"

namespace tfr {

class Ballot {
 public:
  TFR_INLINE void add(int64_t key, double weight) {
    // Label maps are mostly made of runs, and few labels meet in one place.
    const size_t count = votes_.size();
    for (size_t back = 1; back <= lesser<size_t>(count, 4); ++back) {
      if (votes_[count - back].first == key) return void(votes_[count - back].second += weight);
    }
    votes_.emplace_back(key, weight);
  }

  // The least of the keys with the most votes. It empties the ballot.
  int64_t take_winner() {
    std::sort(votes_.begin(), votes_.end());
    double most = 0, total = 0;
    for (size_t k = 0; k < votes_.size(); ++k) {
      total += votes_[k].second;
      if (k && votes_[k].first == votes_[k - 1].first) votes_[k].second += votes_[k - 1].second;
      most = greater(most, votes_[k].second);
    }
    const auto ties = [&](const auto& vote) { return vote.second >= most - total * kTiedShare; };
    const int64_t winner = std::find_if(votes_.begin(), votes_.end(), ties)->first;
    votes_.clear();
    return winner;
  }

 private:
  std::vector<std::pair<int64_t, double>> votes_;
};

}  // namespace tfr
