// The cube core's part of Matmul: a product of matrices in GM, through L1, L0A, L0B and L0C.
#pragma once

#include "tilenpu/flags.h"

namespace AscendC::Internal {

/// A row-major matrix in GM.
struct Matrix {
  Pointer start;
  Type type;
  int64_t pitch;
  bool isTransposed; ///< It is stored so.

  Matrix at(int64_t row, int64_t column) const {
    int64_t offset = isTransposed ? column * pitch + row : row * pitch + column;
    return {start + offset * width(type), type, pitch, isTransposed};
  }
};

struct Job {
  Matrix a, b, c, bias;
  bool hasBias;
  int64_t m, n, k, baseM, baseN, baseK;
  uint64_t atomics; ///< Bits of the control register.
};

/// One or two buffers between two pipes, which take turns. It has the event ids from `firstId`.
class Turns {
public:
  Turns(pipe_t producer, pipe_t consumer, int count, int firstId = EVENT_ID4)
      : producer(producer), consumer(consumer), count(count), firstId(firstId) {}
  ~Turns() {
    for (int i = 0; i < count; ++i)
      next();
  }

  /// Makes the producer wait until the other buffer is free, and returns its index.
  int next() {
    index = (index + 1) % count;
    if (isReleased[index])
      wait_flag(consumer, producer, firstId + index);
    isReleased[index] = false;
    return index;
  }
  void handOver() const { order(producer, consumer); }
  void release() { set_flag(consumer, producer, firstId + index), isReleased[index] = true; }

private:
  pipe_t producer, consumer;
  int count, firstId, index = 0;
  bool isReleased[2] = {};
};

/// It takes all of the cube core's buffers.
class Multiplier {
public:
  explicit Multiplier(const Job& job)
      : job(job), type(job.a.type), lanes(kBlock / width(type)), unit(max(lanes, kFractalRows)),
        step(roundUp(job.baseK, unit)),
        widest(roundUp(max(job.baseM, job.baseN), unit) * step * width(type)),
        depth(step * max(min(kL1Part / widest, 4), 1)), l1(PIPE_MTE2, PIPE_MTE1, 2),
        l0(PIPE_MTE1, PIPE_M, widest <= kHalfL0 ? 2 : 1), table(PIPE_MTE1, PIPE_M, 1, EVENT_ID3),
        l0c(PIPE_M, PIPE_FIX, job.baseM * roundUp(job.baseN, unit) * 4 <= kHalfL0C ? 2 : 1) {}

  void run() {
    constexpr uint64_t kAtomicBits = 0x1f << State::kAtomicTypeShift;
    uint64_t control = chip->setControl(0, 0);
    chip->setControl(kAtomicBits, job.atomics);
    // What an earlier job wrote may be added to, or read.
    pipe_barrier(PIPE_FIX), order(PIPE_FIX, PIPE_MTE2);
    for (int64_t row = 0; row < job.m; row += job.baseM) {
      for (int64_t column = 0; column < job.n; column += job.baseN)
        tile(row, column, min(job.m - row, job.baseM), min(job.n - column, job.baseN));
    }
    chip->setControl(kAtomicBits, control);
  }

private:
  static constexpr int64_t kL1Part = 124 << 10, kHalfL0 = 32 << 10, kHalfL0C = 64 << 10;

  /// Its rows, as it is stored, are padded to whole squares.
  struct InL1 {
    int64_t address, rows, columns;
  };

  InL1 load(int64_t address, const Matrix& matrix, int64_t rows, int64_t columns) const {
    if (matrix.isTransposed)
      std::swap(rows, columns);
    int64_t padded = roundUp(rows, unit);
    chip->loadNd2Nz(type, address, matrix.start, {1, rows, columns, 0, matrix.pitch, padded, 1, 0});
    return {address, padded, roundUp(columns, lanes)};
  }

  /// Of a matrix whose rows run along k.
  void stageTransposed(Pointer to, InL1 from, int64_t first, int64_t k) const {
    if (width(type) > 1)
      return chip->loadWindow(type, to, from.address,
                              {first, k, 0, from.columns, from.rows, from.columns, true});
    int64_t down = from.rows / unit, along = ceilDiv(k, unit), across = from.columns / unit;
    bool isLeft = to.space == Space::L0A;
    for (int64_t i = 0; i < across; ++i)
      chip->loadSquares(type, to + 2 * i * (isLeft ? along : 1) * kFractal, from.address,
                        {i * down + first / unit, along, 1, isLeft ? 0 : 2 * across - 1},
                        isLeft ? along - 1 : 0);
  }

  void stage(int64_t half, InL1 a, InL1 b, int64_t first, int64_t k) const {
    Pointer left{Space::L0A, half}, right{Space::L0B, half};
    if (job.a.isTransposed)
      stageTransposed(left, a, first, k);
    else
      chip->loadWindow(type, left, a.address, {0, a.rows, first, k, a.rows, a.columns, false});
    int64_t strip = b.rows / kFractalRows;
    if (job.b.isTransposed)
      chip->loadFractals(type, right, {Space::L1, b.address},
                         {first / lanes * strip, ceilDiv(k, lanes) * strip, 1, 0}, false);
    else
      stageTransposed(right, b, first, k);
  }

  void tile(int64_t row, int64_t column, int64_t m, int64_t n) {
    using Start = Product::Start;
    int64_t sums = l0c.next() * kHalfL0C, rows = roundUp(m, kFractalRows);
    for (int64_t loaded = 0; loaded < job.k; loaded += depth) {
      int64_t k = min(job.k - loaded, depth), address = l1.next() * (2 * kL1Part + 2048);
      InL1 a = load(address, job.a.at(row, loaded), m, k);
      InL1 b = load(address + kL1Part, job.b.at(loaded, column), k, n);
      bool addsBias = job.hasBias && loaded == 0;
      int64_t bias = address + 2 * kL1Part;
      if (addsBias)
        chip->loadNd2Nz(job.bias.type, bias, job.bias.at(0, column).start,
                        {1, 1, n, 0, n, 1, 1, 0});
      l1.handOver();
      if (addsBias) {
        table.next();
        chip->loadBias(0, bias, {1, ceilDiv(n * width(job.bias.type), 64)},
                       job.bias.type == Type::F16);
      }
      for (int64_t first = 0; first < k; first += step) {
        int64_t half = l0.next() * kHalfL0, part = min(k - first, step);
        stage(half, a, b, first, part);
        l0.handOver();
        Start start = loaded + first > 0 ? Start::Accumulator
                      : addsBias         ? Start::Bias
                                         : Start::Zero;
        chip->multiply(type, sums, half, half,
                       {rows, part, roundUp(n, unit), start, job.a.isTransposed, 0});
        l0.release();
        if (start == Start::Bias)
          table.release();
      }
      l1.release();
    }
    l0c.handOver();
    chip->fixpipe(job.c.type, isFloat(type) ? Type::F32 : Type::I32, job.c.at(row, column).start,
                  sums, {m, n, rows, job.c.pitch, true, false});
    l0c.release();
  }

  const Job& job;
  Type type;
  int64_t lanes, unit; ///< The elements of a block, and the side of a square that transposes.
  int64_t step, widest,
      depth; ///< k of a multiplication, the bytes of its larger factor, k of a load.
  Turns l1, l0, table, l0c;
};

// In a mixed kernel the cube core only serves its vector cores. Each has a flag for that.
constexpr int64_t kJobFlag = 15, kFlagsOfEach = 16;

inline void serveJobs() {
  Job job;
  for (int client; (client = chip->receive(&job, sizeof job)) >= 0;) {
    chip->waitCrossCoreFlag(SyncMode::CubeAndOneVector, kJobFlag + client * kFlagsOfEach);
    Multiplier(job).run();
    chip->setCrossCoreFlag(SyncMode::CubeAndOneVector, Pipe::FIX, kJobFlag + client * kFlagsOfEach);
  }
}

/// Returns when its results are in GM.
inline void askCube(const Job& job) {
  pipe_barrier(PIPE_ALL);
  chip->post(&job);
  chip->setCrossCoreFlag(SyncMode::CubeAndOneVector, Pipe::MTE3, kJobFlag);
  chip->waitCrossCoreFlag(SyncMode::CubeAndOneVector, kJobFlag);
}

} // namespace AscendC::Internal
