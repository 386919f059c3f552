// The charts of the machine page.

import { dateTimeFormat } from "./live.js";
import { Plot, appendShape, computeLinearTicks, computeTimeTicks, showMessage } from "./plot.js";

const REFRESH_MILLISECONDS = 5000;
const COLOR_RANGE_DB = 8;
const GAP_FACTOR = 2.5;
const [LOUDER_RGB, QUIETER_RGB] = ["213 62 36", "40 110 210"];

const root = document.getElementById("charts");
const formatTime = (seconds) => dateTimeFormat.format(seconds * 1000);
const formatFrequency = (hz) => (hz < 1000 ? `${+hz.toPrecision(3)}` : `${+(hz / 1000).toPrecision(3)}k`);

// A line breaks where there is no score, and where data is missing for longer than usual.
function splitAtGaps(summaries, key) {
  const gaps = summaries.slice(1).map((summary, index) => summary.time - summaries[index].time);
  const maxGap = GAP_FACTOR * gaps.toSorted((a, b) => a - b)[gaps.length >> 1];
  const runs = [[]];
  summaries.forEach((summary, index) => {
    if (summary[key] === null || gaps[index - 1] > maxGap) runs.push([]);
    if (summary[key] !== null) runs.at(-1).push(summary);
  });
  return runs.filter((run) => run.length);
}

function drawMarkers(plot, history) {
  for (const { time, stopped_count, window_count } of history.summaries) {
    if (!stopped_count) continue;
    const span = plot.computeSpan(time, time + history.step_seconds);
    const fraction = stopped_count / window_count;
    plot.add("rect", { ...span, class: "span stopped", "fill-opacity": fraction });
  }
  for (const alarm of history.alarms) {
    const span = plot.computeSpan(alarm.started_at, alarm.ended_at ?? history.end);
    if (alarm.kind !== "trend") plot.add("rect", { ...span, class: `span ${alarm.severity}` });
    const link = plot.add("a", { href: `/alarms/${alarm.id}`, tabindex: -1 });
    const marker = { d: `M${span.x - 5},0h10l-5,9z`, class: `marker ${alarm.severity}` };
    appendShape(appendShape(link, "path", marker), "title", {}, `${alarm.kind}: ${alarm.reason}`);
  }
  for (const time of history.model_changes) plot.addVerticalLine(time, "model-change");
}

function drawSeries(container, history, meanKey, maxKey, limits, unit) {
  const { start, end, step_seconds, summaries } = history;
  if (!summaries.length) return showMessage(container, "No windows in this period.");
  const values = [...summaries.flatMap((s) => [s[meanKey], s[maxKey]]), ...limits.map((l) => l.value)];
  const [low, high] = [Math.min(0, ...values), 1.1 * Math.max(1, ...values)];
  const timeTicks = computeTimeTicks(start, end, container.clientWidth);
  const plot = new Plot(container, [start, end], [low, high], timeTicks, computeLinearTicks(low, high));
  const getCenter = ({ time }) => Math.min(Math.max(time + step_seconds / 2, start), end);
  drawMarkers(plot, history);
  for (const run of splitAtGaps(summaries, meanKey)) {
    const [means, maxima] = [meanKey, maxKey].map((key) => run.map((s) => [getCenter(s), s[key]]));
    plot.addBand(maxima, means, "band");
    plot.addLine(means);
  }
  for (const { value, tone, label } of limits) {
    plot.addHorizontalLine(value, `limit ${tone}`);
    plot.add("text", { x: plot.left + 6, y: plot.y(value) - 4, class: `limit-label ${tone}` }, label);
  }
  plot.addCursor(summaries.map(getCenter), (index) => {
    const { time, window_count, flagged_count, stopped_count, ...values } = summaries[index];
    const format = (key) => (values[key] === null ? "none" : `${values[key].toFixed(1)}${unit}`);
    return [
      formatTime(time),
      `mean ${format(meanKey)}, peak ${format(maxKey)}`,
      `${flagged_count} flagged, ${stopped_count} stopped of ${window_count}`,
    ].join("\n");
  });
}

// The axis is the band index, since bands are spaced unevenly. Channels lie side by side.
function computeBandTicks({ frequencies_hz, channel_count }, tickCount) {
  const bandCount = frequencies_hz.length / channel_count;
  const candidates = [1, 10, 100, 1e3, 1e4].flatMap((decade) => [decade, 2 * decade, 4 * decade, 6 * decade]);
  const ticks = [];
  for (let offset = 0; offset < frequencies_hz.length; offset += bandCount) {
    for (const hz of candidates) {
      const band = frequencies_hz.findIndex((center) => center >= hz);
      if (band < 1) continue;
      const [below, above] = frequencies_hz.slice(band - 1);
      const position = offset + band - (above - hz) / (above - below);
      const distance = position - (ticks.at(-1)?.[0] ?? -Infinity);
      if (distance >= frequencies_hz.length / tickCount) ticks.push([position, formatFrequency(hz)]);
    }
  }
  return ticks;
}

function drawSpectrum(container, spectrum) {
  if (!spectrum) return showMessage(container, "There is no model yet.");
  const { frequencies_hz, low_db, high_db, latest_db } = spectrum;
  const levels = [...low_db, ...high_db, ...(latest_db ?? [])];
  const range = [Math.min(...levels) - 2, Math.max(...levels) + 2];
  const bandTicks = computeBandTicks(spectrum, container.clientWidth / 40);
  const plot = new Plot(container, [0, low_db.length - 1], range, bandTicks, computeLinearTicks(...range));
  plot.addBand([...high_db.entries()], [...low_db.entries()], "healthy-range");
  if (latest_db) plot.addLine([...latest_db.entries()]);
  plot.addCursor([...low_db.keys()], (band) =>
    [
      `${formatFrequency(frequencies_hz[band])}Hz`,
      `latest ${latest_db ? `${latest_db[band]} dB` : "none"}`,
      `healthy ${low_db[band]} to ${high_db[band]} dB`,
    ].join("\n"),
  );
}

function drawSpectrumHistory(container, { start, end }, spectrum) {
  if (!spectrum?.columns.length) return showMessage(container, "No spectra in this period.");
  const bandCount = spectrum.frequencies_hz.length;
  const timeTicks = computeTimeTicks(start, end, container.clientWidth);
  const plot = new Plot(container, [start, end], [0, bandCount], timeTicks, computeBandTicks(spectrum, 12));
  const canvas = container.appendChild(document.createElement("canvas"));
  const [width, height] = [plot.right - plot.left, plot.bottom - plot.top];
  Object.assign(canvas, { width, height: bandCount });
  const box = { left: plot.left, top: plot.top, width, height };
  for (const [name, pixels] of Object.entries(box)) canvas.style[name] = `${pixels}px`;
  const context = canvas.getContext("2d");
  const getColumn = (time) => Math.round(plot.x(time) - plot.left);
  for (const { time, change_db } of spectrum.columns) {
    const [left, right] = [time, time + spectrum.step_seconds].map(getColumn);
    change_db.forEach((change, band) => {
      const opacity = Math.min(Math.abs(change) / COLOR_RANGE_DB, 1);
      context.fillStyle = `rgb(${change > 0 ? LOUDER_RGB : QUIETER_RGB} / ${opacity})`;
      context.fillRect(left, bandCount - 1 - band, right - left, 1);
    });
  }
}

function drawCharts({ history, spectrum }) {
  const getChart = (name) => root.querySelector(`[data-chart=${name}]`);
  const { unfamiliar_threshold, anomaly_change_db } = history;
  const createLimits = (value, tone, label) => (value === null ? [] : [{ value, tone, label }]);
  const scoreLimits = createLimits(unfamiliar_threshold, "warning", "flagged above");
  const changeLimits = createLimits(anomaly_change_db, "critical", "anomaly above");
  drawSeries(getChart("score"), history, "score_mean", "score_max", scoreLimits, "");
  drawSeries(getChart("change"), history, "change_mean_db", "change_max_db", changeLimits, " dB");
  drawSpectrum(getChart("spectrum"), spectrum);
  drawSpectrumHistory(getChart("spectrum-history"), history, spectrum);
}

let chartData;

async function refreshCharts() {
  try {
    const response = await fetch(root.dataset.url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    drawCharts((chartData = await response.json()));
  } catch (error) {
    for (const chart of chartData ? [] : root.querySelectorAll(".chart")) {
      showMessage(chart, `The chart could not be loaded (${error.message}). Retrying.`);
    }
  }
  setTimeout(refreshCharts, REFRESH_MILLISECONDS);
}

addEventListener("resize", () => chartData && drawCharts(chartData));
refreshCharts();
