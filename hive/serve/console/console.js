// Text from users and models only ever becomes text nodes.

const POLL_MS = 400;
const PAGE = 50;
const MOST_ASKED = 4; // a browser opens six connections to a host, and polling needs one
const MOST_REPORT_BYTES = 200e6;
const STAGES = { solve: "draft", sample: "sample", repair: "repair", escalate: "draft", human: "typed", cache: "cached" };
const ACTIONS = { again: "Solve again", keep: "Keep the draft", answer: "Use my answer", api: "Send to the API", skip: "Skip" };
const MEANINGS = { unknown: "nothing could be checked", fail: "a check fails it", error: "it could not be done" };

const $ = (id) => document.getElementById(id);

function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

async function call(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", authorization: `Bearer ${$("key").value}` },
    body: body && JSON.stringify(body),
  });
  if (response.status === 401) $("lock").hidden = false;
  const reply = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the server's key." : reply.error.message);
  return reply;
}

async function reporting(work) {
  $("problem").textContent = "";
  try {
    await work();
  } catch (error) {
    $("problem").textContent = error.message;
  }
}

function marked({ text, findings, splices = [] }) {
  const letters = Array.from(text); // spans count code points
  const spans = [
    ...findings.filter((one) => one.span).map((one) => ["mark", one.message, ...one.span]),
    ...splices.map((one) => ["ins", `hive wrote this${one.replaced && ` in place of ${one.replaced}`}`, ...one.span]),
  ].sort((a, b) => a[2] - b[2]);
  const pre = make("pre", "");
  let at = 0;
  for (const [tag, title, start, end] of spans) {
    if (end <= at) continue;
    const inside = make(tag, "", letters.slice(Math.max(at, start), end).join(""));
    pre.append(letters.slice(at, start).join(""), Object.assign(inside, { title }));
    at = end;
  }
  pre.append(letters.slice(at).join(""));
  return [pre, ...findings.map((one) => make("p", "finding", one.message))];
}

function attemptView(attempt, isServed) {
  const p = attempt.p_correct == null ? "" : ` · p = ${attempt.p_correct.toFixed(2)}`;
  const title = `${STAGES[attempt.stage]} · ${attempt.model.split("/").pop()}${p}${isServed ? " · served" : ""}`;
  return make("div", isServed ? "attempt served" : "attempt", make("p", "note", title), ...marked(attempt));
}

function verdictView(task) {
  if (!task.verdict) return make("p", "row verdict", make("strong", "", "working…"));
  const tone = !task.ok ? "bad" : task.findings.length ? "warn" : task.verified ? "good" : "";
  const notes = [
    task.ok ? "served" : "not served",
    task.error ?? MEANINGS[task.status] ?? `passed ${task.checks_run.join(", ")}`,
    task.ok && task.verified === false && "not verified as right",
    task.confidence != null && `confidence ${task.confidence.toFixed(2)}`,
    task.ok && task.status !== "fail" && task.findings.length && "a head doubts it",
    task.decisions?.length && `person: ${task.decisions.map((one) => one.action).join(", ")}`,
    `${task.usage.completion_tokens} tokens`,
  ];
  return make("p", "row verdict", make("strong", tone, task.verdict), make("span", "note", notes.filter(Boolean).join(" · ")));
}

function taskView(task) {
  const card = make("article", "", verdictView(task), make("p", "question", task.question ?? `Task ${task.id}`));
  let samples;
  task.attempts.forEach((attempt, place) => {
    const view = attemptView(attempt, task.ok && place === task.served);
    if (attempt.stage !== "sample" || place === task.served) {
      samples = null;
      return card.append(view);
    }
    samples ??= card.appendChild(make("details", "", make("summary", "")));
    samples.append(view);
    samples.firstChild.textContent = `other samples: ${samples.children.length - 1}`;
  });
  return card;
}

function caseView(one) {
  const typed = Object.assign(make("textarea", ""), { rows: 1, placeholder: "Your answer", ariaLabel: "Your answer" });
  const buttons = [...one.choices, "skip"].map((action) =>
    Object.assign(make("button", "", ACTIONS[action]), {
      onclick: () => reporting(() => call("/cascade/decide", { id: one.id, action, text: action === "answer" ? typed.value : "" })),
    }),
  );
  return make("article", "", make("p", "question", one.question), ...marked(one), typed, make("p", "row", ...buttons));
}

// What has not changed stays in place, with its selection and whatever is being typed into it.
function show(parent, records, view) {
  const wanted = new Map(records.map((record) => [JSON.stringify(record), record]));
  for (const node of [...parent.children]) if (!wanted.has(node.key)) node.remove();
  [...wanted].forEach(([key, record], place) => {
    const here = parent.children[place] ?? null;
    if (here?.key !== key) parent.insertBefore(Object.assign(view(record), { key }), here);
  });
  while (parent.children.length > wanted.size) parent.lastChild.remove();
}

async function poll() {
  try {
    const state = await call("/cascade/state");
    $("ladder").textContent = state.tiers.join(" → ");
    $("gate").hidden = !state.cases.length;
    show($("cases"), state.cases, caseView);
    show($("tasks"), state.tasks, taskView);
  } catch (error) {
    $("ladder").textContent = error instanceof TypeError ? "The server does not answer." : error.message;
  }
  setTimeout(poll, POLL_MS);
}

function parsed(text, what) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} is not valid JSON: ${error.message}`);
  }
}

function requestOf(form) {
  const text = (name) => (form[name].value.trim() ? form[name].value : undefined);
  const number = (name) => text(name) && Number(text(name));
  const messages = [{ role: "system", content: text("system") }, { role: "user", content: form.prompt.value }];
  return {
    messages: messages.filter((message) => message.content),
    temperature: number("temperature"),
    seed: number("seed"),
    max_tokens: number("max_tokens"),
    response_format: text("schema") && { type: "json_schema", json_schema: { schema: parsed(text("schema"), "The schema") } },
    hive: { kind: text("kind"), tests: text("tests"), effort: text("effort"), strategy: text("strategy"), timeout: number("timeout") },
  };
}

let asked = 0;
$("ask").onsubmit = async (event) => {
  event.preventDefault();
  $("solve").disabled = ++asked >= MOST_ASKED;
  showRun(null);
  await reporting(() => call("/v1/chat/completions", requestOf(event.target.elements)));
  $("solve").disabled = --asked >= MOST_ASKED;
};

function showRun(report) {
  $("run").hidden = !report;
  $("live").hidden = !!report;
  $("report").value = "";
  if (!report) return;
  const { n, served, verdicts } = report.summary;
  const counts = Object.entries(verdicts).map(([verdict, count]) => new Option(`${verdict} (${count})`, verdict));
  $("run-title").textContent = `A finished run: ${served} of ${n} served`;
  $("filter").replaceChildren(new Option(`all (${n})`, ""), ...counts);
  const list = (most) => {
    const items = report.items.filter((item) => ["", item.verdict].includes($("filter").value));
    show($("items"), items.slice(0, most), taskView);
    $("more").hidden = items.length <= most;
    $("more").onclick = () => list(most + PAGE);
  };
  $("filter").onchange = () => list(PAGE);
  list(PAGE);
}

$("close").onclick = () => showRun(null);
$("report").onchange = ({ target: { files: [file] } }) =>
  reporting(async () => {
    if (file.size > MOST_REPORT_BYTES) throw new Error(`${file.name} is over ${MOST_REPORT_BYTES / 1e6} MB.`);
    const report = parsed(await file.text(), file.name);
    if (report?.version !== 1 || !report.items) throw new Error(`${file.name} is not the report.json of a hive run.`);
    showRun(report);
  });

poll();
