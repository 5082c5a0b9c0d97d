// The functions that engine.py calls. The caller keeps every array alive.

#include "Chain.h"

using namespace superopt;

#define EXPORT extern "C" __attribute__((visibility("default")))

/// Shared. What describe() finds out about a program.
struct Description {
  Terms T;
  int64_t Cost, FailedCase, Culprit;
  uint64_t Hash, LiveIn[2], Reads[2], Writes[2];
};

EXPORT const char *operationNames() {
  return
#define OP(Name) #Name " "
#include "Operations.def"
      ;
}

EXPORT Chain *createChain(const Architecture *Arch, const Goal *G) {
  return new Chain(*Arch, *G);
}

EXPORT void destroyChain(Chain *C) { delete C; }

EXPORT void setCases(Chain *C, const Cases *Active, const Cases *Reserve) {
  C->setCases(*Active, *Reserve);
}

EXPORT int64_t restart(Chain *C, const Encoded *Code, int64_t Size,
                       const Settings *With, uint64_t Seed) {
  return C->decode(Code, Size, C->candidate()) && C->restart(*With, Seed);
}

EXPORT int64_t advance(Chain *C, int64_t Set, int64_t Count, Progress *Out) {
  int64_t Failed = C->advance(Set, Count);
  *Out = C->progress();
  return Failed;
}

/// Copies out the current (0), best (1), latest (2) or last described (3)
/// program, and returns its size, or -1 if there is none.
EXPORT int64_t fetch(Chain *C, int64_t Which, int64_t LiveOnly, Encoded *Out) {
  const Program *Kept[] = {&C->current(), &C->Best, &C->Latest,
                           &C->candidate()};
  const Program &P = *Kept[Which];
  if (P.Size < 0)
    return -1;
  C->Judge.analyse(P, C->Scratch);
  int Size = 0;
  for (int N = 0; N < P.Size; ++N)
    if (!LiveOnly || C->Scratch.IsLive[N])
      Out[Size++] = P[N];
  return Size;
}

/// False if the program is not well formed; Out->Culprit then says where.
EXPORT int64_t describe(Chain *C, const Encoded *Code, int64_t Size,
                        Description *Out) {
  Program &P = C->candidate();
  Dataflow &Flow = C->Scratch;
  if (!C->decode(Code, Size, P)) {
    Out->Culprit = P.Size;
    return false;
  }
  bool WellFormed = C->Judge.analyse(P, Flow);
  Out->Culprit = Flow.Culprit;
  if (!WellFormed)
    return false;
  Out->Cost = C->Judge.score(P, Flow, C->Active, 1, __builtin_inf(), Out->T);
  Out->FailedCase = C->Judge.findFailure(P, Flow, C->Reserve);
  Out->Hash = Flow.Hash;
  for (int Half = 0; Half < 2; ++Half) {
    Out->LiveIn[Half] = Flow.LiveIn >> 64 * Half;
    Out->Reads[Half] = Flow.Reads >> 64 * Half;
    Out->Writes[Half] = Flow.Writes >> 64 * Half;
  }
  return true;
}

EXPORT int64_t costOf(Chain *C, const Terms *T) { return evaluate(C->G, *T); }

/// Writes each instruction's bytes, or -1 if it has no encoding, its latency
/// and the flags that it may leave undefined.
EXPORT void inspect(Chain *C, const Encoded *Code, int64_t Size, int64_t *Out) {
  for (int N = 0; N < Size; ++N) {
    Instruction I = {Code[N]};
    *Out++ = C->Arch.complete(I) ? I.Bytes : -1;
    *Out++ = I.Latency;
    *Out++ = I.FlagsUndefined;
  }
}

/// Runs every instruction on States, which is [block][location], in place.
EXPORT int64_t execute(Chain *C, const Encoded *Code, int64_t Size,
                       Lanes *States, Lanes *Faulted, int64_t Blocks) {
  Program &P = C->candidate();
  Dataflow &Flow = C->Scratch;
  if (!C->decode(Code, Size, P))
    return false;
  // With everything live, only an undefined flag can fail the analysis, and
  // the values are computed all the same.
  Flow.analyse(P, ~Locations(0), ~Locations(0));
  if (Flow.Culprit != P.Size)
    return false;
  Machine M(C->Arch);
  size_t Bytes = C->Arch.NumLocations * sizeof(Lanes);
  for (int64_t Block = 0; Block < Blocks; ++Block) {
    Lanes *State = States + Block * C->Arch.NumLocations;
    std::memcpy(M.Words, State, Bytes);
    M.run(P, Flow);
    std::memcpy(State, M.Words, Bytes);
    Faulted[Block] = M.Faulted;
  }
  return true;
}
