// Gives Rust (src/ir/module.rs and registers.rs) what a module's flags and data layout decide.

#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"

using namespace llvm;

extern "C" {

// Whether the code may end up in a shared library: -fPIC, but not -fPIE.
bool forerun_is_library(Module *M) {
  return M->getPICLevel() != PICLevel::NotPIC && M->getPIELevel() == PIELevel::Default;
}

// A function with the branch protection, frame pointer and unwind table that the module's flags ask for.
Function *forerun_add_function(Module *M, const char *Name, size_t Length, FunctionType *Type) {
  return Function::createWithDefaultAttr(Type, GlobalValue::ExternalLinkage, 0, StringRef(Name, Length), M);
}

// A private function, for the processor that `Model` is compiled for.
Function *forerun_add_helper(Function *Model, const char *Suffix, Type *Result, Type *const *Parameters, size_t Count) {
  auto *Signature =
      FunctionType::get(Result ? Result : Type::getVoidTy(Model->getContext()), ArrayRef(Parameters, Count), false);
  Function *Helper = Function::createWithDefaultAttr(Signature, GlobalValue::InternalLinkage, 0,
                                                     Model->getName() + Suffix, Model->getParent());
  for (const char *Name : {"target-cpu", "target-features", "tune-cpu", "min-legal-vector-width"})
    if (Model->hasFnAttribute(Name))
      Helper->addFnAttr(Model->getFnAttribute(Name));
  for (auto Kind : {Attribute::NoUnwind, Attribute::NoInline, Attribute::DisableSanitizerInstrumentation})
    Helper->addFnAttr(Kind);
  return Helper;
}

// At least the bytes that arguments take on the stack. Both targets pass six words and eight scalars of floating
// point in registers; any other argument is counted as if it went on the stack, with padding.
uint64_t forerun_stack_arguments(Module *M, Value *FunctionOrCall) {
  auto *Call = dyn_cast<CallBase>(FunctionOrCall);
  auto *F = dyn_cast<Function>(FunctionOrCall);
  uint64_t Words = 0, Floats = 0, Bytes = 0;
  for (unsigned I = 0, Count = Call ? Call->arg_size() : F->arg_size(); I < Count; ++I) {
    Type *Copied = Call ? Call->getParamByValType(I) : F->getParamByValType(I);
    Type *T = Copied ? Copied : Call ? Call->getArgOperand(I)->getType() : F->getArg(I)->getType();
    uint64_t Size = T->isSized() ? M->getDataLayout().getTypeAllocSize(T).getKnownMinValue() : 0;
    bool InRegister = !Copied && Size <= 8 && (T->isIntOrPtrTy() ? ++Words <= 6 : T->isFloatingPointTy() && ++Floats <= 8);
    Bytes += InRegister ? 0 : alignTo(Size, 16) + 16;
  }
  return Bytes;
}

} // extern "C"
