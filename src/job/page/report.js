// Renders the ranks' reports. Report strings are inserted only as text nodes.
"use strict";

const svgTags = new Set(["svg", "rect", "line", "text", "title"]);

function makeElement(tag, attributes, ...children) {
  const namespace = svgTags.has(tag) ? "2000/svg" : "1999/xhtml";
  const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}

const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
const findMax = (rows, value) => rows.reduce((max, row) => Math.max(max, value(row)), 0);
const sumColumn = (rows, key) => sum(rows, (row) => row[key]);
const sortDescending = (rows, value) => [...rows].sort((a, b) => value(b) - value(a));

function groupBy(rows, key) {
  const groups = new Map();
  for (const row of rows) {
    if (!groups.has(row[key])) groups.set(row[key], []);
    groups.get(row[key]).push(row);
  }
  return [...groups];
}

function formatScaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; ++unit) value /= step;
  return `${value.toLocaleString("en", { maximumSignificantDigits: 3 })}${units[unit]}`;
}
const formatCount = (value) => value.toLocaleString("en");
const formatBytes = (value) => formatScaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
const formatSeconds = (value) => (value ? formatScaled(value * 1e6, 1000, [" µs", " ms", " s"]) : "–");
const formatPercent = (share) => `${(100 * share).toFixed(1)}%`;

function makeSection(id, title, note, ...content) {
  return makeElement("section", { id }, makeElement("h2", {}, title), makeElement("p", {}, note), ...content);
}

function makeTable(headings, rows) {
  const line = (tag, cells) => makeElement("tr", {}, cells.map((cell) => makeElement(tag, {}, cell)));
  return makeElement("table", {}, line("th", headings), rows.map((cells) => line("td", cells)));
}

function makeCards(id, figures) {
  const card = ([figure, label]) => makeElement("div", { class: "card" }, makeElement("b", {}, figure), label);
  return makeElement("div", { id, class: "cards" }, figures.map(card));
}

function makeBar(whole, parts) {
  const part = ([kind, size]) => makeElement("div", { class: kind, style: `width:${(100 * size) / whole}%` });
  return makeElement("div", { class: "bar" }, whole > 0 ? Object.entries(parts).map(part) : []);
}

const makeLegend = () => ["host", "device"].flatMap((kind) => [makeElement("span", { class: `key ${kind}` }), kind]);

/** Merges each routine's rows across `reports`, sorted by descending time. */
function mergeRoutines(reports) {
  const merge = ([name, rows]) => {
    const sizes = groupBy(rows.flatMap((row) => row.sizes ?? []), "work").map(([work, group]) => ({
      work,
      calls: sumColumn(group, "calls"),
      offloaded: sumColumn(group, "offloaded"),
      host: sumColumn(group, "host_seconds"),
      device: sumColumn(group, "offloaded_seconds"),
    }));
    return {
      name,
      rows,
      sizes,
      calls: sum(rows, (row) => row.calls - (row.stayed.workspace_query ?? 0)),
      offloaded: sumColumn(rows, "offloaded"),
      host: sum(rows, (row) => sum(Object.values(row.stayed_seconds), Number)),
      seconds: sumColumn(rows, "seconds"),
      breakEven: rows.map((row) => row.break_even_work).find(Boolean),
      considered: rows.map((row) => row.considered_work).find(Boolean),
    };
  };
  const routines = groupBy(reports.flatMap((report) => report.routines), "name").map(merge);
  for (const routine of routines) routine.device = routine.offloaded > 0 ? Math.max(0, routine.seconds - routine.host) : 0;
  return sortDescending(routines, (routine) => routine.seconds);
}

function renderOverview(reports, routines) {
  const savings = routines.flatMap((routine) => routine.rows.map((row) => row.estimated_saving_seconds));
  const saving = sum(savings, Number) / reports.length;
  const offloaded = sumColumn(routines, "offloaded");
  const figures = [
    [formatSeconds(findMax(reports, (report) => report.seconds)), reports.length > 1 ? `on ${reports.length} ranks` : "total"],
    [formatCount(sumColumn(routines, "calls")), "calls seen"],
    [formatCount(offloaded), "calls offloaded"],
  ];
  if (offloaded > 0 && !savings.includes(null)) {
    figures.push([formatSeconds(Math.abs(saving)), `${saving < 0 ? "lost" : "saved"}, by estimate`]);
  }
  return makeCards("overview", figures);
}

// The rank that would offload the most stands for the job: the others may only be waiting for it.
function renderPotential(reports, descriptions) {
  const all = reports.map((report) => report.potential).filter(Boolean);
  if (all.length === 0) return [];
  const [best] = sortDescending(all, (one) => one.offloaded_seconds);
  const rows = sortDescending(Object.entries(best.stayed_seconds), ([, seconds]) => seconds)
    .map(([reason, seconds]) => [descriptions[reason], formatSeconds(seconds)]);
  return makeSection("potential", "Predicted GPU speedup", `By the placement model, for: ${best.gpu}. Nothing ran on a GPU.`,
    makeCards("bounds", [
      [`${best.predicted_speedup.toFixed(2)}×`, "predicted"],
      [`${best.amdahl_limit.toFixed(2)}×`, "if the GPU took no time"],
      [formatPercent(best.library_share), "of the library time would be offloaded"],
      [formatSeconds(best.startup_seconds), "of waiting for its start"],
    ]), rows.length > 0 ? makeTable(["Would run on the host", "Time"], rows) : []);
}

function renderTimes(reports, routines) {
  const others = groupBy(reports.flatMap((report) => report.other_routines), "name")
    .map(([name, rows]) => ({ name, host: sumColumn(rows, "seconds"), device: 0 }));
  const outside = sum(reports, (report) => report.time.outside_seconds);
  const waiting = sum(reports, (report) => report.time.waiting_seconds ?? 0);
  const whole = outside + waiting + sum(reports, (report) => report.time.thread_seconds);
  const rows = sortDescending([...routines, ...others], (row) => row.host + row.device).map(({ name, calls, offloaded, host, device }) => [
    name, ...(calls === undefined ? ["", "not offloadable"] : [calls, offloaded].map(formatCount)),
    formatSeconds(host), formatSeconds(device), host + device > 0 ? formatPercent((host + device) / whole) : "–", makeBar(whole, { host, device }),
  ]);
  if (rows.length === 0 && waiting === 0) return [];
  if (waiting > 0) {
    rows.push(["waiting for the module's streams", "", "", "", formatSeconds(waiting), formatPercent(waiting / whole), makeBar(whole, { device: waiting })]);
  }
  rows.push(["outside BLAS, LAPACK and FFTW", "", "", formatSeconds(outside), "", formatPercent(outside / whole), ""]);
  const note = ["Over all threads and ranks. A routine's time includes the calls that it makes on the host.", ...makeLegend()];
  return makeSection("time", "Time by routine", note,
    makeTable(["Routine", "Calls", "Offloaded", "Host", "Device", "Share", ""], rows));
}

/** Merges neighbors up to `maxLength`. Spans that are widened to a pixel would overlap, and look darker. */
function mergeSpans(spans, maxLength) {
  const merged = [];
  for (const [start, end, calls, seconds] of spans) {
    const last = merged.at(-1);
    if (last && end - last[0] <= maxLength) merged[merged.length - 1] = [last[0], end, last[2] + calls, last[3] + seconds];
    else merged.push([start, end, calls, seconds]);
  }
  return merged;
}

function renderTimeline(reports) {
  const { timeline, seconds: whole, rank } = reports[0];
  if (!timeline || timeline.tracks.length === 0) return [];
  const toPercent = (seconds) => `${(100 * seconds) / whole}%`;
  const formatTime = (seconds) => (seconds > 0 ? formatSeconds(seconds) : "0");
  const makeSpans = ({ offloaded, spans }) => mergeSpans(spans, whole / 200).map(([start, end, calls, seconds]) => makeElement("rect", {
    class: offloaded ? "device" : "host", x: toPercent(start), width: toPercent(Math.max(end - start, whole / 600)), height: "100%",
    opacity: Math.max(0.3, Math.min(1, seconds / (end - start))),
  }, makeElement("title", {}, `at ${formatTime(start)}: ${formatCount(calls)} call${calls === 1 ? "" : "s"} on the ${offloaded ? "device" : "host"}, ${formatSeconds(seconds)}`)));
  const getSeconds = ([, tracks]) => sum(tracks, (track) => sumColumn(track.spans, 3));
  const rows = sortDescending(groupBy(timeline.tracks, "name"), getSeconds).flatMap(([name, tracks]) => [
    makeElement("span", {}, name), makeElement("svg", { class: "track", role: "img", "aria-label": `Calls of ${name} over time` }, tracks.flatMap(makeSpans)),
  ]);

  const power = 10 ** Math.floor(Math.log10(whole / 8));
  const step = power * [1, 2, 5, 10].find((factor) => 8 * factor * power >= whole);
  const ticks = Array.from({ length: Math.ceil((0.96 * whole) / step) }, (_, index) => index * step)
    .map((time) => makeElement("text", { x: toPercent(time), y: 12 }, formatTime(time)));
  const note = [
    `Calls of 20 µs or more${reports.length > 1 ? ` on rank ${rank}` : ""}. A lighter span merges calls with gaps between them.`,
    timeline.complete_from > 0 ? ` Calls before ${formatTime(timeline.complete_from)} are no longer recorded.` : "", ...makeLegend(),
  ];
  return makeSection("timeline", "Timeline", note,
    makeElement("div", { class: "tracks" }, rows, makeElement("span", {}), makeElement("svg", { class: "axis" }, ticks)));
}

function renderHostReasons(routines, descriptions) {
  const counters = routines.flatMap(({ name, rows }) => rows.flatMap((row) =>
    Object.entries({ ...row.stayed, workspace_query: 0, fallbacks: row.fallbacks })
      .map(([reason, calls]) => ({ name, reason, calls, seconds: row.stayed_seconds[reason] ?? 0 }))));
  const rows = sortDescending(groupBy(counters.filter((counter) => counter.calls > 0), "reason"), ([, group]) => sumColumn(group, "seconds"))
    .map(([reason, group]) => [descriptions[reason], formatCount(sumColumn(group, "calls")), formatSeconds(sumColumn(group, "seconds")),
      groupBy(group, "name").map(([name]) => name).join(", ")]);
  if (rows.length === 0) return [];
  return makeSection("stayed", "Calls that ran on the host", "", makeTable(["Reason", "Calls", "Time", "Routines"], rows));
}

function renderSizeChart({ name, sizes, breakEven, considered }) {
  const isFft = name === "fft";
  const formatSize = (work) => (isFft ? formatScaled(work, 1024, ["", "K", "M", "G"]) : formatCount(Math.round(Math.cbrt(work))));
  const mark = breakEven ?? considered;
  const powers = [...sizes.map((row) => row.work), mark].map(Math.log2);
  const first = Math.floor(Math.min(...powers)) - 1;
  const last = Math.max(Math.ceil(Math.max(...powers)) + 2, first + 9);
  const x = (power) => 15 + (270 * (power - first)) / (last - first);
  const [baseline, height] = [90, 80];
  const maxSeconds = findMax(sizes, (row) => row.host + row.device) || 1;

  const column = (row) => {
    const box = (kind, from) => makeElement("rect", {
      class: kind, x: x(Math.log2(row.work)), width: 0.9 * (x(1) - x(0)),
      y: baseline - (height * (from + row[kind])) / maxSeconds, height: (height * row[kind]) / maxSeconds,
    }, makeElement("title", {}, `from ${formatSize(row.work)}: ${formatCount(row.calls)} calls, ${formatCount(row.offloaded)} offloaded, ${formatSeconds(row.host + row.device)}`));
    return [box("host", 0), box("device", row.host)];
  };
  const ticks = [];
  const step = 3 * Math.ceil((last - first) / 18);
  for (let power = Math.max(0, step * Math.ceil(first / step)); power <= last; power += step) {
    ticks.push(makeElement("text", { x: x(power), y: baseline + 14 }, formatSize(2 ** power)));
  }
  const markX = x(Math.log2(mark));
  const caption = `: ${breakEven ? "offloading is faster" : "considered"} from ${isFft ? `${formatSize(mark)} points` : `n ≈ ${formatSize(mark)}`}`;
  return makeElement("figure", {}, makeElement("figcaption", {}, makeElement("b", {}, name), caption),
    makeElement("svg", { viewBox: "0 0 300 108", role: "img", "aria-label": `Time in ${name} by size` },
      sizes.flatMap(column), ticks,
      makeElement("line", { x1: 15, x2: 285, y1: baseline, y2: baseline }),
      makeElement("line", { class: "mark", x1: markX, x2: markX, y1: 2, y2: baseline })));
}

function renderSizeCharts(routines) {
  const timed = routines.filter((routine) => routine.sizes.some((row) => row.host + row.device > 0));
  if (timed.length === 0) return [];
  const note = ["Time by size, where n is the order of a square call of the same work. The dashed line is the break-even point, or without one the minimum size that is considered.", ...makeLegend()];
  return makeSection("sizes", "Sizes against the break-even point", note, makeElement("div", { class: "charts" }, timed.map(renderSizeChart)));
}

function renderMemory(reports) {
  const used = reports.flatMap((report) => report.devices).filter((device) => device.peak_bytes > 0);
  if (used.length === 0) return [];
  const rows = groupBy(used, "name").map(([name, group]) => {
    const peak = findMax(group, (device) => device.peak_bytes);
    const budget = findMax(group, (device) => device.budget_bytes);
    const transfers = ["bytes_to", "bytes_from"].map((key) => formatBytes(sumColumn(group, key)));
    const reused = group.map((device) => device.bytes_reused);
    transfers.push(formatBytes(sumColumn(reused, "write_tracking") + sumColumn(reused, "hash")));
    return [name, formatCount(sumColumn(group, "kernels")), ...transfers, formatBytes(peak), formatBytes(budget), makeBar(Math.max(peak, budget), { device: peak })];
  });
  return makeSection("memory", "Memory against the budget", "The job's peak allocation on a node, and its budget.",
    makeTable(["Device", "Kernels", "Sent", "Received", "Reused", "Peak", "Budget", ""], rows));
}

function renderRanks(reports) {
  if (reports.length < 2) return [];
  const maxSeconds = findMax(reports, (report) => report.seconds);
  const rows = reports.map((report) => {
    const [calls, offloaded, host, device] = ["calls", "offloaded", "host", "device"].map((key) => sumColumn(mergeRoutines([report]), key));
    return [formatCount(report.rank), formatSeconds(report.seconds), formatCount(calls), formatCount(offloaded), formatSeconds(host), formatSeconds(device), makeBar(maxSeconds, { host, device })];
  });
  return makeSection("ranks", "Ranks", "", makeTable(["Rank", "Run", "Calls", "Offloaded", "Host", "Device", ""], rows));
}

function renderLibraries(reports) {
  const list = (label, paths) => {
    const distinct = [...new Set(reports.flatMap(paths))].filter(Boolean);
    return distinct.length > 0 ? makeElement("p", {}, `${label}: ${distinct.join(", ")}`) : [];
  };
  return makeSection("libraries", "Libraries", reports.some((report) => report.libraries.length > 0) ? "" : "No shared BLAS, LAPACK or FFTW was seen.",
    list("Intercepted", (report) => report.libraries),
    list("Could not be intercepted", (report) => report.locked_libraries),
    list("Regions ran on the host", (report) => report.regions.stayed));
}

function renderSections(reports, descriptions) {
  const routines = mergeRoutines(reports);
  return [
    renderOverview(reports, routines), renderPotential(reports, descriptions), renderTimes(reports, routines), renderTimeline(reports),
    renderHostReasons(routines, descriptions), renderSizeCharts(routines), renderMemory(reports), renderRanks(reports),
  ];
}
