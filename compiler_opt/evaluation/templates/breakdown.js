// Shows results.json's "breakdown". Names only ever become text nodes.
"use strict";
const PAGE_ROWS = 50;
const LISTED_NOTES = 4;
const find = (selector) => document.querySelector(selector);
const projects = new Map(Object.entries(JSON.parse(find("#breakdown").textContent)));
const state = { view: "symbols", sort: "change", direction: 1, file: null, shown: PAGE_ROWS };
const bytes = (count) => count.toLocaleString("en-US");
const signed = (count) => (count > 0 ? "+" : "") + bytes(count);

function make(tag, children, properties = {}) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function prepare(project) {
  for (const row of [...project.sections, ...project.files, ...project.symbols]) {
    row.change = row.policy - row.baseline;
    const rules = (row.rules ?? []).map((rule) => rule.rule);
    row.text = [row.name, row.file, ...(row.symbols ?? []), ...rules].join("\n").toLowerCase();
    row.formerCallers = [];
  }
  for (const row of project.symbols) {
    const callees = new Map((row.calls_gone ?? []).map((index) => [index, "Was called by "]));
    for (const rule of row.rules ?? []) {
      if (rule.kind === "inline" && "callee" in rule) callees.set(rule.callee, "Inlined into ");
    }
    for (const [index, words] of callees) project.symbols[index].formerCallers.push([words, row]);
  }
}

function update(changes) {
  Object.assign(state, { shown: PAGE_ROWS }, changes);
  draw();
}

function jump(search, file) {
  find("#search").value = search;
  find("#changed").checked = false;
  update({ view: "symbols", file });
}

function mention(row) {
  const link = make("a", [make("code", [row.name])], { href: "#views" });
  link.onclick = () => jump(row.name, null);
  return [link, ` (${bytes(row.baseline)} → ${bytes(row.policy)})`];
}

function describeRule(rule, symbols) {
  let words = [make("code", [`${rule.kind} ${rule.choice}`])];
  const call = rule.choice.match(/@(\d+)$/);
  if (rule.callee !== undefined) {
    const verb = rule.kind === "inline" ? "Inlines " : "Keeps ";
    words = [verb, call ? `call ${call[1]} to ` : "its calls to ", ...mention(symbols[rule.callee])];
  } else if (rule.kind === "inline" || rule.kind === "keep") {
    const where = rule.choice === "*" ? "that it makes" : "to it";
    words = [`Every call ${where} is ${rule.kind === "inline" ? "inlined" : "kept"}`];
  }
  if (rule.bytes_saved) words.push(`: saved ${bytes(rule.bytes_saved)} bytes`);
  return make("li", words, { title: rule.rule });
}

function notes(row, symbols) {
  const rules = [...(row.rules ?? [])].sort((a, b) => b.bytes_saved - a.bytes_saved);
  const ruled = new Set(rules.map((rule) => rule.callee));
  const about = (words, other) => make("li", [words, ...mention(other)]);
  const calls = (words, indices = []) =>
    indices.filter((index) => !ruled.has(index)).map((index) => about(words, symbols[index]));
  const items = [
    ...rules.map((rule) => describeRule(rule, symbols)),
    ...calls("No longer calls ", row.calls_gone),
    ...calls("Now calls ", row.calls_new),
    ...row.formerCallers.map(([words, caller]) => about(words, caller)),
  ];
  for (const side of ["baseline", "policy"]) {
    const owner = symbols[row[`${side}_folded_into`]];
    if (owner) items.push(about(`With the ${side}, shares the bytes of `, owner));
  }
  if (items.length <= LISTED_NOTES + 1) return items.length ? [make("ul", items)] : [];
  const list = make("ul", items.slice(0, LISTED_NOTES));
  const onclick = () => list.replaceChildren(...items);
  list.append(make("li", [make("button", [`${items.length - LISTED_NOTES} more`], { onclick })]));
  return [list];
}

function cells(label, { baseline, policy }) {
  const change = policy - baseline;
  const className = change < 0 ? "good" : change > 0 ? "bad" : "muted";
  const sizes = [baseline, policy].map((size) => make("td", [bytes(size)]));
  return [make("td", label), ...sizes, make("td", [signed(change)], { className })];
}

function label(row, symbols) {
  const name = make("code", [row.name], { className: "name", title: row.symbols?.join("\n") ?? "" });
  if (state.view === "sections") return [name];
  if (state.view === "files") return [make("button", [name], { onclick: () => jump("", row.name) })];
  const file = row.kind === "other" ? "" : row.file;
  return [name, make("small", [file], { className: "muted" }), ...notes(row, symbols)];
}

function draw() {
  const project = projects.get(find("#project").value);
  const all = project[state.view];
  const words = find("#search").value.toLowerCase().split(/\s+/);
  const changedOnly = find("#changed").checked;
  const rows = all.filter(
    (row) =>
      words.every((word) => row.text.includes(word)) &&
      (!changedOnly || row.change) &&
      (state.file === null || row.file === state.file),
  );
  const order = (a, b) => (a > b) - (a < b);
  rows.sort((a, b) => state.direction * order(a[state.sort], b[state.sort]) || b.policy - a.policy);
  const sum = (side) => rows.reduce((total, row) => total + row[side], 0);
  const counted =
    rows.length === all.length ? "The whole binary" : `${bytes(rows.length)} of ${bytes(all.length)} rows`;
  find("#total").replaceChildren(...cells([counted], { baseline: sum("baseline"), policy: sum("policy") }));
  const shown = rows.slice(0, state.shown);
  find("#bytes tbody").replaceChildren(
    ...shown.map((row) => make("tr", cells(label(row, project.symbols), row))),
  );
  find("#more").hidden = shown.length === rows.length;
  find("#more").textContent = `Show more of the other ${bytes(rows.length - shown.length)}`;
  find("#file").hidden = state.file === null;
  find("#file").textContent = `${state.file} ✕`;
  find("#general").hidden = !project.rules.length;
  find("#general ul").replaceChildren(...project.rules.map((rule) => describeRule(rule, [])));
  for (const button of document.querySelectorAll("[data-view]")) {
    button.ariaPressed = button.dataset.view === state.view;
  }
  for (const button of document.querySelectorAll("[data-sort]")) {
    const direction = state.direction > 0 ? "ascending" : "descending";
    button.parentElement.ariaSort = button.dataset.sort === state.sort ? direction : "none";
  }
}

for (const [name, project] of projects) {
  prepare(project);
  find("#project").append(new Option(name, name));
}
for (const button of document.querySelectorAll("[data-view]")) {
  button.onclick = () => update({ view: button.dataset.view, file: null });
}
for (const button of document.querySelectorAll("[data-sort]")) {
  const sort = button.dataset.sort;
  const first = sort === "name" || sort === "change" ? 1 : -1;
  button.onclick = () => update({ sort, direction: sort === state.sort ? -state.direction : first });
}
find("#project").hidden = projects.size === 1;
find("#project").onchange = find("#file").onclick = () => update({ file: null });
find("#search").oninput = find("#changed").onchange = () => update({});
find("#more").onclick = () => update({ shown: state.shown * 3 });
draw();
