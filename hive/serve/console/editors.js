// How a person answers a case: by choosing a label, correcting fields, or typing.
// An editor has its `nodes`, `text()` for the answer as it stands, `isChanged()`, and the `box()` that typing goes to.

import { folded, make, marked, parsed, written } from "./page.js";

const MOST_MATCHES = 8;
const DROPPED = Symbol(); // an item of a list, whose box was emptied

const sure = (confidence) => (confidence == null ? "" : confidence.toFixed(2));

export function editorFor(one, answer) {
  if (one.labels) return labelEditor(one, answer);
  const isFlat = one.source && one.guess?.constructor === Object && Object.keys(one.fields).length;
  return isFlat ? fieldEditor(one) : textEditor(one);
}

function labelEditor(one, answer) {
  const best = one.fields?.$ ?? (one.guess != null && { value: one.guess, confidence: one.confidence });
  const guesses = best ? [best, ...(best.rivals ?? [])] : [];
  const isNumbered = !Object.keys(one.labels).some((label) => /^\d+$/.test(label)); // or 3 could choose the label 5
  const choose = (label, ...about) => Object.assign(make("button", "choice", ...about), { type: "button", onclick: (event) => event.detail < 2 && answer(label) });
  const buttons = guesses.map(({ value, confidence }, n) => choose(written(value), isNumbered && make("kbd", "", `${n + 1}`), make("span", "", written(value)), make("span", "note", sure(confidence))));
  const search = Object.assign(make("input", ""), { id: "typed", placeholder: "Another label: type part of it", ariaLabel: "Your answer", autocomplete: "off" });
  const [likeliest, list] = [make("div", "choices", ...buttons), make("div", "choices")];
  if (buttons.length && one.status !== "fail") buttons[0].ariaCurrent = true;
  let [matches, at] = [[], 0];
  const plain = (text) => text.toLowerCase().replace(/[\s_-]+/g, " ").trim();
  // One label at most is outlined, and that is what Enter sends.
  function draw() {
    likeliest.classList.toggle("passed", !!search.value.trim());
    list.replaceChildren(...matches.map((label, n) => Object.assign(choose(label, Object.hasOwn(one.labels, label) ? label : `A new label: ${label}`), { ariaCurrent: n === at })));
    if (search.value.trim() && !matches.length) list.append(make("p", "note", "No label has those words."));
  }
  search.oninput = () => {
    const words = plain(search.value).split(" ");
    const found = Object.keys(one.labels).filter((label) => words.every((word) => plain(label).includes(word)));
    const isInside = (label) => +!` ${plain(label)}`.includes(` ${words[0]}`); // and not at the start of a word
    const order = (a, b) => (b === search.value.trim()) - (a === search.value.trim()) || isInside(a) - isInside(b) || a.length - b.length;
    [matches, at] = [search.value.trim() ? found.toSorted(order).slice(0, MOST_MATCHES) : [], 0];
    if (one.takes_new_label && search.value.trim() && !found.some((label) => plain(label) === plain(search.value))) matches.push(search.value.trim());
    draw();
  };
  search.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !matches.length) return;
    event.preventDefault();
    at = (at + step + matches.length) % matches.length;
    draw();
  };
  return {
    nodes: [likeliest, search, list],
    box: () => search,
    isChanged: () => !!search.value.trim(),
    text: () => matches[at] ?? search.value,
    cancel: () => ((search.value = ""), search.oninput()),
    picking: (key) => isNumbered && guesses[key - 1] && (() => answer(written(guesses[key - 1].value))),
    mayBegin: (key) => Object.keys(one.labels).some((label) => label.length > 1 && label.startsWith(key)),
  };
}

function stepsOf(path) {
  return [...path.matchAll(/\.([^.[]*)|\[(\d+|"(?:\\.|[^"\\])*")\]/g)].map(([, name, quoted]) => name ?? JSON.parse(quoted));
}

function fieldEditor(one) {
  const leaves = Object.entries(one.fields);
  const source = marked(one.source, leaves.filter(([, leaf]) => leaf.span).map(([path, leaf]) => ["dfn", path.slice(2), ...leaf.span]));
  let active;
  const inputs = leaves.map(([path, leaf]) => {
    const value = leaf.value == null ? "" : written(leaf.value);
    const input = Object.assign(make("textarea", ""), { rows: value.split("\n").length, defaultValue: value, ariaLabel: path.slice(2), spellcheck: false });
    input.onfocus = () => activate(input);
    return input;
  });
  function activate(input) {
    active = input;
    for (const other of inputs) other.classList.toggle("active", other === input);
  }
  const first = inputs[Math.max(leaves.findIndex(([, leaf]) => leaf.withheld), 0)];
  activate(Object.assign(first, { id: "typed" }));
  // A touch screen makes its selection without a pointer event.
  document.onselectionchange = () => {
    const selection = getSelection();
    const isInside = source.contains(selection.anchorNode) && source.contains(selection.focusNode);
    if (isInside && selection.toString().trim()) active.value = selection.toString().trim();
  };
  const rows = leaves.map(([path, leaf], n) => make("label", leaf.withheld ? "field warn" : "field", make("span", "", path.slice(2)), inputs[n], make("span", "note", sure(leaf.confidence))));

  function valueOf(text, steps, was) {
    const shape = steps.reduce((part, step) => (typeof step === "number" ? part?.items : part?.properties?.[step]), one.schema);
    if (!text.trim()) return typeof steps.at(-1) === "number" ? DROPPED : null;
    if (shape?.type === "array" || Array.isArray(was)) return text.trim().startsWith("[") ? parsed(text, "The list") : [text.trim()];
    if (shape?.enum) return shape.enum.find((option) => written(option).toLowerCase() === text.trim().toLowerCase()) ?? text;
    const isYesOrNo = typeof was === "boolean" || [shape, ...(shape?.anyOf ?? [])].flatMap((part) => part?.type ?? []).includes("boolean");
    return isYesOrNo && /^(true|false)$/i.test(text.trim()) ? /^t/i.test(text.trim()) : text.trim(); // the server reads numbers and dates
  }
  const whole = Object.assign(make("textarea", "code"), { rows: 8, defaultValue: JSON.stringify(one.guess, null, 1), ariaLabel: "The whole answer", spellcheck: false });
  const isEdited = (box) => box.value !== box.defaultValue;
  function text() {
    if (isEdited(whole) && inputs.some(isEdited)) throw new Error("Edit the fields or the JSON, and not both.");
    if (isEdited(whole)) return whole.value;
    const value = structuredClone(one.guess);
    leaves.forEach(([path, leaf], n) => {
      const steps = stepsOf(path);
      if (isEdited(inputs[n])) steps.slice(0, -1).reduce((part, step) => part[step], value)[steps.at(-1)] = valueOf(inputs[n].value, steps, leaf.value);
    });
    return JSON.stringify(value, (_, part) => (Array.isArray(part) ? part.filter((item) => item !== DROPPED) : part));
  }
  const hint = make("p", "note", "Select words in the text to fill the outlined field. An empty field has no value.");
  return { source, nodes: [...rows, hint, folded("Edit as JSON, to add an item", whole)], box: () => active, text, isChanged: () => [...inputs, whole].some(isEdited) };
}

function textEditor(one) {
  const box = Object.assign(make("textarea", "code"), { id: "typed", rows: one.kind === "code" ? 10 : 4, placeholder: "Your answer. Ctrl+Enter sends it", ariaLabel: "Your answer", spellcheck: false });
  const copy = Object.assign(make("button", "", "Edit the draft"), { type: "button", onclick: () => ((box.value = one.text), box.focus()) });
  return { nodes: [box, one.text && make("p", "row", copy)], box: () => box, showsDraft: true, takesEnter: true, text: () => box.value, isChanged: () => !!box.value };
}
