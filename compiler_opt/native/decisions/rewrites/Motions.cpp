// Computes one value of machine code earlier, later, more often or less. That
// trades instructions against the registers that hold the value meanwhile.

#include "llvm/Config/llvm-config.h"
#if LLVM_VERSION_MAJOR >= 21
#include "MachineValues.h"
#include "llvm/CodeGen/TargetInstrInfo.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr size_t MaxChain = 3, MaxMovedUses = 48, MaxRunsListed = 6,
                 MaxTwins = 32, MaxHoistedBlock = 4;

class Motions {
  using Point = MachineValues::Point;
  using Chain = MachineValues::Chain;
  using Uses = MachineValues::Uses;
  /// A new copy of the value, and the uses that it serves.
  using Copy = std::pair<Point, Uses>;

public:
  Motions(MachineValues &Code, MachineInstr &MI)
      : Code(Code), MRI(Code.MRI), MI(MI), Home(*MI.getParent()),
        Value(Code.resultOf(MI)), Own{&Home, MI} {}

  void list() {
    if (!Value)
      return;
    All = Code.usesOf(Value);
    if (All.size() > MaxMovedUses || any_of(All, [&](MachineOperand *Use) {
          return !Code.Dominators.isReachableFromEntry(
              Code.placeOf(*Use).Block);
        }))
      return;
    Moved = {&MI};
    if (Code.isPure(MI))
      extendChain();
    listSinking();
    if (!Code.isPure(MI))
      return;
    listRepeats();
    listHoisting();
    listSharing();
  }

private:
  MachineInstr *definitionOf(const MachineOperand &Use) const {
    return Use.getReg().isVirtual() ? MRI.getUniqueVRegDef(Use.getReg())
                                    : nullptr;
  }

  MachineInstr *firstOperand(const Chain &Of) const {
    for (const MachineOperand &Use : Of.front()->all_uses())
      if (MachineInstr *Def = definitionOf(Use))
        return Def;
    return nullptr;
  }

  /// Takes in the steps by which a constant is built.
  void extendChain() {
    while (MachineInstr *Def = firstOperand(Moved)) {
      if (Moved.size() == MaxChain || !Code.isPure(*Def) ||
          firstOperand({Def}) || Def->getParent() != &Home ||
          !MRI.hasOneNonDBGUse(Code.resultOf(*Def)))
        break;
      Moved.insert(Moved.begin(), Def);
    }
  }

  RewriteSite &add(Rewrite Kind, Point Target,
                   ArrayRef<MachineOperand *> Served) {
    RewriteSite &S = Code.add(Kind, Target, firstOperand({&MI}));
    S.members = Served.size();
    S.others = All.size() - Served.size();
    S.span = Moved.size();
    for (MachineOperand *Use : Served) {
      const MachineInstr &User = *Use->getParent();
      S.phi_uses += User.isPHI();
      S.fixed_uses += User.isCopy() && User.getOperand(0).getReg().isPhysical();
      S.accesses += User.mayLoadOrStore();
      S.arguments += Use->isTied();
    }
    return S;
  }

  std::optional<Point> pointFor(ArrayRef<MachineOperand *> Served) {
    SmallVector<Point, 8> Places;
    for (MachineOperand *Use : Served)
      Places.push_back(Code.placeOf(*Use));
    std::optional<Point> P = Code.settle(Moved, Code.before(Places));
    bool IsSafe =
        P && Code.dominates(MI, *P) && !Code.entersTightLoop(Home, *P->Block);
    return IsSafe ? P : std::nullopt;
  }

  bool isNextTo(Point P) {
    return P.Block == &Home && Code.positionOf(P) <= Code.positionOf(Own) + 1;
  }

  /// Whether a load would read the same after MI as before it.
  static bool keepsMemory(const MachineInstr &Other) {
    return !Other.mayStore() && !Other.isCall() &&
           !Other.hasUnmodeledSideEffects() && !Other.hasOrderedMemoryRef();
  }

  static void forgetKills(MachineInstr &Each) {
    for (const MachineOperand &Use : Each.all_uses())
      if (Use.getReg().isVirtual())
        Each.getMF()->getRegInfo().clearKillFlags(Use.getReg());
  }

  static void moveTo(Point P, const Chain &Steps) {
    for (MachineInstr *Each : Steps) {
      // A debugger would seem to jump between lines.
      if (Each->getParent() != P.Block)
        Each->setDebugLoc(DebugLoc());
      P.Block->splice(P.At, Each->getParent(), Each);
      forgetKills(*Each);
    }
  }

  /// A later pass removes the original, if nothing uses it.
  static void repeat(const Chain &Steps, ArrayRef<Copy> Copies) {
    MachineFunction &MF = *Steps.back()->getMF();
    MachineRegisterInfo &MRI = MF.getRegInfo();
    for (const auto &[P, Served] : Copies) {
      SmallDenseMap<Register, Register, 4> Renamed;
      for (MachineInstr *Step : Steps) {
        MachineInstr *Clone = MF.CloneMachineInstr(Step);
        Clone->setDebugLoc(DebugLoc());
        for (MachineOperand &Operand : Clone->operands()) {
          if (!Operand.isReg() || !Operand.getReg().isVirtual())
            continue;
          if (Register Old = Operand.getReg(); Operand.isDef())
            Renamed[Old] = MRI.cloneVirtualRegister(Old);
          if (Register New = Renamed.lookup(Operand.getReg()))
            Operand.setReg(New);
        }
        P.Block->insert(P.At, Clone);
        forgetKills(*Clone);
      }
      for (MachineOperand *Use : Served) {
        Use->setReg(Renamed[Use->getReg()]);
        Use->setIsKill(false);
      }
    }
  }

  void listSinking() {
    std::optional<Point> P = pointFor(All);
    if (!P || isNextTo(*P) ||
        (!Code.isPure(MI) &&
         (P->Block != &Home || !std::all_of(Own.At, P->At, keepsMemory))))
      return;
    add(Rewrite::sink, *P, All).Apply = [P, Steps = Moved] {
      moveTo(*P, Steps);
    };
  }

  /// Groups the uses that one block has with no call between them.
  std::vector<Uses> runsOfUses() {
    std::vector<Uses> Runs;
    std::optional<Point> Last;
    for (MachineOperand *Use : All) {
      Point Here = Code.placeOf(*Use);
      if (!Last || Last->Block != Here.Block ||
          std::any_of(Last->At, Here.At,
                      [](const MachineInstr &Each) { return Each.isCall(); }))
        Runs.emplace_back();
      Runs.back().push_back(Use);
      Last = Here;
    }
    return Runs;
  }

  void listRepeats() {
    std::vector<Uses> Runs = runsOfUses();
    if (Runs.size() < 2)
      return;
    auto Add = [&](Rewrite Kind, size_t Variant, std::vector<Copy> Copies) {
      Uses Served;
      for (const Copy &Each : Copies)
        append_range(Served, Each.second);
      RewriteSite &S = add(Kind, Copies.back().first, Served);
      S.variant = Variant;
      S.added = Copies.size();
      S.blocks = Runs.size();
      S.Apply = [Copies, Steps = Moved] { repeat(Steps, Copies); };
    };
    std::vector<Copy> Everywhere;
    for (auto [Index, Run] : enumerate(Runs)) {
      std::optional<Point> P = pointFor(Run);
      if (!P || isNextTo(*P))
        continue;
      Everywhere.push_back({*P, Run});
      if (Runs.size() - Index > MaxRunsListed)
        continue;
      size_t FromEnd = Runs.size() - 1 - Index;
      Add(Rewrite::repeat_here, FromEnd, {{*P, Run}});
      Uses Onward;
      copy_if(All, std::back_inserter(Onward), [&](MachineOperand *Use) {
        Point There = Code.placeOf(*Use);
        return There.Block == P->Block
                   ? Code.positionOf(There) >= Code.positionOf(*P)
                   : Code.Dominators.dominates(P->Block, There.Block);
      });
      if (Onward.size() > Run.size() && Onward.size() < All.size())
        if (std::optional<Point> Start = pointFor(Onward))
          Add(Rewrite::repeat_onward, FromEnd, {{*Start, Onward}});
    }
    if (Everywhere.size() > 1)
      Add(Rewrite::repeat_everywhere, 0, Everywhere);
  }

  /// Whether it can run on a path that did not ask for it. A division may trap.
  bool maySpeculate(const Chain &Steps) const {
    const TargetInstrInfo &TII = *Code.MF.getSubtarget().getInstrInfo();
    return all_of(Steps, [&](MachineInstr *Each) {
      return !firstOperand({Each}) || Each->isSubregToReg() ||
             (!Each->mayLoad() &&
              !TII.getName(Each->getOpcode()).contains_insensitive("div"));
    });
  }

  /// A block that is left empty needs no jump.
  void listHoisting() {
    if (Home.pred_size() != 1 || Home.isEHPad() || !maySpeculate(Moved) ||
        !hasNItemsOrLess(Home.begin(), Home.end(), MaxHoistedBlock,
                         [](auto &Each) { return !Each.isDebugInstr(); }))
      return;
    MachineBasicBlock &Above = **Home.pred_begin();
    std::optional<Point> P = Code.settle(Moved, Code.endOf(Above));
    if (P && !Code.entersTightLoop(Home, Above))
      add(Rewrite::hoist, *P, All).Apply = [P, Steps = Moved] {
        moveTo(*P, Steps);
      };
  }

  static void replace(MachineInstr &Gone, Register Old, MachineInstr &Kept,
                      Register New) {
    MachineRegisterInfo &MRI = Gone.getMF()->getRegInfo();
    Kept.setFlags(Kept.getFlags() & Gone.getFlags());
    Kept.clearRegisterDeads(New);
    Gone.eraseFromParent();
    MRI.replaceRegWith(Old, New);
    MRI.clearKillFlags(New);
  }

  void listSharing() {
    SmallVector<MachineInstr *, 8> Twins;
    copy_if(Code.twinsOf(MI).take_front(MaxTwins), std::back_inserter(Twins),
            [&](MachineInstr *Each) {
              Register Result = Code.resultOf(*Each);
              return MRI.getRegClass(Result) == MRI.getRegClass(Value) &&
                     !MRI.use_nodbg_empty(Result);
            });
    if (Twins.size() < 2 || !is_contained(Twins, &MI))
      return;
    for (MachineInstr *Earlier : reverse(Twins))
      if (Code.dominates(*Earlier, Own)) {
        RewriteSite &S =
            add(Rewrite::reuse, {Earlier->getParent(), Earlier}, All);
        S.Value = S.Target;
        S.blocks = Twins.size();
        S.Apply = [Gone = &MI, Old = Value, Earlier,
                   New = Code.resultOf(*Earlier)] {
          replace(*Gone, Old, *Earlier, New);
        };
        break;
      }
    if (!maySpeculate({&MI}))
      return;
    // With the next; and, from the first, with all.
    ArrayRef<MachineInstr *> Rest(find(Twins, &MI), Twins.end());
    if (Rest.size() > 1 && !Code.dominates(MI, {Rest[1]->getParent(), Rest[1]}))
      listShared(Rest.take_front(2), Twins.size());
    if (Rest.size() == Twins.size() && Rest.size() > 2)
      listShared(Rest, Twins.size());
  }

  void listShared(ArrayRef<MachineInstr *> Twins, size_t Total) {
    SmallVector<Point, 8> Places;
    SmallVector<std::pair<MachineInstr *, Register>, 8> Gone;
    Uses Served;
    for (MachineInstr *Each : Twins) {
      Places.push_back({Each->getParent(), Each});
      Gone.push_back({Each, Code.resultOf(*Each)});
      append_range(Served, Code.usesOf(Gone.back().second));
    }
    // The handler of a call must get the value too.
    for (MachineOperand *Use : Served)
      if (Point There = Code.placeOf(*Use);
          Code.Dominators.isReachableFromEntry(There.Block))
        Places.push_back(There);
    std::optional<Point> P = Code.settle({&MI}, Code.before(Places));
    if (!P || Code.entersTightLoop(Home, *P->Block))
      return;
    RewriteSite &S = add(Rewrite::share, *P, Served);
    S.variant = Twins.size() > 2;
    S.others = Total - Twins.size();
    S.removed = Twins.size() - 1;
    S.Value = Code.positionOf(Places[Twins.size() - 1]);
    S.Apply = [P, Gone] {
      auto [Kept, New] = Gone.front();
      moveTo(*P, {Kept});
      for (auto [Each, Old] : drop_begin(Gone))
        replace(*Each, Old, *Kept, New);
    };
  }

  MachineValues &Code;
  MachineRegisterInfo &MRI;
  MachineInstr &MI;
  MachineBasicBlock &Home;
  Register Value;
  Point Own;
  Uses All;
  Chain Moved;
};

} // namespace

void listMotions(MachineValues &Code, MachineInstr &MI) {
  Motions(Code, MI).list();
}

} // namespace compiler_opt
#endif
