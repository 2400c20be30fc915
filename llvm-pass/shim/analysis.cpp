// Gives Rust (src/ir/analyses.rs) the analyses that LLVM's C interface lacks.

#include "llvm/ADT/SCCIterator.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/CallGraph.h"
#include "llvm/Analysis/Loads.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/LoopSimplify.h"
#include "llvm/Transforms/Utils/LoopUtils.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

using namespace llvm;

namespace {

struct Analyses {
  Function &F;
  DominatorTree &Dominators;
  LoopInfo &Loops;
  ScalarEvolution &Evolution;
  AAResults &Aliases;
};

// A loop that divides by a loaded value can have a trip count that is costly to compute.
constexpr unsigned ExpansionBudget = 24;

// The step of a value that is affine in the loop; zero if it is invariant; else null.
const SCEV *stepOf(Analyses *A, Value *V, Loop *L) {
  if (!A->Evolution.isSCEVable(V->getType()))
    return nullptr;
  const SCEV *S = A->Evolution.getSCEV(V);
  if (A->Evolution.isLoopInvariant(S, L))
    return A->Evolution.getZero(Type::getInt64Ty(V->getContext()));
  auto *Recurrence = dyn_cast<SCEVAddRecExpr>(S);
  if (!Recurrence || Recurrence->getLoop() != L || !Recurrence->isAffine())
    return nullptr;
  return Recurrence->getStepRecurrence(A->Evolution);
}

bool asConstant(const SCEV *S, int64_t *Out) {
  auto *Constant = dyn_cast_or_null<SCEVConstant>(S);
  if (!Constant || Constant->getAPInt().getSignificantBits() > 64)
    return false;
  *Out = Constant->getAPInt().getSExtValue();
  return true;
}

SCEVExpander expanderFor(Analyses *A) {
#if LLVM_VERSION_MAJOR >= 22
  return SCEVExpander(A->Evolution, "forerun");
#else
  return SCEVExpander(A->Evolution, A->F.getParent()->getDataLayout(), "forerun");
#endif
}

// Null if an expression cannot be computed safely in a loop's preheader.
const SCEV *ifExpandable(Analyses *A, Loop *L, const SCEV *S) {
  if (!L->getLoopPreheader() || !S || isa<SCEVCouldNotCompute>(S) || S->getType()->getScalarSizeInBits() > 64 ||
      S->getExpressionSize() > ExpansionBudget)
    return nullptr;
  return expanderFor(A).isSafeToExpandAt(S, L->getLoopPreheader()->getTerminator()) ? S : nullptr;
}

const SCEV *expandable(Analyses *A, Loop *L, Value *StepOf) {
  return ifExpandable(A, L, StepOf ? stepOf(A, StepOf, L) : A->Evolution.getBackedgeTakenCount(L));
}

Value *expand(Analyses *A, Loop *L, const SCEV *S) {
  if (!S)
    return nullptr;
  Instruction *End = L->getLoopPreheader()->getTerminator();
  Value *V = expanderFor(A).expandCodeFor(S, S->getType(), End);
  // The freeze is a use of our own in the preheader, which loop-closing keeps up to date.
  return isa<ConstantInt>(V) ? V : new FreezeInst(V, "", End->getIterator());
}

} // namespace

extern "C" {

// Also brings every loop into simplified and closed form, which changes the function.
Analyses *forerun_analyse(Function *F, ModuleAnalysisManager *Manager) {
  auto &Functions = Manager->getResult<FunctionAnalysisManagerModuleProxy>(*F->getParent()).getManager();
  Functions.invalidate(*F, PreservedAnalyses::none());
  auto &Dominators = Functions.getResult<DominatorTreeAnalysis>(*F);
  auto &Loops = Functions.getResult<LoopAnalysis>(*F);
  for (Loop *L : SmallVector<Loop *>(Loops.begin(), Loops.end()))
    simplifyLoop(L, &Dominators, &Loops, nullptr, nullptr, nullptr, false);
  for (Loop *L : Loops)
    formLCSSARecursively(*L, Dominators, &Loops, nullptr);
  return new Analyses{*F, Dominators, Loops, Functions.getResult<ScalarEvolutionAnalysis>(*F),
                      Functions.getResult<AAManager>(*F)};
}

// Closes the loops again, since expansions may have added uses, and drops the cached analyses.
void forerun_finish_analysis(Analyses *A, ModuleAnalysisManager *Manager) {
  for (Loop *L : A->Loops)
    formLCSSARecursively(*L, A->Dominators, &A->Loops, nullptr);
  auto &Functions = Manager->getResult<FunctionAnalysisManagerModuleProxy>(*A->F.getParent()).getManager();
  Functions.invalidate(A->F, PreservedAnalyses::none());
  delete A;
}

bool forerun_calls_setjmp(Function *F) { return F->callsFunctionThatReturnsTwice(); }

Loop *forerun_loop_of(Analyses *A, BasicBlock *B) { return A->Loops.getLoopFor(B); }
Loop *forerun_loop_parent(Loop *L) { return L->getParentLoop(); }
BasicBlock *forerun_loop_header(Loop *L) { return L->getHeader(); }
BasicBlock *forerun_loop_latch(Loop *L) { return L->getLoopLatch(); }
BasicBlock *forerun_loop_preheader(Loop *L) { return L->getLoopPreheader(); }
bool forerun_loop_is_clonable(Loop *L) { return L->isLoopSimplifyForm() && L->isSafeToClone(); }

// Whether a loop without effects is sure to end: by its trip count, or by the language's rules.
bool forerun_loop_ends(Analyses *A, Loop *L) {
  return isMustProgress(L) || !isa<SCEVCouldNotCompute>(A->Evolution.getConstantMaxBackedgeTakenCount(L));
}

BasicBlock *forerun_immediate_dominator(Analyses *A, BasicBlock *B) {
  auto *Node = A->Dominators.getNode(B);
  return Node && Node->getIDom() ? Node->getIDom()->getBlock() : nullptr;
}

// 0: not affine in the loop. 1: a constant step, in `Out`. 2: a step that is fixed when the loop starts.
int forerun_step(Analyses *A, Value *V, Loop *L, int64_t *Out) {
  const SCEV *Step = stepOf(A, V, L);
  return !Step ? 0 : asConstant(Step, Out) ? 1 : 2;
}

// With `StepOf`, its step; without, how often the loop's back edge is taken.
bool forerun_can_expand(Analyses *A, Loop *L, Value *StepOf) { return expandable(A, L, StepOf); }

Value *forerun_expand(Analyses *A, Loop *L, Value *StepOf) { return expand(A, L, expandable(A, L, StepOf)); }

// What a value that moves with the loop is in its first iteration.
Value *forerun_expand_start(Analyses *A, Loop *L, Value *V) {
  auto *Recurrence = stepOf(A, V, L) ? dyn_cast<SCEVAddRecExpr>(A->Evolution.getSCEV(V)) : nullptr;
  return Recurrence && Recurrence->getLoop() == L ? expand(A, L, ifExpandable(A, L, Recurrence->getStart())) : nullptr;
}

bool forerun_difference(Analyses *A, Value *Left, Value *Right, int64_t *Out) {
  return asConstant(A->Evolution.getMinusSCEV(A->Evolution.getSCEV(Left), A->Evolution.getSCEV(Right)), Out);
}

// The most bytes that a pointer's values can span while its base stays the same; all ones if unknown.
uint64_t forerun_span(Analyses *A, Value *Pointer) {
  const DataLayout &Layout = A->F.getParent()->getDataLayout();
  ConstantRange Range = A->Evolution.getSignedRange(A->Evolution.removePointerBase(A->Evolution.getSCEV(Pointer)));
  uint64_t Span = (Range.getSignedMax() - Range.getSignedMin()).getLimitedValue();
  const Value *Object = getUnderlyingObject(Pointer);
  if (auto *Global = dyn_cast<GlobalVariable>(Object); Global && Global->hasDefinitiveInitializer())
    Span = std::min<uint64_t>(Span, Layout.getTypeAllocSize(Global->getValueType()).getKnownMinValue());
  if (auto *Local = dyn_cast<AllocaInst>(Object))
    if (auto Size = Local->getAllocationSize(Layout))
      Span = std::min<uint64_t>(Span, Size->getKnownMinValue());
  return Span;
}

// Whether `Writer`, in any iteration, may change what `Load` reads in any other.
bool forerun_may_overwrite(Analyses *A, Instruction *Writer, LoadInst *Load) {
  if (!Writer->mayWriteToMemory())
    return false;
  // Scoped no-alias tags may hold within one iteration only, and offsets differ between iterations.
  auto anywhere = [](Value *Pointer, Instruction *Access) {
    AAMDNodes Tags;
    Tags.TBAA = Access->getAAMetadata().TBAA;
    return MemoryLocation::getBeforeOrAfter(Pointer, Tags);
  };
  BatchAAResults Batch(A->Aliases);
  Batch.enableCrossIterationMode();
  MemoryLocation Read = anywhere(Load->getPointerOperand(), Load);
  if (auto *Store = dyn_cast<StoreInst>(Writer); Store && Store->isSimple())
    return Batch.alias(anywhere(Store->getPointerOperand(), Store), Read) != AliasResult::NoAlias;
  return isModSet(Batch.getModRefInfo(Writer, Read));
}

bool forerun_always_continues(Instruction *I) { return isGuaranteedToTransferExecutionToSuccessor(I); }
bool forerun_is_speculatable(Instruction *I) { return isSafeToSpeculativelyExecute(I); }
bool forerun_may_write(Instruction *I) { return I->mayWriteToMemory(); }
bool forerun_touches_memory(Instruction *I) { return I->mayReadOrWriteMemory(); }

// Whether memory may be gone after this: it frees or unmaps, or lets another thread know that it may.
bool forerun_may_release(Instruction *I) {
  if (auto *Call = dyn_cast<CallBase>(I)) {
    if (Call->isInlineAsm())
      return true;
    bool Quiet = Call->hasFnAttr(Attribute::NoSync) || isa<MemIntrinsic>(Call);
    return !Call->onlyReadsMemory() && !(Call->hasFnAttr(Attribute::NoFree) && Quiet);
  }
  if (auto *Change = dyn_cast<AtomicRMWInst>(I))
    return Change->isVolatile() || isStrongerThanMonotonic(Change->getOrdering());
  return I->isAtomic() || I->isVolatile();
}

// Calls `Report` for each function of each cycle of calls, with a number for the cycle.
void forerun_recursions(Module *M, void *Context, void (*Report)(void *, Function *, unsigned)) {
  CallGraph Graph(*M);
  unsigned Number = 0;
  for (auto Component = scc_begin(&Graph); !Component.isAtEnd(); ++Component, ++Number)
    if (Component.hasCycle())
      for (CallGraphNode *Node : *Component)
        if (Node->getFunction())
          Report(Context, Node->getFunction(), Number);
}

} // extern "C"
