"""The kinds of decision, and the search space of each.

How the choices of `add`, `schedule`, `layout`, `registers` and `rewrite` are written in rules.txt:

- `add`: Function passes to run at the end, as `opt -passes` takes them; or `order-blocks`,
  `keep-frame-pointer`, `drop-jump-tables`.
- `schedule`: The instruction selector's scheduler: `source`, `list-burr`, or `PERCENT:SEED` to draw
  one for some blocks.
- `layout`: `EFFORT:SEED` orders blocks so that branches are few and short. `relay` sends far
  branches by way of a near jump.
- `registers`: The allocator's order: `most-used`, `hinted-most-used`, `densest`, `shortest`, or
  `PERCENT:SEED` to shuffle some ranges.
- `rewrite`: `learned` makes the rewrites that the network expects to pay, and `COUNT:SEED` reverses
  about that many of its close calls.

Inlining rules and `skip-ir` act only in a build's last optimisation, so that nothing later undoes
them. Where each of our options applies:

- `store-arguments`: On x86-64, stores a call's stack arguments where pushing them would cost more
  in unwind tables: in a function that handles exceptions, and has more calls than such arguments,
  and no call with more than eight.
- `save-restore`: On RISC-V, with LLVM 21 or later, shares prologues and epilogues as
  `-msave-restore` does, but brings its own routines. It passes over RV32E, Zcmp, reserved registers
  and functions with asynchronous unwind tables. A preset uses it only in a module with 48 functions
  that will gain.
- `outline`: With LLVM 21 or later, moves repeated instructions into shared routines before LLVM's
  outliner does, and finds them in any order that computes the same. Routines that make no call,
  LLVM's too, get no unwind entry. But in a module with both exceptions and `-g`, LLVM writes one
  for every function, which can cost all that the routines save. On x86-64 it takes nothing from a
  loop, nor from the usual path of a function with 24 uses. It calls a routine that returns only
  from code that seldom runs; elsewhere a routine costs one jump, on the way to a callee or out of
  the function. It passes over reserved registers, branch protection and instrumented code. On
  x86-64 a preset takes a module of over 40,000 instructions, some 160 kB of code, in batches.
  `-mllvm -enable-machine-outliner=never` turns it off.
- `reassign-registers`: On x86, Thumb and RISC-V, after register allocation, moves values among the
  registers where that removes a copy or gives an instruction a shorter encoding. It adds no spill
  and saves no more registers.
- `relative-tables`: In 64-bit position-independent code, stores the pointers of a local table as
  32-bit distances, which need no relocation. It follows the table's address through local
  functions, and passes over one that is written, copied, stored or handed to other code. A debugger
  shows such a table as optimised out.
- `spare-loops`: On Arm, AArch64 and RISC-V, keeps both outliners out of loops that make no call,
  and off the main path of the others. It costs bytes to save time, so it comes with the first
  options and is never searched; `--allow_slower` leaves it out.
"""
