// The share of a job's calls that hive answered, from its first call to its last.

const [HEIGHT, LEFT, BELOW, MARGIN] = [190, 40, 36, 10];
const STRETCHES = 60;
const FEWEST_CALLS = 20; // in a stretch, since the share of fewer is mostly noise

function drawn(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The history holds totals. Each stretch is [its first call, its last, the share of them served].
function stretches({ history, calls, local }) {
  const fewest = Math.max(FEWEST_CALLS, calls / STRETCHES);
  const ends = [{ calls: 0, local: 0 }];
  for (const total of history) if (total.calls - ends.at(-1).calls >= fewest && calls - total.calls >= fewest) ends.push(total);
  ends.push({ calls, local });
  return ends.slice(1).map((end, at) => [ends[at].calls, end.calls, (end.local - ends[at].local) / (end.calls - ends[at].calls)]);
}

export function chart(job, width) {
  const x = (call) => LEFT + (call / job.calls) * (width - LEFT - MARGIN);
  const y = (share) => MARGIN + (1 - share) * (HEIGHT - BELOW - MARGIN);
  const label = (text, at, height, anchor) => drawn("text", { x: at, y: height, "text-anchor": anchor }, text);
  const level = (share) => [drawn("line", { x1: x(0), x2: x(job.calls), y1: y(share), y2: y(share) }), label(`${100 * share}%`, LEFT - 6, y(share) + 4, "end")];
  const tick = (call, time, anchor) => [
    label(`call ${call.toLocaleString("en")}`, x(call), y(0) + 16, anchor),
    label(time ? when(time) : "", x(call), y(0) + 30, anchor),
  ];
  const event = ({ call, text }) => [
    drawn("line", { x1: x(call), x2: x(call), y1: y(0), y2: y(1), class: "event" }),
    drawn("circle", { cx: x(call), cy: y(1), r: 4 }, drawn("title", {}, text)),
  ];
  return drawn(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": "The share of calls that hive answered, over time" },
    ...[0, 0.25, 0.5, 0.75, 1].flatMap(level),
    ...tick(1, job.history[0]?.time, "start"),
    ...tick(job.calls, job.last_call, "end"),
    ...job.events.flatMap(event),
    drawn("polyline", { points: stretches(job).map(([first, last, share]) => `${x(first)},${y(share)} ${x(last)},${y(share)}`).join(" ") }),
  );
}

export const when = (time) => new Date(1000 * time).toLocaleString(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
