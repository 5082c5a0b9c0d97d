// A Metropolis chain over programs.

#ifndef SUPEROPT_CHAIN_H
#define SUPEROPT_CHAIN_H

#include "Cost.h"
#include "Transforms.h"

namespace superopt {

/// Shared.
struct Settings {
  Pools From;
  /// A proposal that costs D more is accepted with probability exp(-Beta * D).
  double Beta;
  /// Multiplies the correctness term.
  int64_t Strictness;
  /// Whether to stop scoring a proposal once its fate is known.
  int64_t Shortcuts;
  /// What a program must beat to be recorded, when a chain is being resumed.
  int64_t BestCost, BestTieBreak;
};

/// Shared.
struct Progress {
  uint64_t RandomState;
  int64_t Cost, Correctness, BestCost, BestTieBreak, Possible, Length;
  /// Totals. A proposal is valid if it makes a well-formed program.
  int64_t Proposals, Valid, Accepted, BlocksRun;
};

class Chain {
public:
  Chain(const Architecture &Arch, const Goal &G)
      : Arch(Arch), G(G), Judge(this->Arch, this->G) {}

  bool decode(const Encoded *Code, int Size, Program &P) const;
  /// Starts from the program in candidate(). False if that is not well formed.
  bool restart(const Settings &With, uint64_t Seed);
  void setCases(const Cases &Scored, const Cases &HeldBack);
  /// Makes Count proposals, each by one of the transforms in Set. Stops early
  /// and returns a reserve case if a would-be best fails it; otherwise -1.
  int64_t advance(unsigned Set, int64_t Count);
  Progress progress();

  Program &current() { return Programs[Now]; }
  Program &candidate() { return Programs[!Now]; }

  const Architecture Arch;
  const Goal G;
  Scorer Judge;
  Cases Active = {}, Reserve = {};
  /// Best has passed every case. Latest costs the same, passed the active
  /// cases, and is the last such program that the chain visited.
  Program Best, Latest;
  Dataflow Scratch;

private:
  int64_t record();

  /// A program that was scored lately costs at least this. A chain spends most
  /// of its time in one place, and proposes the same few changes over and over.
  /// A Hash of zero marks an empty entry.
  struct Floor {
    uint64_t Hash;
    int64_t Cost;
  };
  static constexpr int NumFloors = 2048;
  Floor Floors[NumFloors] = {};

  Settings S = {};
  Random Rng;
  Program Programs[2];
  Dataflow Flows[2];
  int Now = 0;
  Terms CurrentTerms = {};
  int64_t Cost = 0, BestCost = 0, BestTieBreak = 0;
  int64_t Proposals = 0, Valid = 0, Accepted = 0;
};

} // namespace superopt

#endif
