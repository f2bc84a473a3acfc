"use strict";
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const ROWS_AT_ONCE = 100;
const PALETTE = ["#d1495b", "#2e7dd1", "#e3b01b", "#2a9d6f", "#8e5fd0", "#17b8c4", "#8f5a2b",
  "#e883c0", "#94b31f", "#34407f", "#f07a1f", "#6b7785"];
const made = Date.parse(report.made);
const collator = new Intl.Collator("en", { numeric: true });
const number = (count) => count.toLocaleString("en");
const plural = (count, word) => `${number(count)} ${word}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);  // Strings become text nodes, never markup.
  return node;
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

const kinds = [...grouped(report.faults, (fault) => fault.fault)]
  .sort((a, b) => b[1].length - a[1].length);
const colours = new Map(kinds.map(([name], n) => [name, PALETTE[n] ?? `hsl(${n * 47} 45% 55%)`]));
const endOf = (fault) => (fault.end ? Date.parse(fault.end) : made);
const startOf = (fault) => (fault.start ? Date.parse(fault.start) : endOf(fault));
const utc = (time) => new Date(time).toISOString().replace("T", " ").slice(0, -1);
const named = (title) => Object.assign(element("span", "name", title), { title });

function coloured(className, name, title = "") {
  const node = Object.assign(element("span", className), { title });
  if (name) node.style.setProperty("--colour", colours.get(name));
  return node;
}

function lasted(fault) {
  if (!fault.end) return "in force";
  if (!fault.start) return "unknown";
  const seconds = (endOf(fault) - startOf(fault)) / 1000;
  if (seconds < 120) return seconds ? `${seconds.toFixed(1)} s` : "-";
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const describe = (fault) => `${fault.fault}, from ${utc(startOf(fault))}, ${lasted(fault)}`;

// Show the first rows, and a button for the next ones, so that a large fleet stays quick.
function fill(container, items, draw) {
  const section = container.closest("section");
  const more = element("button", "more");
  let shown = 0;
  more.onclick = () => {
    container.append(...items.slice(shown, (shown += ROWS_AT_ONCE)).map(draw));
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    more.hidden = shown >= items.length;
  };
  container.replaceChildren();
  section.querySelector(".more")?.remove();
  section.append(items.length ? more : element("p", "more note", "No faults."));
  more.onclick();
}

let chosen = null;  // A host that was picked on the map, and not by part of its name.

function tile(host, faults) {
  const cells = host.gpus.map((gpu) => {
    const own = faults.filter((fault) => fault.gpu === gpu.index || fault.gpu === "all");
    const active = own.findLast((fault) => !fault.end);
    const title = [`GPU ${gpu.index}: ${gpu.name}`, ...own.slice(-8).map(describe)].join("\n");
    return coloured(active ? "cell active" : "cell", (active ?? own.at(-1))?.fault, title);
  });
  const button = element("button", "host", named(host.host), element("div", "", ...cells));
  if (host.problem) button.lastChild.append("no record");
  button.onclick = () => {
    chosen = chosen === host.host ? null : host.host;
    byId("host").value = chosen ?? "";
    draw();
  };
  return button;
}

function drawTimeline(faults) {
  const first = faults.reduce((least, fault) => Math.min(least, startOf(fault)), Infinity);
  const last = faults.reduce((most, fault) => Math.max(most, endOf(fault)), first + 1000);
  const share = (time) => `${(100 * time) / (last - first)}%`;
  const [from, to] = last - first > 864e5 ? [5, 16] : [11, 19];
  const tick = (n) => element("span", "", utc(first + (n * (last - first)) / 4).slice(from, to));
  byId("axis").lastChild.replaceChildren(...(faults.length ? [0, 1, 2, 3, 4] : []).map(tick));
  const lane = (x) => `${x.host} \u00b7 ${x.gpu === "all" ? "node" : `GPU ${x.gpu}`}`;
  fill(byId("timeline"), [...grouped(faults, lane)], ([title, own]) => {
    const bars = own.map((fault) => {
      const bar = coloured("bar", fault.fault, describe(fault));
      bar.style.left = `min(${share(startOf(fault) - first)}, 100% - 3px)`;
      bar.style.width = share(endOf(fault) - startOf(fault));
      return bar;
    });
    return element("div", "lane", named(title), element("div", "", ...bars));
  });
}

function row(fault) {
  const shown = ["host", "gpu", "fault", "xid", "start", "end", "ended_by"];
  const details = Object.entries(fault).filter(([key]) => !shown.includes(key))
    .map(([key, value]) => `${key} ${typeof value === "object" ? JSON.stringify(value) : value}`);
  const cells = [fault.start ? utc(startOf(fault)) : "unknown", lasted(fault), fault.host,
    fault.gpu, element("span", "", coloured("cell", fault.fault), fault.fault), fault.xid ?? "",
    fault.ended_by ?? "", details.join(", ")];
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

function draw() {
  const part = byId("host").value.trim().toLowerCase(), kind = byId("kind").value;
  const matches = (host) => (chosen === null ? host.toLowerCase().includes(part) : host === chosen);
  const faults = report.faults.filter((x) => matches(x.host) && (!kind || x.fault === kind));
  const byHost = grouped(faults, (fault) => fault.host);
  const tiles = document.createDocumentFragment();
  for (const host of report.hosts)
    if (matches(host.host) && (byHost.has(host.host) || !byId("affected").checked))
      tiles.append(tile(host, byHost.get(host.host) ?? []));
  byId("map").replaceChildren(tiles.childElementCount ? tiles : "No host matches.");
  drawTimeline(faults);
  fill(byId("faults"), faults, row);
}

function introduce() {
  const affected = new Set(report.faults.map((fault) => fault.host)).size;
  const active = report.faults.filter((fault) => !fault.end).length;
  document.title = byId("title").textContent = report.title;
  byId("summary").textContent = `${plural(report.faults.length, "fault")} on ${number(affected)} of `
    + `${plural(report.hosts.length, "host")}, ${number(active)} still in force. `
    + `Gathered ${utc(made).slice(0, 19)} UTC.`;
  for (const [name, faults] of kinds) {
    byId("kind").append(new Option(name, name));
    byId("legend").append(element("li", "", coloured("cell", name), `${name} (${faults.length})`));
  }
  const gaps = report.hosts.filter((host) => !host.complete);
  const why = (host) => host.problem ?? "the journal has dropped its oldest records";
  byId("gaps").hidden = !gaps.length;
  fill(byId("gaps").querySelector("ul"), [...grouped(gaps, why)], ([problem, hosts]) =>
    element("li", "", `${hosts.map((host) => host.host).join(", ")}: ${problem}`));
}

report.hosts.sort((a, b) => collator.compare(a.host, b.host));
byId("host").oninput = () => { chosen = null; draw(); };
byId("kind").onchange = byId("affected").onchange = draw;
introduce();
draw();
