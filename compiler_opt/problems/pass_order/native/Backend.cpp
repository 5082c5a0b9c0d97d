#include "Backend.h"
#include "llvm-c/TargetMachine.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Object/ObjectFile.h"

using namespace llvm;

namespace compiler_opt {

TargetMachine *createMachine(const char *const *S) {
  LLVMTargetRef Target;
  char *Message;
  if (LLVMGetTargetFromTriple(S[TripleName], &Target, &Message))
    report_fatal_error(Message, /*gen_crash_diag=*/false);
  LLVMTargetMachineOptionsRef Options = LLVMCreateTargetMachineOptions();
  LLVMTargetMachineOptionsSetCPU(Options, S[CPU]);
  LLVMTargetMachineOptionsSetFeatures(Options, S[Features]);
  LLVMTargetMachineOptionsSetABI(Options, S[ABI]);
  LLVMTargetMachineOptionsSetCodeGenOptLevel(Options, LLVMCodeGenLevelDefault);
  LLVMTargetMachineOptionsSetRelocMode(Options,
                                       LLVMRelocMode(atoi(S[Relocation])));
  LLVMTargetMachineOptionsSetCodeModel(Options, LLVMCodeModel(atoi(S[Model])));
  auto *Machine = reinterpret_cast<TargetMachine *>(
      LLVMCreateTargetMachineWithOptions(Target, S[TripleName], Options));
  LLVMDisposeTargetMachineOptions(Options);
  // The C interface, which is the same in every LLVM, has no setters for these.
  Machine->Options.FunctionSections = atoi(S[FunctionSections]);
  Machine->Options.DataSections = atoi(S[DataSections]);
  Machine->Options.UseInitArray = true;
  return Machine;
}

std::string emitObject(TargetMachine &TM, Module &M) {
  SmallString<0> Object;
  raw_svector_ostream Stream(Object);
  legacy::PassManager Passes;
  Passes.add(new TargetLibraryInfoWrapperPass(TM.getTargetTriple()));
  if (TM.addPassesToEmitFile(Passes, Stream, nullptr,
                             CodeGenFileType::ObjectFile))
    report_fatal_error("this target has no object files", false);
  Passes.run(M);
  return Object.str().str();
}

Expected<Sizes> measureObject(StringRef Object) {
  auto File = object::ObjectFile::createObjectFile({Object, "object"});
  if (!File)
    return File.takeError();
  Sizes Result;
  for (const object::SectionRef &Section : (*File)->sections()) {
    Expected<StringRef> Name = Section.getName();
    if (!Name)
      return Name.takeError();
    int64_t Size = Section.getSize();
    if ((*File)->isELF() ? Name->starts_with(".text") : Section.isText())
      Result.Code += Size;
    if (Section.isBerkeleyText())
      Result.Text += Size;
    if (Section.isBerkeleyText() || Section.isBerkeleyData() || Section.isBSS())
      Result.Total += Size;
  }
  return Result;
}

} // namespace compiler_opt
