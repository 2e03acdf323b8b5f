// A task's card: the answer, how far to trust it, and then the drafts.

import { folded, make, marked, written } from "./page.js";

const STAGES = { solve: "draft", sample: "sample", repair: "repair", escalate: "draft", human: "typed", cache: "cached" };
const CLAIMS = {
  arithmetic: "its equations are true",
  choice: "it is one of the options",
  json: "it has the form that was asked for",
  examples: "it fits the prompt's examples",
  tests: "your tests, as listed",
  source: "its values are in the source",
  label: "it is one of the labels",
  tools: "each call fits an offered tool",
  quotes: "what it quotes is in the passages",
};
const OUTCOMES = { pass: "passed", fail: "failed", unknown: "checked nothing" };
const MOST_UNFOLDED = 20; // tests or fields

export const wording = { right: "being right" }; // or agreeing, for a routine that was taught
export const names = {}; // of the server's models, by their specs

export function modelName(spec) {
  const url = /^https?:\/\/([^/#]+)[^#]*(?:#([^,=]+)(?:,|$))?/.exec(spec);
  return Object.hasOwn(names, spec) ? names[spec] : url ? (url[2] ?? url[1]) : spec.split("/").pop();
}

export function draftView({ text, findings, splices = [] }) {
  const faults = findings.filter((finding) => finding.span).map((finding) => ["mark", finding.message, ...finding.span]);
  const mends = splices.map(({ replaced, span }) => ["ins", `hive wrote this${replaced && ` in place of ${replaced}`}`, ...span]);
  return [marked(text, [...faults, ...mends]), ...findings.map((finding) => make("p", "finding", finding.message))];
}

function attemptView(attempt) {
  const p = attempt.p_correct == null ? "" : ` · p = ${attempt.p_correct.toFixed(2)}`;
  const title = `${STAGES[attempt.stage]} · ${modelName(attempt.model)}${p}`;
  return make("div", "attempt", make("p", "note", title), ...draftView(attempt));
}

function headline(task) {
  if (task.stopped) return ["bad", `Stopped: ${task.stopped}`];
  if (task.awaits_person) return ["warn", "Waits for a person"];
  if (!task.verdict) return task.is_lost ? ["bad", "Unknown: the server does not answer"] : ["", "Working…"];
  if (task.error) return ["bad", `Could not be done: ${task.error}`];
  if (task.verdict === "abstained") return ["warn", "Not served: hive is not sure enough"];
  if (!task.ok) return ["bad", "Not served: a check fails it"];
  if (["keep", "answer"].includes(task.decisions?.at(-1)?.action)) return ["", "Settled by a person"];
  if (task.findings.length) return ["warn", "Served, with doubts"];
  return task.verified ? ["good", "Verified"] : ["", "Served, not verified"];
}

function trustView(task) {
  const checked = task.status === "pass" ? task.checks_run.map((check) => CLAIMS[check] ?? `it passed ${check}`) : [];
  const sure = task.p_correct != null ? `Chance of ${wording.right} ${Math.min(task.p_correct, 0.99).toFixed(2)}` : task.confidence != null && `Confidence ${task.confidence.toFixed(2)}`;
  const lines = [
    sure && `${sure}.`,
    checked.length ? `Checked: ${checked.join("; ")}.` : task.status === "unknown" && "Nothing in it could be checked.",
    task.ok && task.status !== "fail" && (task.verified ? "Nothing else was checked." : "Whether it is right was not checked."),
  ];
  return make("p", "note trust", lines.filter(Boolean).join(" "));
}

function testsView({ tests = [] }) {
  const row = (test) => make("li", `test ${test.status}`, `${test.message === "not run" ? "not run" : OUTCOMES[test.status]}: `, make("code", "", test.name));
  const list = make("ul", "", ...tests.map(row));
  const passed = tests.filter((test) => test.status === "pass").length;
  return tests.length > MOST_UNFOLDED ? folded(`${passed} of ${tests.length} tests passed`, list) : tests.length && list;
}

// Each field of an extraction: its value, its confidence, and where the source has it.
function fieldsView({ fields = {}, excerpts = {} }) {
  const row = ([path, { value, confidence, withheld }]) => {
    const [before, text, after] = excerpts[path] ?? [];
    const cells = [[path.slice(2)], [written(value), withheld && " (withheld)"], [confidence?.toFixed(2)], [before, text && make("dfn", "", text), after]];
    return make("tr", withheld ? "warn" : "", ...cells.map((cell) => make("td", "", ...cell)));
  };
  const rows = Object.entries(fields).filter(([path]) => path !== "$").map(row);
  const head = make("tr", "", ...["field", "value", "confidence", Object.keys(excerpts).length ? "in the source" : ""].map((name) => make("th", "", name)));
  const table = make("table", "leaves", head, ...rows);
  return rows.length > MOST_UNFOLDED ? folded(`${rows.length} fields`, table) : rows.length && table;
}

// What was read from the reply, without the prose around it, where the value is a whole in itself.
function answerOf({ value, answer }) {
  if (value == null || (Array.isArray(value) && !value.length)) return answer;
  return typeof value === "string" ? value : JSON.stringify(value, null, 1);
}

export function taskView(task) {
  const [tone, words] = headline(task);
  const card = make("article", "", make("strong", `verdict ${tone}`, words), make("p", "question", task.question ?? `Task ${task.id}`));
  card.dataset.id = task.id;
  const drafts = task.attempts.map(attemptView);
  if (!task.verdict || !task.attempts.length) card.append(...drafts);
  else {
    const doubts = task.findings.map((finding) => make("p", "finding", finding.message));
    const shown = [task.ok && make("pre", `served ${tone}`, answerOf(task)), fieldsView(task), trustView(task), ...doubts, testsView(task)];
    card.append(...shown.filter(Boolean), folded(`${drafts.length} ${drafts.length > 1 ? "drafts" : "draft"}, ${task.usage.completion_tokens} tokens`, ...drafts));
  }
  return card;
}
