#include "Patterns.h"
#include "llvm/ADT/BitVector.h"
#include <queue>

using namespace llvm;

namespace compiler_opt {
namespace {

/// How many atoms that stay behind may lie among a sequence's.
constexpr unsigned MaxSkipped = 8;
/// An entry of .eh_frame, and one of its index.
constexpr int UnwindEntryBytes = 28;
/// In the mean, before a routine that has literals and before those.
constexpr int LiteralPadding = 2;

/// One place where a sequence stands.
struct Site {
  /// Its first and last atoms, and the site of all but the first.
  unsigned Front, End, Rest;
  /// What a call may overwrite, and is live into it.
  uint8_t Live;
  /// The bit N is set if the Nth atom before `End` is part of it.
  uint64_t Taken;

  unsigned start() const { return End - Log2_64(Taken); }
};

struct SiteGroup {
  /// Its sites, which are in the order of the code.
  unsigned Begin, End;
  int Bytes, Literals;
  RoutineTree::Node Known;
};

class PatternFinder {
public:
  PatternFinder(ArrayRef<Atom> Atoms, RoutineCosts Costs,
                const RoutineTree &Known)
      : Atoms(Atoms), Costs(Costs), Known(Known), Claimed(Atoms.size()) {}

  std::vector<Pattern> run() {
    std::vector<Site> Ends;
    for (auto [Index, A] : enumerate(Atoms)) {
      // A jump leaves the link register alone, and a call overwrote it anyway.
      uint8_t Live = (A.LiveAfter & ~A.Kills) | A.Reads;
      if (A.Is == Atom::Exit)
        Live &= ~LinkBit;
      // A routine's last call becomes a jump, which needs the scratch ones.
      if (A.Is == Atom::Plain ? A.HowBusy == Heat::Cold && !(Live & LinkBit)
                              : A.Is >= Atom::Call && !Live)
        Ends.push_back({unsigned(Index), unsigned(Index), 0, Live, 1});
    }
    grow(Ends, /*Shorter=*/{0, 0, 0, 0, RoutineTree::Root},
         /*AreRivals=*/false);

    // A gain only falls as others are taken, so it is enough to check the best.
    std::vector<Pattern> Chosen;
    while (!Queue.empty()) {
      auto [Expected, Index] = Queue.top();
      Queue.pop();
      auto [Gain, Free] = weigh(Candidates[Index]);
      if (Gain == Expected)
        Chosen.push_back(claim(Free));
      else if (Gain > 0 && Gain < Expected)
        Queue.push({Gain, Index});
    }
    return Chosen;
  }

private:
  /// Returns what its routine would add.
  int bodyOf(const SiteGroup &C) const {
    if (Known.hasRoutine(C.Known))
      return 0;
    const Atom &End = Atoms[Sites[C.Begin].End];
    bool Returns = End.Is == Atom::Plain;
    int Bytes = C.Bytes + (Returns ? Costs.Return : -Costs.ShorterJump);
    if (C.Literals)
      Bytes += C.Literals * LiteralBytes + LiteralPadding;
    if (unwindsAnywhere(End.Last->getMF()->getFunction()))
      Bytes += UnwindEntryBytes;
    return Bytes;
  }

  /// Appends each site that is one atom longer than `Sites[Index]`.
  void extend(unsigned Index, std::vector<Site> &Longer) const {
    const Site &S = Sites[Index];
    const Atom &End = Atoms[S.End];
    size_t Own = Longer.size();
    unsigned Skipped = 0;
    for (unsigned Back = 1; Back <= End.Reach && Skipped <= MaxSkipped;
         ++Back) {
      if (S.Taken >> Back & 1)
        continue;
      ++Skipped;
      const Atom &A = Atoms[S.End - Back];
      bool Fits = A.Is == Atom::Plain ||
                  (A.Is == Atom::Epilogue && End.Is == Atom::Exit);
      if (Fits && !(A.Precedes >> (MaxSpan - 1 - Back) & ~S.Taken) &&
          none_of(drop_begin(Longer, Own), [&](const Site &Other) {
            return Atoms[Other.Front].Token == A.Token;
          }))
        Longer.push_back({S.End - Back, S.End, Index,
                          uint8_t((S.Live & ~A.Kills) | A.Reads),
                          S.Taken | 1ull << Back});
    }
  }

  /// Groups the sites by their first atom. Of those that extend the same site,
  /// only the one in the best group goes on, which keeps the search linear.
  void grow(MutableArrayRef<Site> Longer, SiteGroup Shorter, bool AreRivals) {
    auto TokenOf = [&](const Site &S) { return Atoms[S.Front].Token; };
    sort(Longer, [&](const Site &Left, const Site &Right) {
      return std::pair(TokenOf(Left), Left.End) <
             std::pair(TokenOf(Right), Right.End);
    });
    std::vector<ArrayRef<Site>> Groups;
    for (ArrayRef<Site> Left = Longer; !Left.empty();) {
      ArrayRef<Site> Group = Left.take_while(
          [&](const Site &S) { return TokenOf(S) == TokenOf(Left[0]); });
      Left = Left.drop_front(Group.size());
      if (Group.size() > 1 || Known.child(Shorter.Known, TokenOf(Group[0])))
        Groups.push_back(Group);
    }
    auto Worth = [&](ArrayRef<Site> Group) {
      bool IsKnown = Known.child(Shorter.Known, TokenOf(Group[0]));
      return (Group.size() - !IsKnown) * Atoms[Group[0].Front].Bytes;
    };
    sort(Groups, [&](ArrayRef<Site> Left, ArrayRef<Site> Right) {
      return std::pair(Worth(Left), Right.data()) >
             std::pair(Worth(Right), Left.data());
    });
    DenseSet<unsigned> Extended;
    for (ArrayRef<Site> Group : Groups) {
      const Atom &Front = Atoms[Group[0].Front];
      SiteGroup New{unsigned(Sites.size()), 0, Shorter.Bytes + Front.Bytes,
                    Shorter.Literals + bool(Front.LiteralShare),
                    Known.child(Shorter.Known, Front.Token)};
      for (const Site &S : Group)
        if (!AreRivals || !Extended.contains(S.Rest))
          Sites.push_back(S);
      New.End = Sites.size();
      if (New.End - New.Begin < (New.Known ? 1 : 2)) {
        Sites.resize(New.Begin);
        continue;
      }
      if (int Gain = weigh(New).first; Gain > 0) {
        Queue.push({Gain, Candidates.size()});
        Candidates.push_back(New);
      }
      std::vector<Site> Next;
      for (unsigned Index : seq(New.Begin, New.End)) {
        Extended.insert(Sites[Index].Rest);
        extend(Index, Next);
      }
      grow(Next, New, /*AreRivals=*/true);
    }
  }

  /// Returns the bytes that sharing would save now, and the sites to use.
  std::pair<int, std::vector<const Site *>> weigh(const SiteGroup &C) const {
    if (C.Bytes + C.Literals * int(LiteralBytes) <= Costs.Call)
      return {};
    int Gain = -bodyOf(C);
    std::vector<const Site *> Free;
    for (const Site &S : ArrayRef(Sites).slice(C.Begin, C.End - C.Begin)) {
      int Saved = C.Bytes - Costs.Call + (C.Literals ? literalBytes(S) : 0);
      if (Saved <= 0 || S.Live ||
          (!Free.empty() && Free.back()->End >= S.start()) ||
          Claimed.find_first_in(S.start(), S.End + 1) >= 0)
        continue;
      Free.push_back(&S);
      Gain += Atoms[S.End].IsInCopy ? 0 : Saved;
    }
    return {Gain, std::move(Free)};
  }

  /// Returns the site's share of the literals that its function holds for it.
  int literalBytes(const Site &S) const {
    int Bytes = 0;
    for (uint64_t Left = S.Taken; Left; Left &= Left - 1)
      if (unsigned Share = Atoms[S.End - countr_zero(Left)].LiteralShare)
        Bytes += LiteralBytes / Share;
    return Bytes;
  }

  Pattern claim(ArrayRef<const Site *> Free) {
    Pattern Copies;
    for (const Site *S : Free) {
      Claimed.set(S->start(), S->End + 1);
      Occurrence &Copy = Copies.emplace_back();
      for (; S->Front != S->End; S = &Sites[S->Rest])
        Copy.push_back(&Atoms[S->Front]);
      Copy.push_back(&Atoms[S->End]);
    }
    return Copies;
  }

  ArrayRef<Atom> Atoms;
  RoutineCosts Costs;
  const RoutineTree &Known;
  /// With the atoms that stay behind, since the order around them changes.
  BitVector Claimed;
  std::vector<Site> Sites;
  std::vector<SiteGroup> Candidates;
  std::priority_queue<std::pair<int, unsigned>> Queue;
};

} // namespace

Function *&RoutineTree::routineOf(const Occurrence &Copy) {
  Node At = Root;
  for (const Atom *A : reverse(Copy)) {
    auto [Entry, IsNew] = Children.try_emplace({At, A->Token}, Routines.size());
    if (IsNew)
      Routines.push_back(nullptr);
    At = Entry->second;
  }
  return Routines[At];
}

std::vector<Pattern> choosePatterns(ArrayRef<Atom> Atoms, RoutineCosts Costs,
                                    const RoutineTree &Known) {
  return PatternFinder(Atoms, Costs, Known).run();
}

} // namespace compiler_opt
