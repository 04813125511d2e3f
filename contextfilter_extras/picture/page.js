// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The contextfilter authors
// Moves the cut. At the run's settings it shows the run's own verdicts, and decides nothing.
// This file and page.css must stay in ASCII.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const chunks = data.chunks; // best first
const slider = byId("slider");
const LEAST_ROWS = 12;
const MOST_ROWS = 40;
const ROWS_PAST_THE_CUT = 5;

// ---- The cut

// Return a verdict for each chunk, and whether chunks that are not drawn might be kept too.
function cutAt(least, limit, ifKept, ifOverLimit) {
  const clears = (chunk) => (chunk.score === null ? chunk.rescued : chunk.score >= least);
  const guessing = data.bestGuess && !chunks.some(clears);
  let count = 0;
  const verdicts = chunks.map((chunk, i) => {
    if (guessing && i === 0) return "best_guess";
    if (chunk.repeat === "duplicate") return chunk.repeat;
    if (chunk.score === null && !chunk.rescued) return chunk.unscored || "unscored";
    if (!clears(chunk)) return "below_threshold";
    if (chunk.repeat) return chunk.repeat;
    if (count === limit) return ifOverLimit;
    count += 1;
    return chunk.rescued ? "rescued" : ifKept;
  });
  const partial = count !== limit && data.nextScore !== null && data.nextScore >= least;
  return { verdicts, partial };
}

function decide() {
  if (isByRank()) return cutAt(-Infinity, state.k, "top_k", "past_k");
  if (isTheRun()) return { verdicts: chunks.map((chunk) => chunk.run), partial: false };
  return cutAt(data.stops[state.stop].least, data.limit, "clears", "max_passages");
}

// ---- What the reader has chosen

const candidates = chunks.slice(0, data.best).filter((c) => c.score !== null && !c.repeat);
const mostK = Math.min(candidates.length, Math.max(50, data.limit));
const state = { stop: data.runStop, k: Math.min(3, mostK), showsAll: false };
const isByRank = () => byId("by-rank").checked;
const isTheRun = () => !isByRank() && state.stop === data.runStop;

// ---- Drawing

const rows = chunks.map((_, i) => byId(`chunk-${i}`));
const stretches = chunks.map((_, i) => byId(`stretch-${i}`));
const textOf = (id) => byId(id).textContent;
const ofRun = { kept: textOf("kept"), size: textOf("size"), status: textOf("status") };
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function draw() {
  const { verdicts, partial } = decide();
  const looks = verdicts.map((key) => data.verdicts[key].look);
  document.body.dataset.cut = isByRank() ? "rank" : isTheRun() ? "run" : "threshold";
  drawRows(verdicts, looks);
  foldRows(looks);
  drawResult(chunks.filter((_, i) => looks[i] === "kept"), partial);
  if (data.stops.length) drawControls();
}

function drawRows(verdicts, looks) {
  const lastKept = looks.lastIndexOf("kept");
  rows.forEach((row, i) => {
    const verdict = data.verdicts[verdicts[i]];
    row.dataset.look = stretches[i].dataset.look = verdict.look;
    row.classList.toggle("last-kept", i === lastKept);
    row.querySelector(".word").textContent = verdict.word;
    row.querySelector(".why span").textContent = verdict.why;
  });
}

// Hide the long tail, but never a chunk that is kept or open. A search of the page still finds it.
function foldRows(looks) {
  const cut = [...looks, "dropped"].indexOf("dropped");
  const end = Math.min(MOST_ROWS, Math.max(LEAST_ROWS, cut + ROWS_PAST_THE_CUT));
  const inTail = rows.map((row, i) => i >= end && looks[i] !== "kept" && !row.open);
  rows.forEach((row, i) => {
    if (inTail[i] && !state.showsAll) row.setAttribute("hidden", "until-found");
    else row.removeAttribute("hidden");
  });
  const count = inTail.filter(Boolean).length;
  byId("more").hidden = count === 0;
  const verb = state.showsAll ? "Hide" : "Show";
  byId("more").textContent = `${verb} ${counted(count, "more dropped chunk")}`;
}

function drawResult(kept, partial) {
  // Each size includes the blank line after its record, which the last one lacks.
  const size = Math.max(0, kept.reduce((sum, chunk) => sum + chunk.size, 0) - 1);
  const recomputed = {
    kept: (partial ? "At least " : "") + counted(kept.length, "chunk"),
    size: (partial ? "over " : "about ") + counted(size, "character"),
    status: textOf("caveat"),
  };
  for (const [id, text] of Object.entries(isTheRun() ? ofRun : recomputed)) {
    byId(id).textContent = text;
  }
}

function drawControls() {
  const stop = data.stops[state.stop];
  const label = isByRank() ? `Top k, with k = ${state.k}` : stop.label;
  slider.min = isByRank() ? 1 : 0;
  slider.max = isByRank() ? mostK : data.stops.length - 1;
  slider.value = isByRank() ? state.k : state.stop;
  slider.setAttribute("aria-valuetext", label);
  byId("cut").textContent = label;
  byId("setting").textContent = isByRank() ? "" : stop.setting;
  byId("reset").setAttribute("aria-disabled", isTheRun()); // `disabled` would lose the focus.
  document.body.style.setProperty("--line", stop.at);
}

// ---- Events

function on(element, event, change) {
  element.addEventListener(event, () => {
    change();
    draw();
  });
}

on(slider, "input", () => (state[isByRank() ? "k" : "stop"] = slider.valueAsNumber));
on(byId("more"), "click", () => (state.showsAll = !state.showsAll));
on(byId("reset"), "click", () => {
  byId("by-threshold").checked = true;
  state.stop = data.runStop;
});
byId("by-threshold").addEventListener("change", draw);
byId("by-rank").addEventListener("change", draw);

stretches.forEach((stretch, i) => {
  stretch.addEventListener("click", () => {
    rows[i].open = true;
    draw();
    rows[i].querySelector("summary").focus();
  });
});

byId("most-k").textContent = mostK;
document.body.classList.add("scripted");
draw();
