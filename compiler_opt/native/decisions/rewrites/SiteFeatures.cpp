#include "Keys.h"
#include "RewriteSite.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// Stored policies bind to these names, so a meaning never changes.

/// Takes each feature's value and, the first time, its name.
struct FeatureRow {
  std::vector<float> Values;
  std::vector<std::string> *Names = nullptr;
  StringRef Prefix;

  void add(StringRef Name, int64_t Value) {
    // Measurements are stored in 16 bits.
    Values.push_back(std::min<int64_t>(Value, INT16_MAX));
    if (Names)
      Names->push_back((Prefix + Name).str());
  }

  /// Each token sets two of `Size` features, so few pairs of them look alike.
  void addBag(size_t Size, ArrayRef<uint64_t> Tokens) {
    size_t First = Values.size();
    Values.resize(First + Size);
    for (size_t I = 0; Names && I < Size; ++I)
      Names->push_back((Prefix + Twine(I)).str());
    for (uint64_t Token : Tokens)
      for (uint64_t Half : {Token >> 32, Token & 0xffffffff})
        Values[First + Half % Size] = 1;
  }
};

void describeTarget(const Triple &Target, FeatureRow &Row) {
  bool IsThumb1 = Target.getSubArch() == Triple::ARMSubArch_v6m ||
                  Target.getSubArch() == Triple::ARMSubArch_v8m_baseline;
  Row.add("is_x86", Target.isX86());
  Row.add("is_i386", Target.getArch() == Triple::x86);
  Row.add("is_aarch64", Target.isAArch64());
  Row.add("is_thumb1", IsThumb1);
  Row.add("is_thumb2", Target.isThumb() && !IsThumb1);
  Row.add("is_riscv", Target.isRISCV());
}

void describeWhole(const Flow &Code, bool Unwinds, FeatureRow &Row) {
  Row.add("has_unwind_entry", Unwinds);
  Row.add("operations", Code.Ops.size());
  Row.add("all_calls", Code.Ops.back().CallsBefore);
  Row.add("exits", count_if(Code.Blocks, [](const Flow::Block &Block) {
            return Block.Successors.empty();
          }));
  Row.add("slot_uses",
          count_if(Code.Ops, [](const Flow::Op &Op) { return Op.NamesSlot; }));
  Row.add("peak_pressure", Code.PeakPressure);
  Row.add("peak_at_calls", Code.PeakAtCalls);
  Row.add("calls_at_peak", Code.CallsAtPeak);
}

void describePlace(const Flow &Code, unsigned At, FeatureRow &Row) {
  const Flow::Op &Op = Code.Ops[At];
  const Flow::Block &Block = Code.Blocks[Op.Block];
  Row.add("pressure", Op.Pressure);
  Row.add("loop_depth", Block.LoopDepth);
  Row.add("in_entry", Op.Block == 0);
  Row.add("ops_before", At - Block.First);
  Row.add("ops_after", Block.Last - At);
  Row.add("calls_before", Code.callsIn(Block.First, At));
  Row.add("calls_after", Code.callsIn(At, Block.Last));
  Row.add("predecessors", Block.Predecessors.size());
  Row.add("successors", Block.Successors.size());
  Row.add("is_fixed", Op.IsFixed);
  size_t Joins = 0, Forks = 0;
  for (unsigned Next : Block.Successors)
    Joins += Code.Blocks[Next].Predecessors.size() - 1;
  for (unsigned Before : Block.Predecessors)
    Forks += Code.Blocks[Before].Successors.size() - 1;
  Row.add("joins", Joins);
  Row.add("forks", Forks);
}

void describeValue(const Flow &Code, unsigned Value, FeatureRow &Row) {
  const Flow::Op &Def = Code.Ops[Value];
  auto Count = [&](auto Holds) {
    return count_if(Def.Uses,
                    [&](Flow::Use Each) { return Holds(Code.Ops[Each.User]); });
  };
  Row.add("uses", Def.Uses.size());
  Row.add("phi_uses", Count([](auto &User) { return User.IsPhi; }));
  Row.add("fixed_uses", Count([](auto &User) { return User.IsFixed; }));
  Row.add("memory_uses",
          Count([](auto &User) { return User.Loads || User.Stores; }));
  Row.add("near_uses",
          Count([&](auto &User) { return User.Block == Def.Block; }));
  Row.add("length", Def.Length);
  Row.add("blocks", Def.Ranges.size());
  Row.add("calls_crossed", Def.CallsCrossed);
  Row.add("peak_pressure", Def.PeakPressure);
  Row.add("peak_at_calls", Def.PeakAtCalls);
  Row.add("sets_peak", Def.CallsCrossed && Def.PeakAtCalls == Code.PeakAtCalls);
  Row.add("is_phi", Def.IsPhi);
  Row.add("is_fixed", Def.IsFixed);
}

void describeOperation(const Flow &Code, const RewriteSite &S,
                       FeatureRow &Row) {
  const Flow::Op &Op = Code.Ops[S.Anchor];
  auto Count = [&](auto Holds) { return count_if(Op.Operands, Holds); };
  auto Dies = [&](unsigned Value) {
    return !Code.isLiveBefore(Value, S.Anchor + 1);
  };
  Row.add("bits", Op.Bits);
  Row.add("immediate_bits",
          bit_width(uint64_t(Op.Immediate < 0 ? ~Op.Immediate : Op.Immediate)));
  Row.add("is_negative", Op.Immediate < 0);
  Row.add("is_cheap", Op.IsCheap);
  Row.add("loads", Op.Loads);
  Row.add("names_global", Op.NamesGlobal);
  Row.add("names_slot", Op.NamesSlot);
  Row.add("operands", Op.Operands.size());
  Row.add("dying_operands", Count(Dies));
  Row.add("first_dies", !Op.Operands.empty() && Dies(Op.Operands.front()));
  Row.add("operands_at_target", Count([&](unsigned Value) {
            return Code.isLiveBefore(Value, S.Target);
          }));
  Row.add("operands_across_calls",
          Count([&](unsigned Value) { return Code.Ops[Value].CallsCrossed; }));
  Row.add("fixed_operands",
          Count([&](unsigned Value) { return Code.Ops[Value].IsFixed; }));
  Row.add("operands_at_uses", count_if(Op.Uses, [&](Flow::Use Each) {
            return !Op.Operands.empty() &&
                   Code.isLiveBefore(Op.Operands.front(), Each.Place);
          }));
  auto [From, To] = std::minmax(S.Anchor, S.Target);
  Row.add("is_near", Op.Block == Code.Ops[S.Target].Block);
  Row.add("is_forward", S.Target > S.Anchor);
  Row.add("distance", To - From);
  Row.add("calls_between", Code.callsIn(From, To));
  Row.add("value_at_anchor", Code.isLiveBefore(S.Value, S.Anchor));
  Row.add("value_past_anchor", Code.isLiveBefore(S.Value, S.Anchor + 1));
  Row.add("value_past_target", Code.isLiveBefore(S.Value, S.Target + 1));
}

void describeOpcodes(const Flow &Code, const RewriteSite &S, FeatureRow &Row) {
  const Flow::Op &Op = Code.Ops[S.Anchor];
  SmallVector<uint64_t, 4> Users, Operands;
  for (Flow::Use Each : ArrayRef(Op.Uses).take_front(3))
    Users.push_back(Code.Ops[Each.User].Token);
  for (unsigned Value : ArrayRef(Op.Operands).take_front(2))
    Operands.push_back(mix(Code.Ops[Value].Token, Operands.size()));
  if (S.Value != S.Anchor)
    Operands.push_back(mix(Code.Ops[S.Value].Token, 2));
  Row.Prefix = "opcode_";
  Row.addBag(48, Op.Token);
  Row.Prefix = "target_opcode_";
  Row.addBag(32, Code.Ops[S.Target].Token);
  Row.Prefix = "user_opcode_";
  Row.addBag(32, Users);
  Row.Prefix = "operand_opcode_";
  Row.addBag(32, Operands);
}

void describeRewrite(const Flow &Code, const RewriteSite &S, FeatureRow &Row) {
  Row.Prefix = "is_";
  for (auto [Index, Name] : enumerate(rewriteNames()))
    Row.add(Name, Index == size_t(S.Kind));
  Row.Prefix = "";
#define APPEND(Name) Row.add(#Name, S.Name);
  SITE_DETAILS(APPEND)
#undef APPEND
  describeOperation(Code, S, Row);
  Row.Prefix = "anchor_";
  describePlace(Code, S.Anchor, Row);
  Row.Prefix = "target_";
  describePlace(Code, S.Target, Row);
  Row.Prefix = "result_";
  describeValue(Code, S.Anchor, Row);
  Row.Prefix = "value_";
  describeValue(Code, S.Value, Row);
  describeOpcodes(Code, S, Row);
}

} // namespace

ArrayRef<StringRef> rewriteNames() {
#define NAME(Name) #Name,
  static constexpr StringRef Names[] = {REWRITES(NAME)};
#undef NAME
  return Names;
}

const std::vector<std::string> &siteFeatureNames() {
  static const std::vector<std::string> Names = [] {
    std::vector<std::string> Names;
    FeatureRow Row{{}, &Names, ""};
    Flow Empty;
    Empty.startBlock(0);
    Empty.endBlock();
    describeTarget(Triple(), Row);
    describeWhole(Empty, false, Row);
    Row.add("round", 0);
    describeRewrite(Empty, RewriteSite{}, Row);
    return Names;
  }();
  return Names;
}

SiteDescriber::SiteDescriber(const Function &F, const Flow &Code,
                             unsigned Round)
    : Code(Code) {
  FeatureRow Row;
  describeTarget(Triple(F.getParent()->getTargetTriple()), Row);
  describeWhole(Code, F.needsUnwindTableEntry(), Row);
  Row.add("round", Round);
  OfFunction = std::move(Row.Values);
}

std::vector<float> SiteDescriber::features(const RewriteSite &S) const {
  FeatureRow Row;
  Row.Values.reserve(siteFeatureNames().size());
  append_range(Row.Values, OfFunction);
  describeRewrite(Code, S, Row);
  return std::move(Row.Values);
}

} // namespace compiler_opt
