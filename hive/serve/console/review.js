// The review queue. It shows one case at a time, and takes no key or click that was meant for another.

import { draftView } from "./cards.js";
import { editorFor } from "./editors.js";
import { $, call, folded, make, reporting } from "./page.js";

const ACTIONS = { answer: "Use my answer", keep: "Keep the draft", again: "Solve again", api: "Send to the API", skip: "Skip" };

const SETTLE_MS = 700; // after a case changes by itself, or a key is pressed too early

let shown, editor;
let [deafUntil, hasTyped] = [0, false];
let hasEnded = false; // the case has, but it stays so that what was typed is not lost
let [isBusy, turn] = [false, 0]; // a poll that began before a decision must not bring its case back

function act(path, body) {
  if (isBusy || performance.now() < deafUntil) return;
  [isBusy, turn] = [true, turn + 1];
  return reporting($("refused"), async () => draw(await call(path, body), true)).finally(() => ([isBusy, turn] = [false, turn + 1]));
}

function decide(action, text = "") {
  return act("/cascade/decide", { id: shown.id, action, text });
}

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
  editor = editorFor(one, (label) => decide("answer", label));
  const button = (action) =>
    Object.assign(make("button", "", ACTIONS[action]), { onclick: (event) => event.detail < 2 && (action === "answer" ? send() : decide(action)) });
  const actions = Object.keys(ACTIONS).filter((action) => action === "skip" || one.choices.includes(action));
  const confidence = editor.showsDraft && one.confidence != null && make("p", "note", `The best guess, with confidence ${one.confidence.toFixed(2)}`);
  const why = editor.showsDraft ? draftView(one) : one.findings.map((finding) => make("p", "note", finding.message));
  return make("article", "", ...askedView(one), confidence, ...why, ...editor.nodes, make("p", "row", ...actions.map(button)));
}

function draw({ case: one, waiting, can_undo, problem }, hasActed) {
  $("unwritten").textContent = problem;
  $("gate").hidden = !(one || can_undo || shown || $("gate").dataset.stays);
  $("waiting").textContent = waiting ? `${waiting} waiting for you` : "Nothing waits for you";
  $("undo").disabled = !can_undo;
  hasEnded = !hasActed && shown && one?.id !== shown.id && editor.isChanged();
  if (hasEnded) return ($("deadline").textContent = "This case has ended. Clear your answer, or press Escape, to go on.");
  $("deadline").textContent = one?.seconds_left == null ? "" : `It is skipped in ${one.seconds_left} s, unless you type.`;
  if (one && one.id === shown?.id) return;
  if (shown && !hasActed) [$("refused").textContent, deafUntil] = ["The case that was here has ended.", performance.now() + SETTLE_MS];
  $("case").replaceChildren(...(one ? [caseView(one)] : []));
  shown = one;
}

export async function pollQueue() {
  const [asked, typing] = [turn, hasTyped];
  hasTyped = false;
  const state = await call("/cascade/case", { id: shown?.id ?? "", typing });
  if (asked === turn && !isBusy) draw(state, false);
}

function onKey(event) {
  const { key, target } = event;
  if ($("gate").hidden || event.repeat || event.isComposing || event.altKey || target.closest("form, header")) return;
  if (isBusy || performance.now() < deafUntil) {
    // The rest of a word that was begun too early must not act as commands.
    [$("refused").textContent, deafUntil] = ["Those keys came before the case was shown, and were ignored.", performance.now() + SETTLE_MS];
    return event.preventDefault();
  }
  const isTyping = target.matches("input, textarea");
  const isChord = event.ctrlKey || event.metaKey;
  let work;
  if (key === "Escape") work = () => (target.blur(), editor?.cancel?.(), hasEnded && (shown = null));
  else if (key === "Enter" && shown && !event.shiftKey && !target.matches("button, summary, a") && (isChord || !(isTyping && target.matches(".code"))))
    work = () => (editor.isChanged() || (isTyping && editor.takesEnter) ? send() : accept());
  else if (isTyping || isChord) return;
  else if (key === "u") work = () => $("undo").click();
  else if (shown && key === "s") work = () => decide("skip");
  else if (shown && key === "/") work = () => ($("typed").focus(), $("typed").select());
  else if (shown && /^[1-9]$/.test(key)) work = () => editor.pick?.(key - 1);
  if (!work) return;
  event.preventDefault();
  work();
}

$("undo").onclick = (event) => event.detail < 2 && ($("undo").blur(), act("/cascade/undo", {}));
$("case").oninput = () => (hasTyped = true);
document.addEventListener("keydown", onKey);
