"""Puts rules into words. A kind or a choice that has none here is shown by its name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from compiler_opt.policy.rules import EVERY, INLINE, KEEP, LATE_INLINE, OPTION, words_of

Row = Mapping[str, Any]


class Kind(NamedTuple):
    title: str
    meaning: str


_KINDS = {
    INLINE: Kind(
        "Inlining",
        "Whether a call is replaced by a copy of the callee. It binds the build's last inliner, "
        "and the narrowest rule wins; a late-inline rule acts after that. "
        "Its bytes count the callee too, which may be dropped.",
    ),
    OPTION: Kind("Options", "A setting of LLVM or of the plugin, for the whole program."),
    "skip-ir": Kind("Optimiser passes skipped", "Passes that are not run, by LLVM's names."),
    "add": Kind("Passes added", "Passes that run after the optimiser's own."),
    "skip": Kind("Code generator passes skipped", "Optional passes that are not run."),
    "schedule": Kind("Instruction order", "How instructions are ordered as they are selected."),
    "layout": Kind("Block layout", "The order of a function's blocks, and so its branches' sizes."),
    "registers": Kind("Register allocation", "Which values get to choose a register first."),
    "rewrite": Kind("Rewrites", "Which of the ways to write each part of a function is taken."),
    "placement": Kind("Placement", "Which files' code may be moved. It saves no bytes by itself."),
}
_RERUN = "Runs -Oz a second time"
# By kind, a pattern of one word of a choice, and what it does.
_CHOICES: dict[str, dict[str, str]] = {
    OPTION: {
        "rerun-oz": _RERUN,
        "rerun-oz-in-link": f"{_RERUN}, in a link that optimises",
        "steer-compiles": "Applies the inlining rules in the compiles, and not in the link",
        "inline-late": "Leaves calls to single-use functions for the last inliner",
        "save-restore": "Shares prologues and epilogues among functions",
        "-homogeneous-prolog-epilog": "Shares prologues and epilogues among functions",
        "outline": "Moves repeated instructions into shared routines, even if their order differs",
        "match-registers": "Gives code the registers that others like it have, so that it repeats",
        "merge-similar": "Merges functions that differ at most in a few constants and callees",
        "narrow-switches": "Stores each case of a switch's table in two bytes",
        "narrow-tables": "Stores a table of small numbers in a narrower type",
        "near-addresses": "Makes an address with one instruction, as the program is within 1 MB",
        "order-functions": "Puts a function next to the one that it jumps to",
        "pin-arguments": "Passes a pointer to local functions in a register that calls preserve",
        "reassign-registers": "Moves values to registers that need fewer copies and bytes",
        "pass-tables": "Lets tables be relative though code that is kept fast passes them on",
        "relative-tables": "Stores a table's pointers as distances, which need no relocation",
        "reuse-flags": "Drops comparisons with zero whose answer the flags can already hold",
        "share-tails": "Lets an outlined routine jump to another that ends as it does",
        "spare-loops": "Keeps the outliner out of loops, which costs bytes and saves time",
        "store-arguments": "Stores stack arguments where pushing them would enlarge unwind tables",
        "-tail-merge-size=1": "Merges the equal ends of blocks, however short",
        "-global-merge-on-const": "Joins constants, so that they share one base address",
        "-enable-machine-outliner=always": "Moves repeated instructions into shared functions",
        "-enable-pre=false": "Does not copy a computation into other paths to remove a repeat",
        "-enable-load-pre=false": "Does not copy a load into other paths to remove a repeat",
        "-disable-licm-promotion": "Does not move a loop's memory accesses into registers",
        "-apply-ext-tsp-for-size": "Has LLVM order blocks for size",
        "(-.*)": r"Passes \1 to LLVM",
        "(.*)": r"Turns on the option \1",
    },
    "add": {
        "keep-frame-pointer": "Keeps a frame pointer, which can shorten accesses to the stack",
        "order-blocks": "Reorders blocks before code generation",
        "drop-jump-tables": "Uses comparisons in place of jump tables",
        "(.*)": r"Also runs the pass \1",
    },
    "schedule": {
        "source": "Orders instructions as the source does",
        "list-burr": "Orders instructions to need few registers",
        r"(\d+):\d+": r"Draws an order of instructions for \1% of the blocks",
    },
    "layout": {
        "relay": "Sends far branches by way of a near jump",
        r"\d+": "Orders blocks so that branches are few and short",
        r"\d+:\d+": "Tries another order of blocks, drawn from a seed",
    },
    "registers": {
        "most-used": "Gives registers first to the most used values",
        "hinted-most-used": "Gives registers first to values that prefer one, by most uses",
        "densest": "Gives registers first to the values whose uses lie closest together",
        "shortest": "Gives registers first to the shortest-lived values",
        r"(\d+):\d+": r"Shuffles the turn of \1% of the values at choosing a register",
    },
    "rewrite": {
        "learned": "Makes the rewrites that the network expects to save bytes",
        r"(\d+):\d+": r"Gives about \1 of the network's close calls the other answer",
    },
    "placement": {
        "default": "The linker script places none of it by name, so it may be moved and shared",
    },
}
_SKIPPERS = {"skip": "code generator's", "skip-ir": "optimiser's"}


def family(kind: str) -> str:
    """Returns the kind under which a rule is counted and explained."""
    return INLINE if kind in (KEEP, LATE_INLINE) else kind


def kind_of(kind: str) -> Kind:
    return _KINDS.get(family(kind), Kind(kind, "A kind of rule that this page has no words for."))


def legend(projects: Iterable[Row]) -> dict[str, Kind]:
    """Explains the kinds of rule that occur in some results of `with_words`."""
    lists = [row.get("rules", ()) for each in projects for row in (each, *each["symbols"])]
    used = {rule["family"] for rules in lists for rule in rules}
    return {kind: kind_of(kind) for kind in [*_KINDS, *sorted(used)] if kind in used}


def with_words(project: Row) -> dict[str, Any]:
    """Returns a project's breakdown, in which each rule has `words`, `family` and `lines`."""
    common = {
        rule["kind"]: _words_of(rule["choice"]) for rule in project["rules"] if "file" not in rule
    }
    symbols = [
        {**row, "rules": _worded(row["rules"], common)} if "rules" in row else row
        for row in project["symbols"]
    ]
    return {**project, "symbols": symbols, "rules": _worded(project["rules"], {})}


def _worded(rules: Iterable[Row], common: Mapping[str, Sequence[str]]) -> list[dict[str, Any]]:
    """Rules that read alike, as those of a destructor's variants do, become one."""
    merged: dict[tuple[str, str, object], dict[str, Any]] = {}
    for rule in rules:
        words, kind = describe(rule, common.get(rule["kind"], ())), family(rule["kind"])
        if "file" in rule:
            words = f"{rule['file']}: {words}"
        blank = {**rule, "words": words, "family": kind, "lines": [], "bytes_saved": 0}
        entry = merged.setdefault((kind, words, rule.get("callee")), blank)
        entry["lines"].append(rule["rule"])
        entry["bytes_saved"] += rule["bytes_saved"]
    return sorted(merged.values(), key=lambda entry: -entry["bytes_saved"])


def describe(rule: Row, common: Sequence[str] = ()) -> str:
    """The words for a rule with a `callee` are to be followed by its name.

    A function's rule replaces the whole program's, whose words are `common`, and repeats what it
    keeps of them. Only the difference is put into words.
    """
    kind, choice = rule["kind"], rule["choice"]
    if kind in (INLINE, KEEP):
        return _about_calls(rule)
    own = [choice] if kind == OPTION else _words_of(choice)
    added = [word for word in own if word not in common]
    dropped = [word for word in common if word not in own]
    if kind in _SKIPPERS:
        lists = (("Skips", added), ("Unlike the rest of the program, runs", dropped))
        said = [f"{verb} the {_SKIPPERS[kind]} {_passes(words)}" for verb, words in lists if words]
    else:
        said = [_step(kind, word) for word in added]
        said += [f"Leaves out the whole program's {', '.join(dropped)}"] * bool(dropped)
    if not said:
        whose = "the whole program's choice" if own else "LLVM's own choice"
        return f"Keeps to {whose} of {kind_of(kind).title.lower()}, whatever a network would take"
    return ". ".join(dict.fromkeys(said))


def _about_calls(rule: Row) -> str:
    verb = "Inlines" if rule["kind"] == INLINE else "Does not inline"
    if "callee" in rule:
        number = re.search(r"@(\d+)$", rule["choice"])
        return f"{verb} call {number[1]} to" if number else f"{verb} its calls to"
    calls = "its calls" if rule["choice"] == EVERY else "calls to it"
    default = "inlines" if rule["kind"] == INLINE else "does not inline"
    return f"Unless a narrower rule applies, the last inliner {default} {calls}"


def _step(kind: str, word: str) -> str:
    for pattern, words in _CHOICES.get(kind, {}).items():
        if match := re.fullmatch(pattern, word, re.DOTALL):
            return match.expand(words)
    return f"Sets {kind} to {word}"


def _passes(names: Sequence[str]) -> str:
    *others, last = names
    return f"passes {', '.join(others)} and {last}" if others else f"pass {last}"


def _words_of(choice: str) -> list[str]:
    return list(dict.fromkeys(words_of(choice)))
