// A routine's page: its promise, precision against the share served, and each label's and each rung's figures.

import { make, percent, table } from "./page.js";

const [WIDTH, HEIGHT, LEFT, BELOW, MARGIN] = [420, 220, 48, 36, 14];

function drawn(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function chart({ test, precision, outcome }, points) {
  const least = Math.floor(20 * Math.min(precision ?? 1, ...points.map((point) => point.right.rate)) - 0.5) / 20;
  const x = (share) => LEFT + share * (WIDTH - LEFT - MARGIN);
  const y = (right) => MARGIN + ((1 - right) / (1 - least)) * (HEIGHT - BELOW - MARGIN);
  const label = (text, at, height, anchor) => drawn("text", { x: at, y: height, "text-anchor": anchor }, text);
  const level = (right, kind) => [drawn("line", { x1: x(0), x2: x(1), y1: y(right), y2: y(right), class: kind }), label(percent(right), LEFT - 6, y(right) + 4, "end")];
  return drawn(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Precision against the share served" },
    ...[least, 1].flatMap((right) => level(right, "grid")),
    ...(precision ? level(precision, "promised") : []),
    ...[0, 0.25, 0.5, 0.75, 1].map((share) => label(percent(share), x(share), HEIGHT - BELOW + 16, share < 1 ? "middle" : "end")),
    label("share served", x(0.5), HEIGHT - 4, "middle"),
    drawn("polyline", { points: points.map((point) => `${x(point.served.rate)},${y(point.right.rate)}`).join(" ") }),
    ...(outcome === "ON" && test.right ? [drawn("circle", { cx: x(test.served.rate), cy: y(test.right.rate), r: 4 })] : []),
  );
}

function promise({ test, precision, outcome, needs, teacher, unlearnt = [] }) {
  if (unlearnt.length === Object.keys(test.fields ?? { $: 0 }).length) return "It has learnt nothing: it is no better than always giving its commonest answer. So it serves nothing.";
  if (outcome === "UNCERTIFIED") return "Nothing is promised: it was learnt without a precision.";
  if (outcome !== "ON") return `It cannot promise ${percent(precision)} yet, so it abstains. It needs at least ${needs} more examples.`;
  const [what, each] = test.fields ? ["the values in inputs", "In each field, at"] : ["inputs", "At"];
  return `Serves ${Math.round(100 * test.served.rate)}% of ${what} like its examples. ${each} least ${percent(precision)} of what it serves ${teacher ? "agrees with its teacher" : "is right"} (95% confidence, ${test.n} held-out examples).`;
}

export function routineView(name, report) {
  const points = report.test.curve.filter((point) => point.right);
  const rate = (share) => (share ? `${percent(share.rate)} (${percent(share.low)} to ${percent(share.high)})` : "");
  const tallied = (what, { served, right }) => [what, percent(served?.rate ?? 0), rate(right)];
  const [right, areRight] = report.teacher ? ["agrees", "agree with its teacher"] : ["right", "are right"];
  const tables = [
    table(["from", "served", `${right} (95% interval)`], points.map((point) => tallied(point.bar.toFixed(3), point))),
    table(["rung", "served", right], (report.rungs ?? []).map((rung) => tallied(rung.name, rung))),
    ...Object.entries(report.labels ?? {}).map(([path, { each }]) =>
      table([path.slice(2) || "label", "precision", "recall"], Object.entries(each).map(([label, own]) => [label, rate(own.precision), rate(own.recall)])),
    ),
  ];
  const legend = make("p", "note", `The share of served answers that ${areRight}.${report.outcome === "ON" ? " The dashed line is the promise, and the dot is what was certified." : ""} Each row serves from its confidence upwards.`);
  return make("article", "", make("h2", "", name), make("p", "promise", promise(report)), points.length && chart(report, points), legend, ...tables);
}
