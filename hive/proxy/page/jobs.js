// The parts of the list of jobs, and of one job's page. Each is [its view, what it shows], so it is redrawn only when that changes.

import { chart, when } from "./chart.js";
import { $, folded, make, percent, table, written } from "./page.js";

const TONES = { serving: "good", proving: "warn", damaged: "bad" };
const HEADING = ["name", "title", "model", "key", "stage", "held"];
const PADDING = 32; // of a card, in pixels

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const dollars = (usd) => (usd > 0 && usd < 0.01 ? "under $0.01" : usd.toLocaleString("en", { style: "currency", currency: "USD" }));
const note = (...children) => make("p", "note", ...children);
const code = (text) => make("code", "", text);
const card = (title, ...children) => make("article", "", make("h2", "", title), ...children);
const pre = (...children) => Object.assign(make("pre", "", ...children), { dir: "auto" });
const pretty = (value) => pre(JSON.stringify(value, null, 2));
const only = (job, ...names) => Object.fromEntries(names.map((name) => [name, job[name]]));

export function listParts({ jobs, passed, store }) {
  const sorted = jobs.toSorted((a, b) => (a.title ?? "").localeCompare(b.title ?? "")); // by nothing that moves
  const parts = (job) => [[link, only(job, ...HEADING)], [entry, job]];
  return [
    [overview, { jobs: jobs.length, passed }],
    ...(jobs.length ? [] : [[explanation, { isKey: !store }]]),
    ...sorted.flatMap((job) => (job.stage === "damaged" ? [[damaged, { name: job.name, store }]] : parts(job))),
  ];
}

export function jobParts({ job, store }) {
  if (!job) return [[missing, {}]];
  if (job.stage === "damaged") return [[damaged, { ...job, store }]];
  return [
    [heading, only(job, ...HEADING)],
    [state, only(job, "why", "precision", "held")],
    [shadow, only(job, "name", "held")],
    [saving, only(job, "calls", "local", "examples", "estimated_saving")],
    [served, { ...only(job, "calls", "local", "last_call", "history", "events"), width: $("view").clientWidth - PADDING }],
    [events, only(job, "events")],
    [audit, only(job, "audited", "agreed", "agreed_by_field")],
    [people, { ...only(job, "name", "judged"), store }],
    [prompt, { ...job.prompt, model: job.model }],
    [forgetting, { name: job.name, store }],
  ];
}

function overview({ jobs, passed }) {
  if (passed === undefined) return note(`This key has ${jobs ? counted(jobs, "job") : "no jobs"}. The address that hive proxy printed shows those of every key.`);
  return note(`${jobs ? counted(jobs, "job") : "No jobs yet"}. ${counted(passed, "request")} passed upstream since the proxy started.`);
}

function explanation({ isKey }) {
  return card(
    "What makes a job",
    make("p", "", "Chat or responses calls are one job if they share a key, a model, settings, a system prompt, a schema, and the fixed text around a part that varies."),
    make("p", "", "A job appears here once such calls recur, and their answers are labels, or JSON whose members are labels or spans of the text. Everything else is only passed on, and is not kept."),
    isKey && note("A key sees its jobs only if the upstream has accepted a call with it in the last few minutes."),
  );
}

function missing() {
  return card("There is no such job", make("p", "", "It may have been forgotten."));
}

function damaged({ name, store }) {
  return card(`Job ${name} is damaged`, make("p", "bad", "Its file cannot be read."), forgetting({ name, store }));
}

function forgetting({ name, store = "STORE" }) {
  return note("To delete all that is kept of this job: ", code(`hive store ${store} --forget ${name}`));
}

function badges({ stage, held }) {
  return [make("span", `stage ${TONES[stage] ?? ""}`, stage), held && make("span", "stage warn", "held in shadow")];
}

function figures(...pairs) {
  return make("div", "figures", ...pairs.map(([figure, meaning]) => make("p", "", make("b", "", figure), make("span", "note", meaning))));
}

function savings({ calls, local, estimated_saving: saved }) {
  const tokens = [saved ? count(saved.prompt_tokens + saved.completion_tokens) : "unknown", "tokens saved, estimated"];
  return [
    [count(calls), "calls"],
    [percent(local / (calls || 1)), `saved: ${counted(local, "call")}`],
    saved && saved.usd !== null ? [dollars(saved.usd), "saved, estimated"] : tokens,
  ];
}

function heading(job, title = make("h2", "title", job.title)) {
  return make("div", "row heading", Object.assign(title, { dir: "auto" }), ...badges(job), note(job.model && `${written(job.model)} · `, job.key && `key ${job.key} · `, code(job.name)));
}

function link(job) {
  return heading(job, Object.assign(make("a", "title", job.title), { href: `#/${job.name}` }));
}

function entry(job) {
  const agreement = job.audited ? [`${count(job.agreed)} of ${count(job.audited)}`, "audited calls agree"] : ["none", "audited yet"];
  return make("article", "", figures(...savings(job), agreement), note(job.why));
}

function state({ why, precision, held }) {
  const promise = `at least ${+(100 * precision).toFixed(4)}% of its answers agree with the upstream's, value for value`;
  return card(
    "State",
    make("p", "why", why),
    held && make("p", "warn", "While the job is held, the upstream answers every call."),
    note(`hive serves only once it has proved that ${promise}. The risk of a mistaken proof is at most 5%, over all of the job's refits. Where the upstream is wrong, an answer that agrees is wrong too.`),
  );
}

function shadow({ name, held }) {
  const box = Object.assign(make("input", ""), { type: "checkbox", role: "switch", checked: held, name });
  const meaning = make("span", "note", " The upstream answers every call, while hive still learns and is tested.");
  return make("label", "switch", box, make("span", "", "Hold in shadow.", meaning, Object.assign(make("span", "bad"), { role: "alert" })));
}

function saving(job) {
  const shown = figures(...savings(job), [count(job.examples), "examples kept"]);
  if (!job.estimated_saving) return card("Saved", shown, note("The upstream has reported no tokens for this job. A chat stream has them only if the client asks, with ", code("include_usage"), "."));
  const { prompt_tokens, completion_tokens, usd } = job.estimated_saving;
  return card(
    "Saved",
    shown,
    note(
      `The estimate is ${count(prompt_tokens)} tokens in and ${count(completion_tokens)} out: the calls that hive answered, times the mean tokens of the upstream's latest calls. `,
      ...(usd === null ? ["To see it in money, start the proxy with ", code("--price IN/OUT"), ", in dollars for a million tokens."] : []),
    ),
  );
}

function served(job) {
  if (!job.calls) return card("Share served", note("No call has been counted yet."));
  return card("Share served", chart(job, job.width), note("The share of calls that hive answered, in the order of their arrival. Each dot is an event."));
}

function events({ events }) {
  const rows = events.toReversed().map(({ call, time, text }) => [count(call), when(time), text]);
  return card("Events", rows.length ? make("div", "events", table(["call", "time", "what happened"], rows)) : note("Nothing has happened yet."));
}

function audit({ audited, agreed, agreed_by_field }) {
  const how = "A random share of the calls that hive is ready to answer goes upstream, and the two answers are compared.";
  if (!audited) return card("Audit", make("p", "", "No call has been audited yet."), note(how));
  const rows = Object.entries(agreed_by_field).filter(([path]) => path !== "$").map(([path, own]) => [path.replace(/^\$\./, ""), `${count(own)} of ${count(audited)}`]);
  return card(
    "Audit",
    make("p", "", `hive agreed with the upstream on ${count(agreed)} of ${counted(audited, "audited call")}.`),
    table(["field", "in both answers, and agreed"], rows),
    note(`${how} These counts cover the job's whole life, with its earlier routines, and that share varies. So they are not the proof, and do not measure the routine that serves now.`),
  );
}

function people({ name, judged, store = "STORE" }) {
  const command = code(`hive review ${store}/${name} --audit ${judged ? judged.asked : 100}`);
  if (!judged) return card("A person's audit", note("Only a person can say whether the answers are right. To judge a random sample: ", command));
  const [head, ...rows] = judged.table;
  return card(
    "A person's audit",
    ...judged.said.map((sentence) => make("p", "", sentence)),
    table(head, rows),
    note("The teacher is the upstream. These figures stay as they are until somebody judges more: ", command),
  );
}

function prompt({ route, model, messages, before, after, settings, schema }) {
  const titled = (title, body) => make("div", "", make("h3", "", title), body);
  const rows = [["model", model], ["API", route], ...Object.entries(settings)].map(([name, value]) => [name, written(value)]);
  return card(
    "Prompt",
    ...messages.map(({ role, text }) => titled(role, pre(text))),
    titled("user", pre(before, make("dfn", "", "the part that varies"), after)),
    table(["setting", "value"], rows),
    schema && folded("Schema", pretty(schema)),
  );
}
