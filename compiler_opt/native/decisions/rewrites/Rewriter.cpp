#include "Rewriter.h"
#include "Keys.h"
#include "Moves.h"
#include "Rewriting.h"
#include <cmath>

using namespace llvm;

namespace compiler_opt {
namespace {

// One rewrite often opens the way for another.
constexpr unsigned RewritingRounds = 3;
// Many of one sort seldom add up, so each that is made raises the next one's
// bar.
constexpr float BytesForEachMade = 0.2;
constexpr char SamplingStep[] = "sample:";

thread_local DenseMap<const Function *, Sample> Drawn;

class Rewriter {
public:
  Rewriter(const Function &F, Rewritable &Code, unsigned Stage,
           const Foresight &Net)
      : F(F), Code(Code), Stage(Stage), Net(Net) {}

  bool run(StringRef Choice) {
    SmallVector<StringRef, 8> Steps = wordsOf(Choice);
    bool IsLearned = is_contained(Steps, LearnedRewrites), HasChanged = false;
    for (Round = 0; Round < (IsLearned ? RewritingRounds : 1); ++Round) {
      list(IsLearned);
      for (StringRef Step : Steps)
        if (Step.consume_front(SamplingStep))
          sample(numbersOf(Step));
        else if (Step != LearnedRewrites && !Round)
          doubt(numbersOf(Step));
      if (!applyBest())
        break;
      HasChanged = true;
    }
    return HasChanged;
  }

private:
  struct Offer {
    RewriteSite Site;
    uint64_t Key;
    Prospect Expected;
    bool IsTaken;
  };

  static std::array<uint64_t, 3> numbersOf(StringRef Step) {
    std::array<uint64_t, 3> Numbers = {};
    for (uint64_t &Number : Numbers) {
      Step.consumeInteger(10, Number);
      Step.consume_front(":");
    }
    return Numbers;
  }

  void list(bool IsLearned) {
    Described = Code.describe();
    std::vector<RewriteSite> Sites;
    for (unsigned Anchor = 0; Anchor < Described.Ops.size(); ++Anchor)
      Code.listSites(Anchor, Sites);
    SiteDescriber Describer(F, Described, Round);
    Offers.clear();
    for (RewriteSite &S : Sites) {
      uint64_t Key = mix(mix(Stage, Code.identity(S.Anchor)),
                         mix(unsigned(S.Kind), S.variant));
      Prospect Expected = Net.of(S, Describer);
      bool IsTaken = IsLearned && Expected.net() > 0 && !Refused.contains(Key);
      Offers.push_back({std::move(S), Key, Expected, IsTaken});
    }
  }

  /// Returns a number from 0 to 1, other than 0.
  static double uniform(uint64_t Seed, const Offer &Each) {
    return std::ldexp(double(mix(Seed, Each.Key) >> 11) + 1, -53);
  }

  void reverse(Offer &Each) {
    Each.IsTaken = !Each.IsTaken;
    if (Each.IsTaken)
      Refused.erase(Each.Key);
    else
      Refused.insert(Each.Key);
  }

  /// The more that the other answer promises, the likelier it is to be given.
  void doubt(std::array<uint64_t, 3> Numbers) {
    auto [Count, Seed, Unused] = Numbers;
    auto WeightOf = [](const Offer &Each) {
      auto [Gain, Loss] = Each.Expected;
      double Hope = Each.IsTaken ? Loss : Gain;
      double Promise = Hope * Hope / (Gain + Loss);
      return Promise * Promise;
    };
    double Total = 0;
    for (const Offer &Each : Offers)
      Total += WeightOf(Each);
    for (Offer &Each : Offers)
      if (uniform(Seed, Each) * NumRewriteStages * Total <
          Count * WeightOf(Each))
        reverse(Each);
  }

  /// Reverses one answer, so that its label allows for all the others. Sites
  /// that promise most come first; with no network, those of a rare kind.
  void sample(std::array<uint64_t, 3> Numbers) {
    auto [Wanted, Rank, Seed] = Numbers;
    // Every third is of a site that an earlier rewrite may have opened.
    bool IsLast = none_of(Offers, [](auto &Each) { return Each.IsTaken; });
    if (Wanted != Stage || Rank >= Offers.size() || Drawn.contains(&F) ||
        (Rank % 3 == 2 && !Round && !IsLast))
      return;
    SmallVector<unsigned, 32> Counts(rewriteNames().size());
    for (const Offer &Each : Offers)
      ++Counts[size_t(Each.Site.Kind)];
    std::vector<std::pair<double, Offer *>> Order;
    for (Offer &Each : Offers) {
      auto [Gain, Loss] = Each.Expected;
      Rewrite Kind = Each.Site.Kind;
      double Weight = Net.knows(Kind) ? Gain / std::sqrt(Gain + Loss)
                                      : 1 / std::sqrt(Counts[size_t(Kind)]);
      Order.push_back({-std::log(uniform(Seed, Each)) / Weight, &Each});
    }
    sort(Order);
    Offer &Chosen = *Order[Round ? Rank / 3 : Rank].second;
    reverse(Chosen);
    Drawn[&F] = {rewriteNames()[size_t(Chosen.Site.Kind)],
                 SiteDescriber(F, Described, Round).features(Chosen.Site),
                 Chosen.IsTaken, Offers.size()};
  }

  bool applyBest() {
    erase_if(Offers, [](const Offer &Each) { return !Each.IsTaken; });
    stable_sort(Offers, [](const Offer &A, const Offer &B) {
      return A.Expected.net() > B.Expected.net();
    });
    DenseSet<unsigned> Touched;
    for (const Offer &Each : Offers) {
      const RewriteSite &Chosen = Each.Site;
      unsigned &NumMade = Made[unsigned(Chosen.Kind)];
      if (float Net = Each.Expected.net();
          Net > 0 && Net < BytesForEachMade * NumMade)
        continue;
      // The network's view of it is out of date.
      if (Touched.contains(Chosen.Anchor) || Touched.contains(Chosen.Target))
        continue;
      // What was safe before another rewrite may no longer be.
      std::vector<RewriteSite> Current;
      Code.listSites(Chosen.Anchor, Current);
      auto Same = find_if(Current, [&](const RewriteSite &S) {
        return S.Kind == Chosen.Kind && S.variant == Chosen.variant &&
               S.members == Chosen.members;
      });
      if (Same == Current.end())
        continue;
      Same->Apply();
      ++NumMade;
      Code.noteChange();
      Touched.insert(Chosen.Anchor);
      Touched.insert(Chosen.Target);
    }
    return !Touched.empty();
  }

  const Function &F;
  Rewritable &Code;
  const unsigned Stage;
  const Foresight &Net;
  unsigned Round = 0;
  Flow Described;
  std::vector<Offer> Offers;
  /// How many of each rewrite have been made.
  SmallDenseMap<unsigned, unsigned, 16> Made;
  /// The keys of sites that stay as they are, whatever the network says.
  DenseSet<uint64_t> Refused;
};

} // namespace

bool rewrite(const Function &F, Rewritable &Code, unsigned Stage,
             StringRef Choice, const Foresight &Net) {
  return Rewriter(F, Code, Stage, Net).run(Choice);
}

std::string samplingStep(unsigned Stage, size_t Rank, uint64_t Seed) {
  return (SamplingStep + Twine(Stage) + ":" + Twine(Rank) + ":" + Twine(Seed))
      .str();
}

Sample takeSample(const Function &F) {
  Sample Taken = Drawn.lookup(&F);
  Drawn.erase(&F);
  return Taken;
}

} // namespace compiler_opt
