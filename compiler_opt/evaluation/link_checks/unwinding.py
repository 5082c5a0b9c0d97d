"""Checks that an exception, a cancellation or a backtrace can pass each call that it could."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from compiler_opt.compiler import elf_image
from compiler_opt.compiler.arm_exidx import ExceptionIndex
from compiler_opt.compiler.branches import INDIRECT, find_branches
from compiler_opt.compiler.eh_frame import EhFrame, Row
from compiler_opt.compiler.elf_image import Image
from compiler_opt.evaluation.link_checks.symbols import Entities, Entity
from compiler_opt.evaluation.link_checks.violation import Violation

# By its number in DWARF.
_STACK_POINTER = {elf_image.X86_64: 7, elf_image.I386: 4, elf_image.AARCH64: 31, elf_image.RISCV: 2}
_PUSHES_ARGUMENTS = (elf_image.X86_64, elf_image.I386)
_STACK_ALIGNMENT = 16
_THROWING = {"__cxa_throw", "__cxa_rethrow", "_Unwind_Resume"}

_NO_RULE = "has no unwind rule"
_UNSAVED = "has an unwind rule that does not say where the return address is"
_OUTSIDE = "has an unwind rule that puts a saved register outside the frame"
_MISALIGNED = "has an unwind rule by which the stack is not aligned"
_UNEQUAL = "has an unwind rule that differs from those of the function's other calls"


class _Calls:
    """A binary's calls, and what is wrong with their rules. Functions go by their index.

    Attributes:
      callees: Of each function, the functions that it calls or jumps to.
      sites: The addresses of the calls of each function that `is_own`.
    """

    def __init__(self, image: Image, entities: Entities, own: Collection[str]) -> None:
        self._machine = image.machine
        self._frames, self._index = EhFrame(image), ExceptionIndex(image)
        functions = (each for each in entities.all if each.is_function and each.size)
        self.functions = sorted(functions, key=lambda each: each.address)
        starts = np.array([each.address for each in self.functions], np.int64)
        # A part or a copy of a function, such as f.cold, is named after it.
        self.is_own = [
            _is_outlined(each) or any(n in own or n.partition(".")[0] in own for n in each.names)
            for each in self.functions
        ]
        # The index -1 stands for all that is in no function.
        ends = np.array([*(each.address + each.size for each in self.functions), -1 << 63])

        def holders(addresses: np.ndarray) -> np.ndarray:
            index = np.searchsorted(starts, addresses, "right") - 1
            return np.where(addresses < ends[index], index, -1)

        at, to, is_call = find_branches(image)
        callers, callees = holders(at), np.where(to == INDIRECT, -1, holders(to))
        # Thumb-1 makes a far jump with a call.
        is_recursive = is_call & (to == np.append(starts, 0)[callers])
        leaves = (callers >= 0) & ((callers != callees) | is_recursive)
        # An outlined function that calls nothing is never on the stack when unwinding starts.
        is_outlined = np.array([*(_is_outlined(each) for each in self.functions), False])
        is_leaf = is_outlined.copy()
        while (spoilt := callers[leaves & is_leaf[callers] & ~is_leaf[callees]]).size:
            is_leaf[spoilt] = False
        self.callees: dict[int, set[int]] = collections.defaultdict(set)
        self.sites: dict[int, list[int]] = collections.defaultdict(list)
        self._parents: dict[int, set[int]] = collections.defaultdict(set)
        chosen = leaves & ~is_leaf[callees] & np.array([*self.is_own, False])[callers]
        columns = at, callers, callees, is_call, is_outlined[callees]
        for address, caller, callee, calls, outlined in zip(
            *(column[chosen].tolist() for column in columns), strict=True
        ):
            self.callees[caller].add(callee)
            if calls:
                self.sites[caller].append(address)
            if outlined:
                self._parents[callee].add(caller)

    def origins(self, function: int) -> list[int]:
        """Returns the functions that this was outlined from, or else itself."""
        found, pending = {function}, [function]
        while pending:
            pending += (new := self._parents.get(pending.pop(), set()) - found)
            found |= new
        return sorted(each for each in found if each not in self._parents) or [function]

    def is_covered(self, function: int) -> bool:
        address = self.functions[function].address
        has_entry = self._frames.entry_at(address) is not None
        return has_entry or self._index.pops_return_address(address) is not None

    def faults(self, function: int) -> set[str]:
        sites = self.sites[function]
        if (pops := self._index.pops_return_address(sites[0])) is not None:
            return set() if pops else {_UNSAVED}
        entries = [(self._frames.entry_at(address), address) for address in sites]
        rows = {row for entry, at in entries if entry and (row := entry.row_at(at))}
        faults = {fault for row in rows if (fault := self._fault(row))}
        if not all(entry for entry, _ in entries):
            faults.add(_NO_RULE)
        # A function has one prologue, which all of its calls follow.
        is_fixed = self._machine not in _PUSHES_ARGUMENTS
        if not faults and len({(r.register, r.offset * is_fixed, r.saved) for r in rows}) > 1:
            faults.add(_UNEQUAL)
        return faults

    def _fault(self, row: Row) -> str:
        if not row.has_return_address:
            return _UNSAVED
        if row.register is not None and row.register == _STACK_POINTER.get(self._machine):
            if any(slot is not None and slot < -row.offset for _, slot in row.saved):
                return _OUTSIDE
            if self._machine == elf_image.X86_64 and row.offset % _STACK_ALIGNMENT:
                return _MISALIGNED
        return ""


class UnwindCheck:
    """`own` names the functions that are compiled anew. The libraries' cannot change."""

    def __init__(self, baseline: Image, entities: Entities, own: Collection[str]) -> None:
        calls = _Calls(baseline, entities, own)
        self._covered = {
            name
            for index, each in enumerate(calls.functions)
            if calls.is_own[index] and not each.is_generated and calls.is_covered(index)
            for name in each.names
        }
        # If not, only what may throw has rules, and LLVM may find that less does.
        self._covers_all = all(
            calls.is_covered(index)
            for index in calls.sites
            if not calls.functions[index].is_generated
        )
        self._known = {
            (name, fault)
            for _, fault, origins in self._faults(calls)
            for origin in origins
            for name in calls.functions[origin].names
        }
        # A build may ask for less alignment.
        self._aligns = not any(fault == _MISALIGNED for _, fault in self._known)

    def violations(
        self, image: Image, entities: Entities, own: Collection[str]
    ) -> Iterator[Violation]:
        if not self._covered:
            return
        calls = _Calls(image, entities, own)
        for index, fault, origins in self._faults(calls):
            if fault == _MISALIGNED and not self._aligns:
                continue
            blamed = [
                calls.functions[origin].names
                for origin in origins
                if not any((name, fault) in self._known for name in calls.functions[origin].names)
                and self._must_unwind(calls, index, origin, fault)
            ]
            if blamed:
                where = "code outlined from " * (index not in origins) + blamed[0][0]
                names = frozenset(name for each in blamed for name in each)
                yield Violation(f"a call in {where} {fault}", names)

    def _faults(self, calls: _Calls) -> Iterator[tuple[int, str, Sequence[int]]]:
        for index in calls.sites:
            for fault in sorted(calls.faults(index)):
                yield index, fault, calls.origins(index)

    def _must_unwind(self, calls: _Calls, index: int, origin: int, fault: str) -> bool:
        if index != origin:
            return calls.is_covered(origin)
        if fault != _NO_RULE or self._covers_all:
            return True
        callees = (callee for callee in calls.callees[index] if callee >= 0)
        return not self._covered.isdisjoint(calls.functions[index].names) and any(
            _THROWING.intersection(calls.functions[callee].names)
            or (calls.is_own[callee] and calls.is_covered(callee))
            for callee in callees
        )


def _is_outlined(function: Entity) -> bool:
    return any(name.startswith("OUTLINED_FUNCTION") for name in function.names)
