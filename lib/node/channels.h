// What travels with a signal, beside its value. All of this needs the board's lock.
#pragma once

#include "node/port.h"

namespace tilenpu::node {

/// What a notify does to its word, and so what a later wait can conclude from the word's value.
enum class Change {
  Adds,     ///< That it has happened, as well as those before.
  Replaces, ///< That it has happened, and nothing of those before.
  Repeats,  ///< The value was there already, so only what holds whichever of the two was seen.
};

/// That of the word at this address of symmetric memory, or null if nothing has been said there.
Channel* findChannel(const Port& port, int64_t address);
/// Makes one if need be. When there are too many, all are forgotten, and so are the accesses.
Channel& channelOf(const Port& port, int64_t address);
/// That of the barrier with this number. Two take turns, since no rank gets further ahead.
Channel& barrierChannel(const Port& port, int64_t step);

/// Adds a notice whose time is not known yet, and returns its number.
int64_t addNotice(const Port& port, Channel& channel, Change change);
inline Notice& noticeAt(const Port& port, int64_t number) {
  return port.board.notices[number % Board::kNotices];
}

/// The checker starts afresh. That can hide a race, and never makes one up.
inline void forgetAccesses(const Port& port) {
  port.board.shadow.forgotten = port.board.shadow.count;
}

} // namespace tilenpu::node
