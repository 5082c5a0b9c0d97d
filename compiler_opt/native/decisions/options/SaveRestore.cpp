// Has RISC-V functions share their prologues and epilogues, as -msave-restore
// does, and defines those too: firmware may link with no run-time library.
//
// LLVM calls __riscv_save_N through t0, and ends with a jump to
// __riscv_restore_N. They keep ra and the first N of s0 to s11, downwards from
// the caller's stack pointer, in a frame that is rounded up to 16 bytes.

#include "Pipeline.h"
#include "Safety.h"
#include "Server.h"
#include "SharedRoutines.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr char SavingOption[] = "save-restore";

/// Writes the routines. Those with frames of one size are one routine, which
/// fills its frame. None needs a scratch register.
class SavingRoutines {
public:
  SavingRoutines(bool IsWide, bool IsCompressed, bool HasSections)
      : SlotBytes(IsWide ? 8 : 4), IsCompressed(IsCompressed),
        HasSections(HasSections) {}

  std::string assembly() {
    // Two modules that have them may yet be merged.
    OS << ".ifndef __riscv_save_0\n.option push\n.option norelax\n.option "
       << (IsCompressed ? "rvc\n" : "norvc\n");
    unsigned Largest = frameFor(Slots - 1);
    for (unsigned Frame = Stride; Frame <= Largest; Frame += Stride) {
      startSection("save_" + Twine((Frame - Stride) / SlotBytes));
      define("save", Frame, [&] {
        OS << "addi sp, sp, -" << Frame << "\n";
        for (unsigned Slot = 0; Slot < Slots; ++Slot)
          if (frameFor(Slot) <= Frame)
            transfer('s', Slot, Frame);
        OS << "jr t0\n";
      });
      OS << ".popsection\n";
    }
    // Each frees the lowest 16 bytes, and runs on into the next.
    startSection("restore_0");
    for (unsigned Frame = Largest; Frame; Frame -= Stride)
      define("restore", Frame, [&] {
        for (unsigned Slot : lowestSlots(Frame))
          transfer('l', Slot, Frame);
        OS << "addi sp, sp, " << Stride << (Frame == Stride ? "\nret\n" : "\n");
      });
    OS << ".popsection\n.option pop\n.endif\n";
    return Text;
  }

private:
  static constexpr unsigned Slots = 13, Stride = 16;

  unsigned frameFor(unsigned Slot) const {
    return alignTo((Slot + 1) * SlotBytes, Stride);
  }
  iota_range<unsigned> lowestSlots(unsigned Frame) const {
    return seq((Frame - Stride) / SlotBytes,
               std::min(Frame / SlotBytes, +Slots));
  }

  /// It is named as the functions' are, so that a script puts it with them.
  void startSection(const Twine &Group) {
    OS << ".pushsection .text" << (HasSections ? ".__riscv_" + Group : Twine())
       << ",\"axG\",@progbits,__riscv_" << Group << ",comdat\n.p2align "
       << (IsCompressed ? 1 : 2) << "\n";
  }

  /// Weak, to give way to a library's. Hidden, as a PLT would overwrite t0.
  void define(StringRef Verb, unsigned Frame, function_ref<void()> WriteBody) {
    SmallVector<std::string> Names;
    for (unsigned Slot : lowestSlots(Frame))
      Names.push_back(("__riscv_" + Verb + "_" + Twine(Slot)).str());
    for (const std::string &Name : Names)
      OS << ".weak " << Name << "\n.hidden " << Name << "\n.type " << Name
         << ",@function\n"
         << Name << ":\n";
    WriteBody();
    for (const std::string &Name : Names)
      OS << ".size " << Name << ", .-" << Name << "\n";
  }

  void transfer(char LoadOrStore, unsigned Slot, unsigned Frame) {
    OS << LoadOrStore << (SlotBytes == 8 ? "d " : "w ")
       << (Slot ? "s" + utostr(Slot - 1) : "ra") << ", "
       << Frame - (Slot + 1) * SlotBytes << "(sp)\n";
  }

  unsigned SlotBytes;
  bool IsCompressed, HasSections;
  std::string Text;
  raw_string_ostream OS{Text};
};

StringRef featuresOf(const Function &F) {
  return F.getFnAttribute("target-features").getValueAsString();
}

bool hasAnyFeature(const Function &F, ArrayRef<StringRef> Wanted) {
  return any_of(split(featuresOf(F), ','), [&](StringRef Feature) {
    return is_contained(Wanted, Feature);
  });
}

StringRef abiOf(const Module &M) {
  auto *Name = dyn_cast_or_null<MDString>(M.getModuleFlag("target-abi"));
  return Name ? Name->getString() : "";
}

bool canHoldRoutines(const Module &M, const TargetMachine &TM) {
  const Triple &Target = TM.getTargetTriple();
  if (!Target.isRISCV() || !Target.isOSBinFormatELF())
    return false;
  // ilp32e and lp64e have other frames. In the large code model the routines
  // may be out of reach, and IPRA does not know what a library's overwrite.
  if (abiOf(M).ends_with("e") || TM.getCodeModel() == CodeModel::Large ||
      TM.Options.EnableIPRA)
    return false;
  if (M.getModuleFlag("cf-protection-branch") ||
      M.getModuleFlag("cf-protection-return"))
    return false;
  // Whoever asks for routines, or names them, has some already.
  return !StringRef(M.getModuleInlineAsm()).contains("__riscv_save_") &&
         none_of(M, [](const Function &F) {
           return hasAnyFeature(F, {"+save-restore"}) ||
                  F.getName().starts_with("__riscv_save_") ||
                  F.getName().starts_with("__riscv_restore_");
         });
}

bool canShareSaving(const Function &F) {
  if (F.isDeclarationForLinker() || featuresOf(F).empty())
    return false;
  // The routines have no unwind rules, which only a signal would look for.
  if (F.getUWTableKind() == UWTableKind::Async)
    return false;
  // These act before the prologue, or on t0.
  if (F.hasFnAttribute("patchable-function-entry") ||
      F.hasFnAttribute("probe-stack") ||
      F.hasFnAttribute("function-instrument") ||
      F.hasFnAttribute("xray-instruction-threshold"))
    return false;
  if (F.hasFnAttribute(Attribute::ShadowCallStack) ||
      F.hasFnAttribute("hw-shadow-stack"))
    return false;
  // Restoring a register of -ffixed-xN would undo a write to its variable.
  if (featuresOf(F).contains("+reserve-x"))
    return false;
  // -mno-save-restore, too few registers, push and pop, and landing pads.
  return !hasAnyFeature(F, {"-save-restore", "+e", "+zcmp", "+xqccmp",
                            "+experimental-xqccmp", "+zicfilp",
                            "+experimental-zicfilp"}) &&
         !isLeftAlone(F) && !isOnTailCallCycle(F);
}

/// With no link to confirm it, enough functions must be sure to stay and to
/// gain. One with two calls saves about 6 bytes, and the routines take 180.
bool paysForRoutines(ArrayRef<Function *> Functions, const TargetMachine &TM) {
  constexpr int64_t Enough = 48;
  bool MayBeDropped = stage() != Stage::MergedLink && TM.getFunctionSections();
  auto Gains = [](const Function *F) {
    return hasAnyFeature(*F, {"+relax"}) && !F->hasComdat() &&
           keepsValuesAcrossCalls(*F);
  };
  return !MayBeDropped && count_if(Functions, Gains) >= Enough;
}

void shareSaving(Module &M, TargetMachine &TM, PassRunner &) {
  // The code would be wrong without RestoreGuards.cpp.
  if (LLVM_VERSION_MAJOR < 21 || !request()->hasOption(SavingOption) ||
      !canHoldRoutines(M, TM))
    return;
  std::vector<Function *> Sharers;
  for (Function &F : M)
    if (canShareSaving(F))
      Sharers.push_back(&F);
  if (Sharers.empty() ||
      (!request()->hasOwnOption(SavingOption) && !paysForRoutines(Sharers, TM)))
    return;
  bool IsCompressed = true;
  for (Function *F : Sharers) {
    // In a link, only the functions say which extensions there are.
    IsCompressed &= hasAnyFeature(*F, {"+c", "+zca"});
    F->addFnAttr("target-features", (featuresOf(*F) + ",+save-restore").str());
  }
  M.appendModuleInlineAsm(SavingRoutines(TM.getTargetTriple().isArch64Bit(),
                                         IsCompressed, TM.getFunctionSections())
                              .assembly());
}

Kind Sharing([](Kind &K) {
  K.FinishModule = shareSaving;
  K.OptionFromLLVM21 = SavingOption;
});

} // namespace
} // namespace compiler_opt
