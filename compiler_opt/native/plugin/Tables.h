// The names of a log's tables. compiler/tables.py is the other end.

#ifndef COMPILER_OPT_TABLES_H
#define COMPILER_OPT_TABLES_H

namespace compiler_opt::tables {

constexpr char Code[] = "code";
constexpr char Copies[] = "copies";
constexpr char Functions[] = "functions";
constexpr char FunctionsChosen[] = "functions.chosen";
constexpr char FunctionsFeatures[] = "functions.features";
constexpr char InliningDecisions[] = "inlining.decisions";
constexpr char InliningFeatures[] = "inlining.features";
constexpr char InliningObservations[] = "inlining.observations";
constexpr char Ir2NativeFeatures[] = "ir2native.features";
constexpr char Ir2NativeFirst[] = "ir2native.first";
constexpr char Ir2NativeInlinings[] = "ir2native.inlinings";
constexpr char Ir2NativeLast[] = "ir2native.last";
constexpr char Ir2NativeRows[] = "ir2native.rows";
constexpr char Lacking[] = "lacking";
constexpr char Moves[] = "moves";
constexpr char MovesTraits[] = "moves.traits";
constexpr char Names[] = "names";
constexpr char OtherNames[] = "other_names";
constexpr char PassesDecisions[] = "passes.decisions";
constexpr char PlacementFile[] = "placement.file";
constexpr char PlacementSymbols[] = "placement.symbols";
constexpr char References[] = "references";
constexpr char Repeats[] = "repeats";
constexpr char RewritesActions[] = "rewrites.actions";
constexpr char RewritesFeatures[] = "rewrites.features";
constexpr char RewritesNames[] = "rewrites.names";
constexpr char RewritesObservations[] = "rewrites.observations";
constexpr char RewritesSavings[] = "rewrites.savings";
constexpr char SearchActions[] = "search.actions";
constexpr char SearchFailed[] = "search.failed";
constexpr char SearchObservations[] = "search.observations";
constexpr char SearchRules[] = "search.rules";
constexpr char SearchSavings[] = "search.savings";
constexpr char SearchSteps[] = "search.steps";
constexpr char SearchTrials[] = "search.trials";
constexpr char Symbols[] = "symbols";
constexpr char Target[] = "target";
constexpr char Unit[] = "unit";
constexpr char Unmeasurable[] = "unmeasurable";

} // namespace compiler_opt::tables

#endif
