// The review queue. It shows one case at a time, and takes no key or click that was meant for another.

import { draftView } from "./cards.js";
import { editorFor } from "./editors.js";
import { $, call, folded, make, reporting, show, table, written } from "./page.js";

const ACTIONS = { answer: "Use my answer", keep: "Keep the draft", wrong: "Wrong, and I have no answer", again: "Solve again", api: "Send to the API", skip: "Skip", refuse: "Refuse the client" };

const BOUNCE_MS = 250; // after a decision, when a second press is a slip
const SETTLE_MS = 500; // after a case changes by itself
const WORD_MS = 500; // that a command's key waits, since it may begin a word

let reviewer = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
try {
  reviewer = localStorage.reviewer ??= reviewer;
} catch {} // a browser that stores nothing is a new reviewer at each visit

let shown, editor;
let [bouncesUntil, deafUntil, hasTyped] = [0, 0, false];
let hasEnded = false; // the case has, but it stays so that what was typed is not lost
let [isBusy, turn] = [false, 0]; // a poll that began before a decision must not bring its case back
let pending = null; // a command's key, until it is clear that no word follows

function act(path, body) {
  if (isBusy || performance.now() < deafUntil) return;
  [isBusy, turn] = [true, turn + 1];
  return reporting($("refused"), async () => draw(await call(path, { ...body, reviewer }), true)).finally(() => ([isBusy, turn] = [false, turn + 1]));
}

const decide = (action, text = "") => act("/cascade/decide", { id: shown.id, action, text });
const undo = () => ($("undo").disabled ? ($("refused").textContent = "You have no decision to undo.") : act("/cascade/undo", {}));

function send() {
  try {
    decide("answer", editor.text());
  } catch (error) {
    $("refused").textContent = error.message;
  }
}

function accept() {
  if (shown.status === "fail") $("refused").textContent = `A check fails this draft. Correct it, or press "${ACTIONS.keep}".`;
  else if (shown.choices.includes("keep")) decide("keep");
}

function askedView(one) {
  const turns = one.turns.filter((turn) => turn.content);
  const turnView = ({ role, content }) => make("div", "", turns.length > 1 && make("p", "note", role), make("pre", "asked", content));
  const more = { "Set-up code": one.prelude, Tests: one.tests, Schema: one.schema, Tools: one.tools };
  const given = Object.entries(more).filter(([, part]) => part);
  return [
    ...turns.map(turnView),
    editor.source ?? (one.source && make("pre", "asked", one.source)),
    ...given.map(([title, part]) => folded(title, make("pre", "", typeof part === "string" ? part : JSON.stringify(part, null, 1)))),
  ];
}

function caseView(one) {
  editor = editorFor(one, (label) => one === shown && decide("answer", label)); // a key that waited may be too late
  const button = (action) =>
    Object.assign(make("button", action, ACTIONS[action]), { onclick: (event) => event.detail < 2 && (action === "answer" ? send() : decide(action)) });
  const actions = Object.keys(ACTIONS).filter((action) => action === "skip" || one.choices.includes(action));
  const confidence = editor.showsDraft && one.confidence != null && make("p", "note", `The best guess, with confidence ${one.confidence.toFixed(2)}`);
  const why = editor.showsDraft ? draftView(one) : one.findings.map((finding) => make("p", "note", `Not served: ${finding.message}`));
  const others = (one.others ?? []).map((other) => otherView(one, other));
  return make("article", "", ...askedView(one), confidence, ...why, ...editor.nodes, make("p", "row", ...actions.map(button)), ...others);
}

// In a proxy's audit, where hive and the teacher differ.
function otherView(one, other) {
  const use = Object.assign(make("button", "", "Use this one"), { onclick: (event) => event.detail < 2 && one === shown && decide("answer", written(other)) });
  return make("div", "attempt other", make("p", "note", "Another answer was given too:"), make("pre", "", JSON.stringify(other, null, 1)), use);
}

function auditView({ said, table: [head, ...rows] }) {
  return make("article", "", make("h2", "", "How many are right"), ...said.map((line) => make("p", "", line)), table(head, rows));
}

function draw({ case: one, waiting, done, latest, unwritten, problem, audit }, hasActed) {
  show($("audit"), audit ? [audit] : [], auditView);
  if (hasActed) $("done").textContent = done;
  $("latest").textContent = latest && !$("done").textContent.includes(latest) ? `Undo takes back ${latest}.` : "";
  $("unwritten").textContent = problem || (unwritten ? "Every decision is saved. The run's other files catch up now and then, and when you stop." : "");
  $("unwritten").className = problem ? "bad" : "note";
  $("gate").hidden = !(one || latest || shown || $("done").textContent || $("gate").dataset.stays);
  $("waiting").textContent = waiting ? `${waiting} waiting for you` : "Nothing waits for you";
  $("undo").disabled = !latest;
  if (hasActed) bouncesUntil = performance.now() + BOUNCE_MS;
  hasEnded = !hasActed && shown && one?.id !== shown.id && editor.isChanged();
  if (hasEnded) return ($("deadline").textContent = "This case has ended. Clear your answer, or press Escape, to go on.");
  const late = one?.is_late ? "Its client already has an answer. Yours corrects the log." : "";
  $("deadline").textContent = one?.seconds_left == null ? late : `It is skipped in ${one.seconds_left} s, and its client refused, unless you type.`;
  if (one && one.id === shown?.id) return;
  if (shown && !hasActed) {
    [$("refused").textContent, deafUntil] = ["The case that was here has ended.", performance.now() + SETTLE_MS];
    takePending();
  }
  $("case").replaceChildren(...(one ? [caseView(one)] : []));
  $("instruction").hidden = !one?.instruction;
  $("instruction").lastChild.textContent = one?.instruction ?? "";
  shown = one;
}

export async function pollQueue() {
  const [asked, typing] = [turn, hasTyped];
  hasTyped = false;
  const state = await call("/cascade/case", { id: shown?.id ?? "", typing, reviewer });
  if (asked === turn && !isBusy) draw(state, false);
}

function isOnScreen(node) {
  const { top, bottom } = node.getBoundingClientRect(); // both are 0 if it is hidden
  return bottom > 0 && top < innerHeight;
}

function takePending() {
  const taken = pending;
  clearTimeout(taken?.timer);
  pending = null;
  return taken;
}

function defer(key, work) {
  takePending();
  pending = { key, work, timer: setTimeout(() => takePending().work(), WORD_MS) };
}

function type(text) {
  const box = editor.box();
  box.focus();
  if (!editor.isChanged()) box.select();
  if (text) document.execCommand("insertText", false, text);
}

// What a key does while no box has the focus. Any that is no command begins an answer.
function onCommand(event) {
  const { key } = event;
  const before = takePending();
  const work = key === "u" ? undo : shown && (key === "s" ? () => decide("skip") : editor.picking?.(key));
  if (before && before.key !== key && key !== "/") return shown && type(before.key + key);
  before?.work();
  if (!work) return shown && type(key === "/" ? "" : key);
  if (key === "u" || key === "s" || editor.mayBegin(key)) defer(key, work);
  else if (performance.now() >= bouncesUntil) work();
}

function onKey(event) {
  const { key, target } = event;
  const isTyping = target.matches("input, textarea, select");
  const isChord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const isEnter = key === "Enter" && !event.shiftKey && !target.matches("button, summary, a");
  const isLetter = [...key].length === 1 && !isChord && (key !== " " || isTyping || pending);
  if (key === "Escape") return (target.blur(), takePending(), editor?.cancel?.(), hasEnded && (shown = null));
  if (!(isEnter || isLetter) || event.isComposing || (isTyping && !$("case").contains(target))) return;
  if (!isOnScreen(shown ? $("case") : $("gate"))) return;
  if (isTyping && !isBusy && (isLetter || (target.matches(".code") && !isChord))) return;
  event.preventDefault();
  if (event.repeat) return;
  if (key === "u" && isBusy && !isTyping) return defer(key, undo); // a slip is noticed at once
  if (isBusy || performance.now() < deafUntil) {
    // The rest of a word that was begun too early must not reach the next case.
    if (/^\D$/.test(key)) (takePending(), (deafUntil = performance.now() + SETTLE_MS));
    $("refused").textContent = "Those keys came before the case was shown, and were ignored.";
  } else if (isLetter) onCommand(event);
  else if (!shown || pending) return;
  else if (editor.isChanged() || (isTyping && editor.takesEnter)) send();
  else if (performance.now() >= bouncesUntil) accept();
}

$("undo").onclick = (event) => event.detail < 2 && undo();
$("case").oninput = () => (hasTyped = true);
document.addEventListener("keydown", onKey);
document.addEventListener("pointerdown", takePending);
// What was clicked must not keep the focus, or Enter would press it again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button, summary, a")?.blur());
