// The page as a whole: the form, the tasks, a run's report, and the polling.

import { modelName, names, taskView, wording } from "./cards.js";
import { $, call, parsed, reporting, show } from "./page.js";
import { pollQueue } from "./review.js";
import { routineView } from "./routines.js";

const POLL_MS = 400;
const PAGE = 50;
const MOST_REPORT_BYTES = 200e6;
const DOUBLE_CLICK_MS = 600;

let [about, tasks, awaited, asked] = [null, [], null, null];

async function introduce() {
  const found = await call("/cascade/about");
  $("key").blur(); // it is accepted, so the keys are the queue's again
  Object.assign(names, found.names);
  if (Object.values(found.routines).some((report) => report.teacher)) wording.right = "agreeing";
  const models = Object.keys(found.models);
  $("ask").model.replaceChildren(...models.map((name) => new Option(name)));
  $("ask").model.parentNode.hidden = models.length < 2;
  document.body.classList.toggle("reviewing", !models.length);
  if (!models.length) $("gate").dataset.stays = "yes";
  $("routines").replaceChildren(...Object.entries(found.routines).map(([name, report]) => routineView(name, report)));
  $("pages").hidden = !$("routines").children.length;
  return found;
}

async function poll() {
  try {
    about ??= await introduce();
    [{ tasks }] = await Promise.all([call("/cascade/state"), pollQueue()]);
    $("ladder").textContent = (about.models[$("ask").model.value] ?? []).map(modelName).join(" → ");
    $("trouble").textContent = "";
  } catch (error) {
    [about, tasks] = [null, tasks.map((task) => (task.verdict ? task : { ...task, is_lost: true, awaits_person: false }))];
    $("trouble").textContent = error.message;
  }
  show($("tasks"), tasks, taskView);
  const card = [...$("tasks").children].find((node) => node.dataset.id === awaited);
  if (card) (card.scrollIntoView({ block: "nearest" }), (awaited = null));
  setTimeout(poll, POLL_MS);
}

function requestOf(form) {
  const text = (name) => (form[name].value.trim() ? form[name].value : undefined);
  const number = (name) => text(name) && Number(text(name));
  if (!text("prompt") && !text("source")) throw new Error("The task is empty.");
  const tools = text("tools") && [parsed(text("tools"), "The list of tools")].flat();
  return {
    model: form.model.value,
    messages: [...(text("system") ? [{ role: "system", content: text("system") }] : []), { role: "user", content: form.prompt.value }],
    temperature: number("temperature"),
    seed: number("seed"),
    max_tokens: number("max_tokens"),
    response_format: text("schema") && { type: "json_schema", json_schema: { schema: parsed(text("schema"), "The schema") } },
    tools: tools && tools.map((tool) => (tool?.function ? tool : { type: "function", function: tool })),
    hive: {
      ...Object.fromEntries(["kind", "tests", "source", "effort", "strategy"].map((name) => [name, text(name)])),
      labels: text("labels")?.split(text("labels").trim().includes("\n") ? "\n" : ",").map((label) => label.trim()).filter(Boolean),
      min_confidence: number("min_confidence"),
      timeout: number("timeout"),
    },
  };
}

$("ask").onsubmit = (event) => {
  event.preventDefault();
  reporting($("problem"), async () => {
    const request = requestOf(event.target.elements);
    const same = JSON.stringify(request);
    if (asked?.same === same && event.timeStamp - asked.at < DOUBLE_CLICK_MS) return;
    asked = { same, at: event.timeStamp };
    showRun(null);
    awaited = (await call("/cascade/ask", request)).id;
  });
};

function showRun(report) {
  $("run").hidden = !report;
  $("live").hidden = !!report;
  Object.assign($("report"), { value: "" }).blur();
  if (!report) return;
  const { n, served, verdicts, teacher } = report.summary;
  if (teacher) wording.right = "agreeing";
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
  $("run").scrollIntoView({ block: "nearest" });
}

function isReport(report) {
  const isItem = (item) => item?.verdict && item.usage && [item.attempts, item.findings, item.checks_run].every(Array.isArray);
  return report?.version === 1 && report.summary?.verdicts && Array.isArray(report.items) && report.items.every(isItem);
}

$("close").onclick = () => showRun(null);
$("report").onchange = ({ target: { files: [file] } }) =>
  reporting($("problem"), async () => {
    if (file.size > MOST_REPORT_BYTES) throw new Error(`${file.name} is over ${MOST_REPORT_BYTES / 1e6} MB.`);
    const report = parsed(await file.text(), file.name);
    if (report?.brief) throw new Error(`${file.name} is brief. To see its tasks, repeat its hive run with --full-report.`);
    if (!isReport(report)) throw new Error(`${file.name} is not a report. Open the report.json of a hive run.`);
    showRun(report);
  });

poll();
