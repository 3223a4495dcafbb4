// The list of lines, and the heading and notices of the open line.

import { createElement, formatCount, getElement, memoiseRender, reportErrors, setText } from "./dom.js";
import { editLabels } from "./edits.js";
import { openLine, prefetchLine } from "./radargram.js";
import { retrainIfEnabled } from "./review.js";
import { addStateListener, canEditLabels, state } from "./state.js";

const HOVER_DELAY_MS = 40;
const buttonByLine = new Map();
let hoverTimer;

/** Returns [CSS class, text]. Only a checked line that opens in full is described as empty. */
function describeLineStatus(line) {
  if (line.read_error) return ["unreadable", "Cannot be read"];
  if (!line.labels_loaded) return ["unreadable", "Labels unknown"];
  const labels = line.label_count ? [formatCount(line.label_count, "label")] : [];
  if (line.is_truncated) {
    return ["unreadable", ["Truncated", line.checked ? "checked" : "not checked", ...labels].join(", ")];
  }
  if (!line.checked) {
    const proposals = line.proposal_count ? [`${line.proposal_count} proposed`] : [];
    return ["unchecked", ["Not checked", ...labels, ...proposals].join(", ")];
  }
  if (line.is_truncated === null && !line.label_count) return ["unchecked", "Checked, not yet opened"];
  return ["checked", `Checked, ${labels[0] ?? (line.has_grid_labels ? "labelled on the grid" : "empty")}`];
}

function renderLineList({ lines }) {
  if (buttonByLine.size !== lines.length || lines.some(({ name }) => !buttonByLine.has(name))) {
    buttonByLine.clear();
    for (const { name } of lines) {
      const children = [createElement("span", {}, name), createElement("small")];
      const handlers = {
        onclick: () => navigateToLine(name),
        onpointerenter: () => (hoverTimer = setTimeout(prefetchLine, HOVER_DELAY_MS, name)),
        onpointerleave: () => clearTimeout(hoverTimer),
      };
      buttonByLine.set(name, createElement("button", { title: name, ...handlers }, ...children));
    }
    getElement("lines").replaceChildren(...buttonByLine.values());
  }
  for (const line of lines) {
    const [className, text] = describeLineStatus(line);
    const button = buttonByLine.get(line.name);
    if (button.lastChild.textContent === text) continue;
    button.className = className;
    button.lastChild.textContent = text;
  }
  const checkedCount = lines.filter((line) => line.checked && !line.read_error).length;
  const failedCount = lines.filter((line) => line.read_error).length;
  const failures = failedCount ? `; ${failedCount} cannot be read` : "";
  setText("line-summary", `${checkedCount} of ${formatCount(lines.length, "line")} checked${failures}`);
}

const highlightLine = memoiseRender((name) => {
  getElement("lines").querySelector("[aria-current]")?.removeAttribute("aria-current");
  buttonByLine.get(name)?.setAttribute("aria-current", "true");
  buttonByLine.get(name)?.scrollIntoView({ block: "nearest" });
});

const renderNotices = memoiseRender((notices) => {
  getElement("notices").replaceChildren(...notices.map(([className, text]) => createElement("p", { className }, text)));
});

function listNotices() {
  const { metadata, loadError, annotations, survey, tab } = state;
  if (loadError) return [["error", `Nothing is known about the ground under this line. ${loadError}`]];
  const notices = [...(metadata?.notices ?? [])];
  if (metadata?.is_elevation_corrected) {
    notices.push("Labels are hidden while the recipe corrects for elevation, which moves the echoes.");
  }
  if (tab === "review" && survey.run && annotations && (annotations.coverage !== "examined" || annotations.reason)) {
    const descriptions = { examined: "is in doubt here", partial: "examined only part of this line" };
    const description = descriptions[annotations.coverage] ?? "has not examined this line";
    notices.push(`The detector ${description}: ${annotations.reason || "it is new, or has changed"}`);
  }
  return notices.map((text) => ["warning", text]);
}

function renderLineHeading() {
  const { annotations, metadata, loadError } = state;
  let [className, text] = ["unchecked", "Opening…"];
  if (loadError) [className, text] = describeLineStatus({ read_error: loadError });
  else if (annotations && metadata) [className, text] = describeLineStatus({ ...annotations, is_truncated: metadata.is_truncated });
  setText("line-name", state.line);
  setText("line-state", metadata?.preview_stride ? `${text} (preview; loading every trace…)` : text);
  getElement("line-state").className = `badge ${className}`;
  const isEmpty = annotations && !annotations.label_count && !annotations.has_grid_labels;
  setText("check", annotations?.checked ? "Uncheck" : isEmpty ? "Mark as checked and empty" : "Mark as checked");
  const checkButton = getElement("check");
  checkButton.style.visibility = ["label", "review"].includes(state.tab) ? "" : "hidden";
  // Unchecking claims nothing about the ground, so it needs no image.
  checkButton.disabled = !annotations?.checked && (!canEditLabels() || Boolean(metadata.preview_stride));
  checkButton.classList.toggle("primary", !annotations?.checked);
  renderNotices(listNotices());
}

export const navigateToLine = reportErrors(openLine);

export function navigateByOffset(offset) {
  const names = [...buttonByLine].filter(([name, button]) => !button.hidden || name === state.line).map(([name]) => name);
  const name = names[names.indexOf(state.line) + offset];
  if (name !== undefined) navigateToLine(name);
}

async function toggleChecked() {
  const { checked, proposals } = state.annotations;
  const likelyCount = proposals.filter(({ score }) => score >= state.survey.run?.threshold).length;
  const question = `This line has ${formatCount(likelyCount, "likely proposal")} that you have not accepted. Mark it as checked anyway?`;
  if (!checked && likelyCount && !confirm(question)) return;
  await editLabels("check", { checked: !checked });
  if (!checked) await retrainIfEnabled();
}

export function initLineList() {
  let renderedSurvey;
  getElement("previous").onclick = () => navigateByOffset(-1);
  getElement("next").onclick = () => navigateByOffset(1);
  getElement("check").onclick = reportErrors(toggleChecked);
  getElement("filter").oninput = ({ target }) => {
    const query = target.value.trim().toLowerCase();
    for (const [name, button] of buttonByLine) button.hidden = !name.toLowerCase().includes(query);
  };
  addStateListener(() => {
    if (renderedSurvey !== state.survey) renderLineList((renderedSurvey = state.survey));
    highlightLine(state.line, state.tab);
    renderLineHeading();
  });
}
