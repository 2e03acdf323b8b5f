// What every part of the page shares. Text from users and models only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

export const folded = (title, ...children) => make("details", "", make("summary", "", title), ...children);
const row = (tag, cells) => make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
export const table = (head, rows) => rows.length && make("table", "", row("th", head), ...rows.map((cells) => row("td", cells)));
export const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const percent = (share) => `${+(100 * share).toFixed(1)}%`;

// A key in the address's fragment reaches no log, and no other page.
function takeKey() {
  $("key").value = new URLSearchParams(location.hash.slice(1)).get("key") ?? $("key").value;
}
takeKey();
addEventListener("hashchange", takeKey);

export async function call(path, body) {
  const key = $("key").value;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", authorization: `Bearer ${/^[ -~]*$/.test(key) ? key : "?"}` },
    body: body && JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("The server does not answer.")));
  if (response.status === 401) {
    $("lock").hidden = false;
    throw new Error(key ? "That key is wrong." : "Enter the server's key.");
  }
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

export async function reporting(where, work) {
  where.textContent = "";
  try {
    await work();
  } catch (error) {
    where.textContent = error.message;
  }
}

export function parsed(text, what) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} is not valid JSON: ${error.message}`);
  }
}

// Each span is [tag, title, start, end], in code points.
export function marked(text, spans) {
  const letters = Array.from(text);
  const pre = make("pre", "");
  let at = 0;
  for (const [tag, title, start, end] of spans.toSorted((a, b) => a[2] - b[2])) {
    if (end <= at) continue;
    const inside = make(tag, "", letters.slice(Math.max(at, start), end).join(""));
    pre.append(letters.slice(at, start).join(""), Object.assign(inside, { title }));
    at = end;
  }
  pre.append(letters.slice(at).join(""));
  return pre;
}

// What has not changed stays in place, with its selection and whatever is unfolded.
export function show(parent, records, view) {
  const wanted = new Map(records.map((record) => [JSON.stringify(record), record]));
  for (const node of [...parent.children]) if (!wanted.has(node.key)) node.remove();
  [...wanted].forEach(([key, record], place) => {
    const here = parent.children[place] ?? null;
    if (here?.key !== key) parent.insertBefore(Object.assign(view(record), { key }), here);
  });
  while (parent.children.length > wanted.size) parent.lastChild.remove();
}
