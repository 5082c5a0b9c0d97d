#include "Backend.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace compiler_opt {

Expected<LLVMTargetMachineRef> createMachine(const BackendSettings &S) {
  LLVMTargetRef Target;
  char *Message;
  if (LLVMGetTargetFromTriple(S.Triple.c_str(), &Target, &Message))
    return createStringError(inconvertibleErrorCode(), Twine(Message));
  LLVMTargetMachineOptionsRef Options = LLVMCreateTargetMachineOptions();
  LLVMTargetMachineOptionsSetCPU(Options, S.CPU.c_str());
  LLVMTargetMachineOptionsSetFeatures(Options, S.Features.c_str());
  LLVMTargetMachineOptionsSetABI(Options, S.ABI.c_str());
  LLVMTargetMachineOptionsSetCodeGenOptLevel(Options, LLVMCodeGenLevelDefault);
  LLVMTargetMachineOptionsSetRelocMode(
      Options, StringSwitch<LLVMRelocMode>(S.RelocationModel)
                   .Case("static", LLVMRelocStatic)
                   .Case("pic", LLVMRelocPIC)
                   .Case("dynamic-no-pic", LLVMRelocDynamicNoPic)
                   .Case("ropi", LLVMRelocROPI)
                   .Case("rwpi", LLVMRelocRWPI)
                   .Case("ropi-rwpi", LLVMRelocROPI_RWPI)
                   .Default(LLVMRelocDefault));
  LLVMTargetMachineOptionsSetCodeModel(Options,
                                       StringSwitch<LLVMCodeModel>(S.CodeModel)
                                           .Case("tiny", LLVMCodeModelTiny)
                                           .Case("small", LLVMCodeModelSmall)
                                           .Case("kernel", LLVMCodeModelKernel)
                                           .Case("medium", LLVMCodeModelMedium)
                                           .Case("large", LLVMCodeModelLarge)
                                           .Default(LLVMCodeModelDefault));
  LLVMTargetMachineRef Machine =
      LLVMCreateTargetMachineWithOptions(Target, S.Triple.c_str(), Options);
  LLVMDisposeTargetMachineOptions(Options);
  // The C interface, which is the same in every LLVM, has no setters for these.
  TargetOptions &Rest = reinterpret_cast<TargetMachine *>(Machine)->Options;
  Rest.FunctionSections = S.FunctionSections;
  Rest.DataSections = S.DataSections;
  Rest.UseInitArray = true;
  return Machine;
}

Expected<std::string> emitObject(LLVMTargetMachineRef Machine, Module &M) {
  auto &TM = *reinterpret_cast<TargetMachine *>(Machine);
  SmallString<0> Object;
  raw_svector_ostream Stream(Object);
  legacy::PassManager Passes;
  Passes.add(new TargetLibraryInfoWrapperPass(TM.getTargetTriple()));
  if (TM.addPassesToEmitFile(Passes, Stream, nullptr,
                             CodeGenFileType::ObjectFile))
    return createStringError(inconvertibleErrorCode(),
                             "this target has no object files");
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
