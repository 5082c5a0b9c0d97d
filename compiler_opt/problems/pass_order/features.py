"""What a pass-ordering policy sees."""

from __future__ import annotations

PROBLEM = "pass_order"

# CompilerGym's names, in its order, which is also that of native/Autophase.cpp.
_NAMES = """
    BBNumArgsHi BBNumArgsLo onePred onePredOneSuc onePredTwoSuc oneSuccessor twoPred twoPredOneSuc
    twoEach twoSuccessor morePreds BB03Phi BBHiPhi BBNoPhi BeginPhi BranchCount returnInt
    CriticalCount NumEdges const32Bit const64Bit numConstZeroes numConstOnes UncondBranches
    binaryConstArg NumAShrInst NumAddInst NumAllocaInst NumAndInst BlockMid BlockLow NumBitCastInst
    NumBrInst NumCallInst NumGetElementPtrInst NumICmpInst NumLShrInst NumLoadInst NumMulInst
    NumOrInst NumPHIInst NumRetInst NumSExtInst NumSelectInst NumShlInst NumStoreInst NumSubInst
    NumTruncInst NumXorInst NumZExtInst TotalBlocks TotalInsts TotalMemInst TotalFuncs ArgsPhi
    testUnary
"""
AUTOPHASE = tuple(_NAMES.split())
STEPS_LEFT = "steps_left"
INSTRUCTIONS = AUTOPHASE.index("TotalInsts")


def feature_names(steps_left: bool) -> tuple[str, ...]:
    return (*AUTOPHASE, STEPS_LEFT) if steps_left else AUTOPHASE
