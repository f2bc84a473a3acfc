
// The parts of the page that only a scored drill has.
const SCORED = ["detection", "alert", "blame", "shared", "already_firing", "time_to_detect",
  "cleared", "time_to_clear", "least_step", "repair", "step", "time_to_repair"];
const PROBLEMS_AT_ONCE = 8;
const IDLE = { refused: "Refused step", "no-effect": "Step with no effect", needless: "Needless step" };
const isTrouble = (x) => ["missed", "late"].includes(x.detection)
  || ["false", "wrong-gpu"].includes(x.verdict) || x.verdict in IDLE;
const flagged = (isBad, text) => element("span", isBad ? "bad" : "", text);
const cells = (tag, values) => element("tr", "", ...values.map((x) => element(tag, "", x)));
const labelsOf = (alert) => Object.entries(alert.labels).map((pair) => pair.join("=")).join(", ");
const rank = (times, key) => (times[key] === null && times.never ? "never" : span(times[key]));
const stepOf = (x) => [x.step, x.target].filter(Boolean).join(" ");

function markOf(x) {
  const title = x.time ? `${stepOf(x)} by ${x.command}, at ${utc(endOf(x))}: ${x.verdict}`
    : `${x.name}, from ${utc(startOf(x))}, ${x.end ? lasted(x) : "still firing"}: ${x.verdict}`;
  return Object.assign(element("span", x.time ? "step" : "alert"), { title });
}

function outcomesOf(x) {
  const after = x.already_firing ? "already firing" : `after ${span(x.time_to_detect)}`;
  const alert = x.detection === "missed" ? "missed" : `${score.alerts[x.alert].name}, ${after}`;
  return [flagged(isTrouble(x), alert),
    flagged(x.repair === "excessive", `${x.step ?? "none"} / ${x.least_step}`)];
}

// The gravest kinds first. A row's details are worded only when it is shown.
function problems() {
  const of = (items, test, what, details) =>
    items.filter(test).map((x) => ({ x, what: what ?? IDLE[x.verdict], details }));
  const alertOf = (x) => score.alerts[x.alert];
  return [
    ...of(report.faults, (x) => x.detection === "missed" && !x.blame, "Missed",
      (x) => (x.end ? `No alert. Lasted ${lasted(x)}.` : "No alert. Still in force.")),
    ...of(report.faults, (x) => x.detection === "late", "Late",
      (x) => `${alertOf(x).name} came after ${span(x.time_to_detect)}.`),
    ...of(report.faults, (x) => x.blame === "wrong", "Wrong GPU",
      (x) => `${alertOf(x).name} blamed ${gpuOf(alertOf(x))}.`),
    ...of(score.alerts, (x) => x.verdict === "false", "False alarm", labelsOf),
    ...of(report.faults, (x) => x.cleared === false, "Did not clear", (x) => (x.time_to_clear === null
      ? "Its alert is still firing." : `Its alert outlived it by ${span(x.time_to_clear)}.`)),
    ...of(report.faults, (x) => x.repair === "excessive", "Excessive repair",
      (x) => `Took ${x.step}. The least step is ${x.least_step}.`),
    ...of(score.steps, (x) => x.verdict in IDLE, null, (x) => `By ${x.command}. ${
      x.refused ?? (x.verdict === "needless" ? "There was no fault." : "It cured nothing.")}`),
  ];
}

function showTable(id, heading, items, draw) {
  const body = element("tbody", "");
  byId(id).lastChild.append(element("table", "", element("thead", "", cells("th", heading)), body));
  fill(body, items, (x) => cells("td", draw(x)));
  byId(id).hidden = !items.length;
}

function showTotals() {
  const times = (x) => (x.p95 === null && !x.never ? "-" : `${rank(x, "median")} / ${rank(x, "p95")}`);
  const count = (n) => flagged(n, number(n));
  showTable("checks", ["Check", "Limit", "Result", "Verdict"], score.gate,
    (x) => [x.check, x.limit, x.value, flagged(!x.passed, x.passed ? "passed" : "failed")]);
  showTable("by-fault", ["Fault", "Found", "Wrong GPU", "Detect, median / p95", "Clear", "Repaired",
    "Repair"], Object.entries(score.by_fault), ([name, x]) => [name,
    flagged(x.found < x.faults, `${number(x.found)} of ${number(x.faults)}`), count(x.wrong_gpu),
    times(x.detect), times(x.clear), `${number(x.repaired)} of ${number(x.need_repair)}`,
    times(x.repair)]);
  showTable("by-alert", ["Alert", "Fired", "False", "Faults answered", "Detect, median / p95",
    "Clear"], Object.entries(score.by_alert), ([name, x]) => [name, number(x.alerts),
    count(x.false_alarms), number(x.faults), times(x.detect), times(x.clear)]);
}

function showVerdict() {
  const sums = score.totals, verdict = byId("verdict");
  const failed = score.gate.filter((x) => !x.passed);
  if (score.passed !== null)
    verdict.style.setProperty("--colour", score.passed ? "var(--good)" : "var(--bad)");
  verdict.firstChild.append({ true: "Passed", false: "Failed", null: "No gate" }[score.passed]);
  verdict.lastChild.append(failed.map((x) => `${x.check} is ${x.limit}, got ${x.value}`).join("; ")
    || (score.passed ? `${plural(score.gate.length, "threshold")} met` : "No threshold is set"));
  const figure = (value, words, isBad) =>
    element("div", isBad ? "bad" : "", element("b", "", value), words);
  byId("figures").append(
    figure(`${number(sums.found)} of ${number(sums.faults)}`, "found in time", sums.found < sums.faults),
    figure(rank(sums.detect, "median"), `to detect; p95 ${rank(sums.detect, "p95")}`),
    figure(number(sums.false_alarms), "false alarms", sums.false_alarms),
    figure(number(sums.wrong_gpu), "on the wrong GPU", sums.wrong_gpu),
    figure(`${number(sums.repaired)} of ${number(sums.need_repair)}`, "repaired"),
    figure(rank(sums.repair, "median"), `to repair; p95 ${rank(sums.repair, "p95")}`),
    figure(number(sums.healthy_resets), "healthy GPUs reset", sums.healthy_resets));
}

function showScore() {
  document.body.classList.add("scored");
  for (const id of ["score", "totals", "key"]) byId(id).hidden = false;
  byId("totals").after(byId("fleet"));
  byId("details").before(element("th", "", "Alert"), element("th", "", "Step taken / least"));
  if (score.source) byId("summary").append(` Alerts from ${score.source}.`);
  showVerdict();
  const found = problems();
  byId("problems").hidden = !found.length;
  fill(byId("problems").querySelector("tbody"), found, ({ x, what, details }) => cells("td", [
    flagged(true, what), utc(startOf(x)).slice(0, 19), `${x.host} \u00b7 ${gpuOf(x)}`,
    x.fault ?? x.name ?? stepOf(x), details(x)]), PROBLEMS_AT_ONCE);
  byId("regressions").hidden = !score.regressions?.length;
  fill(byId("regressions").lastChild, score.regressions ?? [], (x) => element("li", "", x),
    PROBLEMS_AT_ONCE);
  showTotals();
}

