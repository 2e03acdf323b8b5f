// The page as a whole: the token, the address, the switch and the polling.

import { jobParts, listParts } from "./jobs.js";
import { $, call, make, show } from "./page.js";

const POLL_MS = 1000;

let [token, timer, latest] = [sessionStorage.getItem("token"), null, 0];

const chosen = () => encodeURIComponent(location.hash.slice(2));

// The address ends in #TOKEN or #/JOB. A token leaves it at once, and lasts as long as the tab. A typed key is never stored.
function arrive() {
  if (/^#[^/]/.test(location.hash)) {
    sessionStorage.setItem("token", (token = location.hash.slice(1)));
    history.replaceState(null, "", location.pathname);
    $("key").value = token;
  }
  $("key").value ||= token ?? "";
  $("back").hidden = !chosen();
  poll();
}

async function poll() {
  const [own, name] = [++latest, chosen()];
  clearTimeout(timer);
  try {
    const found = $("key").value ? await call(name ? `/cascade/jobs/${name}` : "/cascade/jobs") : null;
    if (own !== latest) return; // the address or the key has changed meanwhile
    draw(found ? (name ? jobParts : listParts)(found) : [[locked, {}]]);
    $("lock").hidden = !!found?.store && $("key").value === token;
    $("trouble").textContent = "";
  } catch (error) {
    if (own !== latest) return;
    $("trouble").textContent = error.message;
  }
  if (!document.hidden && $("key").value) timer = setTimeout(poll, POLL_MS);
}

function draw(parts) {
  const views = Object.fromEntries(parts.map(([view]) => [view.name, view]));
  show($("view"), parts.map(([view, shown]) => [view.name, shown]), ([name, shown]) => views[name](shown));
}

function locked() {
  return make("p", "", "Open the address that hive proxy printed, to see every job. Or enter your API key, to see its own. The key is not stored, and this page never sends it upstream.");
}

$("view").onchange = async ({ target: box }) => {
  try {
    await call(`/cascade/jobs/${box.name}/${box.checked ? "hold" : "release"}`, {});
    await poll();
    document.querySelector("[role=switch]")?.focus(); // it was redrawn
  } catch (error) {
    box.checked = !box.checked;
    box.parentNode.querySelector("[role=alert]").textContent = ` ${error.message}`;
  }
};
$("key").onchange = poll;
onhashchange = arrive;
document.onvisibilitychange = poll;
arrive();
