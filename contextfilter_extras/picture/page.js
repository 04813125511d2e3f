// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The contextfilter authors
// Shows one of the cuts that Python worked out. It decides nothing.
// This file and page.css must stay in ASCII.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = [...document.querySelectorAll(".row")]; // best first
const stretches = rows.map((_, i) => byId(`at-${i}`));
const slider = byId("slider");
const LEAST_ROWS = 12;
const MOST_ROWS = 40;
const ROWS_PAST_THE_CUT = 5;

const state = { stop: data.runStop, k: Math.min(3, data.byRank.length), showsAll: false };
const isByRank = () => byId("by-rank").checked;
const isTheRun = () => !isByRank() && state.stop === data.runStop;

// Only letters and digits count, so line ends, hyphens and Markdown cannot hide a sentence.
const letters = (text) => text.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
const texts = rows.map((row) => letters(row.querySelector(".found-by").textContent));

function draw() {
  const cut = isByRank() ? data.byRank[state.k - 1] : data.byThreshold[state.stop];
  const verdicts = cut.verdicts.map((number) => data.verdicts[number]);
  const looks = verdicts.map((verdict) => verdict.look);
  document.body.dataset.cut = isByRank() ? "rank" : isTheRun() ? "run" : "threshold";
  byId("kept").textContent = cut.kept;
  byId("size").textContent = cut.size;
  rows.forEach((row, i) => {
    row.dataset.look = stretches[i].dataset.look = looks[i];
    row.classList.toggle("last-kept", i === looks.lastIndexOf("kept"));
    row.querySelector(".word").textContent = verdicts[i].word;
    row.querySelector(".why span").textContent = verdicts[i].why;
  });
  foldRows(looks);
  if (data.stops.length) drawControls();
}

// Show what the search finds. Or else hide the long tail, but never a chunk that is kept or open.
function foldRows(looks) {
  const sought = letters(byId("search").value);
  const cut = [...looks, "dropped"].indexOf("dropped");
  const end = Math.min(MOST_ROWS, Math.max(LEAST_ROWS, cut + ROWS_PAST_THE_CUT));
  const tail = rows.filter((row, i) => i >= end && looks[i] !== "kept" && !row.open);
  rows.forEach((row, i) => {
    const hides = sought ? !texts[i].includes(sought) : !state.showsAll && tail.includes(row);
    row.hidden = hides && "until-found"; // The browser's own search still finds it.
  });
  const count = rows.filter((row) => !row.hidden).length;
  const found = `Found in ${count} of the ${rows.length} chunks that are drawn.`;
  byId("found").textContent = sought ? found + (count ? "" : " Try fewer words.") : "";
  byId("more").hidden = Boolean(sought) || tail.length === 0;
  byId("more").textContent = state.showsAll ? "Show fewer" : `Show ${tail.length} more`;
}

function drawControls() {
  const stop = data.stops[state.stop];
  const label = isByRank() ? `Top k, with k = ${state.k}` : stop.label;
  slider.min = isByRank() ? 1 : 0;
  slider.max = isByRank() ? data.byRank.length : data.stops.length - 1;
  slider.value = isByRank() ? state.k : state.stop;
  slider.setAttribute("aria-valuetext", label);
  byId("cut").textContent = label;
  byId("setting").textContent = isByRank() ? "" : stop.setting;
  byId("reset").setAttribute("aria-disabled", isTheRun()); // `disabled` would lose the focus.
  document.body.style.setProperty("--line", stop.at);
}

slider.addEventListener("input", () => {
  state[isByRank() ? "k" : "stop"] = slider.valueAsNumber;
  draw();
});
for (const id of ["by-threshold", "by-rank", "search"]) byId(id).addEventListener("input", draw);
byId("reset").addEventListener("click", () => {
  byId("by-threshold").checked = true;
  state.stop = data.runStop;
  draw();
});
byId("more").addEventListener("click", () => {
  const firstNew = rows.find((row) => row.hidden);
  state.showsAll = !state.showsAll;
  draw();
  firstNew?.querySelector("summary").focus();
});
stretches.forEach((stretch, i) => {
  stretch.addEventListener("click", () => {
    byId("search").value = "";
    rows[i].open = true;
    draw();
    rows[i].querySelector("summary").focus();
  });
});

byId("most-k").textContent = data.byRank.length;
document.body.classList.add("scripted");
draw();
