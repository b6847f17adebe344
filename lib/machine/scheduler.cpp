#include "machine/scheduler.h"

#include "machine/core.h"
#include "machine/deadlock.h"
#include "machine/headroom.h"
#include "machine/observer.h"
#include "timing/recording.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <thread>

namespace tilenpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A core's turn, in loop iterations: about a millisecond. More host threads start only between
// turns, so until then they are short.
constexpr int64_t kTurn = 1 << 16;
constexpr int64_t kShortTurn = 1 << 9;

/// Its stack, its arena of malloc and its buffer of BLAS.
constexpr int64_t kRoomForHelper = 256 << 20;

constexpr auto kWorthThreads = 200us;
constexpr auto kPollInterval = 20ms;
constexpr auto kIdleNap = 50us;
/// After a failure, lower blocks get this many turns to fail too, so that the report is the same
/// however the threads were timed.
constexpr int kTurnsAfterFailure = 64;

/// Cores keep their stacks and buffers from one launch to the next.
thread_local std::vector<std::unique_ptr<Core>> spareCores;

/// One host thread, with the blocks that it has started. They never move to another.
struct Worker {
  std::list<Block> blocks;
  std::list<Block> finished; ///< Kept for their cores, whose buffers are in this thread's cache.
  std::vector<std::unique_ptr<Core>> cores;
  int64_t idleAt = -1; ///< The value of `progress` at which none of its blocks could move.
  bool exited = false;
  std::thread thread;
};

/// What a turn achieved, from least to most.
enum class Turn { Nothing, Moved, WantsMore };

class Scheduler {
public:
  Scheduler(Launch& launch, Recording* recording, int threads, const std::function<void()>& poll)
      : launch(launch), recording(recording), threads(threads), poll(poll), spare(spareCores) {}

  void run() {
    Worker& own = workers.emplace_back();
    work(own, true);
    waitForHelpers();
    if (deadlocked && !failure)
      failure = std::make_exception_ptr(describeDeadlock(launch, liveBlocks(), nextBlock));
    for (Worker& worker : workers)
      std::ranges::move(worker.cores, std::back_inserter(spare));
    if (failure)
      std::rethrow_exception(failure);
  }

private:
  void work(Worker& worker, bool isCaller) {
    prepareToThrow();
    try {
      for (int turnsLeft = kTurnsAfterFailure; !stopped && turnsLeft > 0 && step(worker);) {
        turnsLeft -= failedBlock != kNone;
        if (isCaller)
          attend();
      }
    } catch (...) {
      abort();
    }
    std::lock_guard lock(mutex);
    worker.exited = true;
    exits.notify_all();
  }

  /// Gives each of the worker's blocks a turn. Returns false when it has nothing left to do.
  bool step(Worker& worker) {
    int64_t seen = progress;
    if (launch.port)
      nodeVersion = launch.port->version();
    Turn best = Turn::Nothing;
    for (auto block = worker.blocks.begin(); block != worker.blocks.end();) {
      auto current = block++;
      if (current->index >= failedBlock) {
        worker.blocks.erase(current);
        continue;
      }
      best = std::max(best, giveTurn(*current));
      if (std::ranges::all_of(current->cores, isDone))
        retire(worker, current);
    }
    if (best != Turn::Nothing)
      ++progress;
    if (best == Turn::WantsMore || startBlock(worker))
      return true;
    if (worker.blocks.empty() && (nextBlock == launch.blocks || failedBlock != kNone))
      return false;
    if (best == Turn::Nothing)
      idle(worker, seen);
    return true;
  }

  static bool isDone(const Core* core) { return core->state == Core::State::Done; }

  Turn giveTurn(Block& block) {
    Turn turn = Turn::Nothing;
    for (Core* core : block.cores) {
      if (!core->canResume())
        continue;
      core->resume(threads > 1 ? kShortTurn : kTurn);
      if (core->state == Core::State::Failed) {
        fail(block.index, core->failure);
        return Turn::Moved;
      }
      // It goes on before its partners do, so that where turns end changes nothing.
      if (core->state == Core::State::Ready)
        return Turn::WantsMore;
      if (core->state != Core::State::Stuck)
        turn = Turn::Moved;
    }
    bool released = std::ranges::any_of(block.cores, [](const Core* core) {
      return core->state == Core::State::Waiting && core->canResume();
    });
    return released ? Turn::WantsMore : turn;
  }

  bool startBlock(Worker& worker) {
    std::unique_lock lock(mutex);
    if (nextBlock == launch.blocks || alive == launch.residentBlocks() || failedBlock != kNone)
      return false;
    ++alive;
    ++progress;
    if (worker.finished.empty())
      worker.finished.push_back(equipBlock(worker));
    worker.blocks.splice(worker.blocks.end(), worker.finished, worker.finished.begin());
    Block& block = worker.blocks.back();
    block.index = nextBlock++;
    lock.unlock();
    for (size_t position = 0; position < block.cores.size(); ++position) {
      block.cores[position]->start(launch, block, position);
      block.cores[position]->timing = nullptr;
    }
    if (recording)
      recording->blockStarted(block);
    if (launch.observer)
      launch.observer->blockStarted(block);
    return true;
  }

  Block equipBlock(Worker& worker) {
    const Kernel& kernel = launch.kernel;
    Block block;
    for (int left = (kernel.cube ? 1 : 0) + (kernel.vector ? kernel.subBlocks : 0); left--;) {
      if (spare.empty())
        spare.push_back(std::make_unique<Core>());
      block.cores.push_back(worker.cores.emplace_back(std::move(spare.back())).get());
      spare.pop_back();
    }
    return block;
  }

  void retire(Worker& worker, std::list<Block>::iterator block) {
    if (launch.observer)
      launch.observer->blockFinished(*block);
    if (recording)
      recording->blockFinished(*block);
    worker.finished.splice(worker.finished.begin(), worker.blocks, block);
    --alive;
  }

  /// None of the worker's blocks has moved since `progress` was `seen`.
  void idle(Worker& worker, int64_t seen) {
    if (launch.port && failedBlock == kNone && isAnyStuck())
      return waitForNode(seen);
    {
      std::lock_guard lock(mutex);
      worker.idleAt = seen;
      bool allIdle = std::ranges::all_of(
          workers, [&](const Worker& other) { return other.exited || other.idleAt == progress; });
      if (allIdle && !waitsForHost(launch, liveBlocksOf(worker)))
        stopped = deadlocked = true;
    }
    std::this_thread::sleep_for(kIdleNap);
  }

  bool isAnyStuck() const {
    return std::ranges::any_of(liveBlocks(), [](const Block* block) {
      return std::ranges::find(block->cores, Core::State::Stuck, &Core::state) !=
             block->cores.end();
    });
  }

  /// Another rank may yet change what its cores look at.
  void waitForNode(int64_t seen) {
    node::Port& port = *launch.port;
    if (std::exchange(announced, seen) != seen)
      return port.advance();
    if (!port.nap(nodeVersion))
      return;
    Fault waits = describeDeadlock(launch, liveBlocks(), nextBlock);
    for (const Note& note : waits.notes)
      waits.message += note.site ? "" : "; " + note.message;
    port.stall(nodeVersion, {port.source, waits.site->index}, waits.message);
  }

  /// The calling thread's other duties.
  void attend() {
    auto now = Clock::now();
    if (threads > 1 && now - began > kWorthThreads)
      startHelpers(std::min<int64_t>(std::exchange(threads, 1) - 1, launch.blocks - nextBlock));
    if (now - polled > kPollInterval) {
      polled = now;
      if (launch.port)
        launch.port->throwIfFailed();
      poll();
    }
  }

  void startHelpers(int64_t count) {
    std::lock_guard lock(mutex);
    count = std::min(count, launch.residentBlocks() - 1);
    while (count > 0 && !hasHeadroom(count * kRoomForHelper))
      count /= 2;
    for (; count > 0; --count) {
      Worker& helper = workers.emplace_back();
      try {
        helper.thread = std::thread([this, &helper] { work(helper, false); });
      } catch (const std::system_error&) {
        helper.exited = true; // The host has no more threads to give; the others do its share.
      }
    }
  }

  void waitForHelpers() {
    for (Worker& worker : workers) {
      std::unique_lock lock(mutex);
      while (!exits.wait_for(lock, kPollInterval, [&] { return worker.exited; })) {
        lock.unlock();
        try {
          poll();
        } catch (...) {
          abort();
        }
        lock.lock();
      }
      if (worker.thread.joinable())
        worker.thread.join();
    }
  }

  void fail(int64_t block, std::exception_ptr error) {
    std::lock_guard lock(mutex);
    if (block < failedBlock) {
      failedBlock = block;
      failure = error;
    }
  }

  /// Stops every block with the exception that is being handled.
  void abort() {
    fail(-1, std::current_exception());
    stopped = true;
  }

  static std::vector<const Block*> liveBlocksOf(const Worker& worker) {
    std::vector<const Block*> live;
    for (const Block& block : worker.blocks)
      live.push_back(&block);
    return live;
  }

  std::vector<const Block*> liveBlocks() const {
    std::vector<const Block*> live;
    for (const Worker& worker : workers)
      std::ranges::copy(liveBlocksOf(worker), std::back_inserter(live));
    std::ranges::sort(live, {}, &Block::index);
    return live;
  }

  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

  Launch& launch;
  Recording* recording;
  int threads; ///< One, once the helpers have been started.
  const std::function<void()>& poll;
  const Clock::time_point began = Clock::now();
  Clock::time_point polled = began;

  std::mutex mutex;
  std::condition_variable exits;
  std::vector<std::unique_ptr<Core>>& spare;
  std::list<Worker> workers;
  std::exception_ptr failure;
  bool deadlocked = false;
  uint64_t nodeVersion = 0; ///< Before the latest turns.
  int64_t announced = -1;   ///< The progress that the node knows of.
  std::atomic<bool> stopped = false;
  std::atomic<int64_t> nextBlock = 0;
  std::atomic<int64_t> alive = 0;
  std::atomic<int64_t> failedBlock = kNone;
  std::atomic<int64_t> progress = 0; ///< Grows whenever any block moves.
};

} // namespace

void run(Launch& launch, Recording* recording, int threads, const std::function<void()>& poll) {
  bool isRepeatable = recording && recording->needsOneThread();
  // A ticket lock needs stores and loads in order, which the host's plain copies are not.
  bool isSerial = isRepeatable || launch.kernel.drawsTickets() || launch.port;
  Scheduler(launch, recording, isSerial ? 1 : threads, poll).run();
}

} // namespace tilenpu
