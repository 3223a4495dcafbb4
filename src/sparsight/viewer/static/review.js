// Training, and the review of proposals in order of uncertainty.

import { listVisibleProposals } from "./boxes.js";
import { createElement, formatCount, getElement, memoiseRender, reportErrors, setText } from "./dom.js";
import { addLabel, editLabels } from "./edits.js";
import { bindJobControls, isJobActive, startJob } from "./jobs.js";
import { centreOnTrace, openLine } from "./radargram.js";
import { addStateListener, canEditLabels, isSameProposal, refreshSurvey, state, updateState } from "./state.js";

const METHODS = {
  model: { title: "The model given at start-up", isTrained: false },
  pretrained: { title: "Pretrained (no labels)", isTrained: false },
  unlabelled: { title: "Hyperbolas (no labels)", isTrained: false },
  quick: { title: "Quick training (seconds)", isTrained: true },
  finetune: { title: "Fine-tuning (for few labels)", isTrained: true },
  ensemble: { title: "Ensemble (many labels, minutes)", isTrained: true },
  patch: { title: "Patch method (minutes)", isTrained: true },
  trace: { title: "Trace method (rough)", isTrained: true },
};
const RETRAINING_METHOD = "quick";
const MIN_RELIABLE_HELD_OUT = 10;

let isSubmitting = false;

function getReviewQueue() {
  if (!getElement("this-line").checked) return state.survey.queue;
  const proposals = listVisibleProposals().map((proposal) => ({ ...proposal, line: state.line }));
  return d3.sort(proposals, ({ score }) => Math.abs(score - state.survey.run.threshold));
}

async function showNextProposal() {
  await refreshSurvey();
  const queue = getReviewQueue();
  const index = queue.findIndex((item) => item.line === state.line && isSameProposal(item, state.proposal));
  const next = queue[(index + 1) % queue.length];
  if (next) await showProposal(next);
}

/** After an undo, select the proposal that it restored. The label's box was rounded. */
export function selectProposalAt(box) {
  const measureOffset = (proposal) => d3.max(proposal.box, (edge, index) => Math.abs(edge - box[index]));
  const candidates = box ? listVisibleProposals().filter((proposal) => measureOffset(proposal) <= 1) : [];
  const proposal = d3.least(candidates, measureOffset) ?? null;
  updateState({ proposal, selectedLabel: null });
  if (proposal) centreOnTrace((box[0] + box[1]) / 2);
}

async function showProposal(item) {
  await openLine(item.line, (item.box[0] + item.box[1]) / 2);
  if (state.line !== item.line) return;
  const proposal = state.annotations?.proposals.find((other) => isSameProposal(other, item));
  updateState({ proposal: proposal ?? null, selectedLabel: null });
}

// A detector without labels predicts no class, so the user's class is kept.
const prefillClass = memoiseRender((proposal) => {
  if (proposal && !["pretrained", "unlabelled"].includes(state.survey.run?.made_by)) getElement("class").value = proposal.class;
});

const submitDecision = reportErrors(async (operation) => {
  const { proposal } = state;
  if (isSubmitting) return;
  isSubmitting = true;
  try {
    await (operation === "add" ? addLabel(proposal.box) : editLabels(operation, proposal));
    await showNextProposal();
  } finally {
    isSubmitting = false;
    updateState();
  }
});

function describeRun({ run, lines }) {
  if (!run) return "";
  const incompleteCount = lines.filter((line) => line.coverage !== "examined").length;
  const sentences = [
    incompleteCount
      ? `${formatCount(incompleteCount, "line")} of ${lines.length} could not be examined in full.`
      : "Every line was examined.",
  ];
  if (run.skipped_lines?.length) sentences.push(`Not used for training, as they cannot be read: ${run.skipped_lines.join(", ")}.`);
  const heldOut = run.held_out;
  if (heldOut) {
    const formatPercent = d3.format(".0%");
    const precision = heldOut.precision === null ? "" : `, and ${formatPercent(heldOut.precision)} of its detections were right`;
    sentences.push(`On lines held out, it found ${formatPercent(heldOut.recall)} of ${formatCount(heldOut.targets, "target")}${precision}.`);
    if (heldOut.targets < MIN_RELIABLE_HELD_OUT) sentences.push("That is too few to trust; check more lines.");
  }
  return sentences.join(" ");
}

function describeQueue({ run, queue_length, lines }) {
  const { proposal } = state;
  if (!run) return "None yet. Find targets without labels, or check a few lines and train.";
  const isThisLineOnly = getElement("this-line").checked;
  const remaining = isThisLineOnly ? `${getReviewQueue().length} left on this line.` : `${queue_length} left on unchecked lines.`;
  if (proposal) {
    return `Is the solid pink box a target of the class below? It scores ${proposal.score.toFixed(2)}, and the threshold is ${run.threshold.toFixed(2)}. ${remaining}`;
  }
  if (getReviewQueue().length) return `${remaining} The least certain come first. Your decisions are used for training once their line is checked.`;
  if (isThisLineOnly) return "None left on this line. Draw any target that was missed, and mark the line as checked.";
  const uncheckedCount = lines.filter((line) => !line.checked).length;
  if (!uncheckedCount) return "None left, and every line is checked.";
  return `None left. Not yet checked: ${formatCount(uncheckedCount, "line")}, where the detector may have missed targets. Inspect them, mark them as checked, and train again.`;
}

function renderReviewPanel() {
  const { survey, proposal } = state;
  prefillClass(proposal);
  setText("train", METHODS[getElement("method").value].isTrained ? "Train" : "Find targets");
  getElement("retrain-option").hidden = getElement("method").value !== RETRAINING_METHOD;
  setText("run-summary", describeRun(survey));
  getElement("run-summary").className = survey.lines.every((line) => line.coverage === "examined") ? "muted" : "warning";
  setText("model-path", METHODS[survey.run?.made_by]?.isTrained ? `The model for sparsight detect is ${survey.model_path}` : "");
  setText("queue-state", describeQueue(survey));
  setText("review-next", proposal ? "Skip" : "Start review");
  getElement("review-next").disabled = !getReviewQueue().length;
  getElement("review-next").classList.toggle("primary", !proposal);
  for (const id of ["accept", "reject"]) {
    Object.assign(getElement(id), { hidden: !proposal, disabled: !proposal || !canEditLabels() || isSubmitting });
  }
}

async function startDetector() {
  const method = getElement("method").value;
  const replacesTrainedRun = METHODS[state.survey.run?.made_by]?.isTrained && !METHODS[method].isTrained;
  const question = "This replaces the proposals of the trained model. The model, labels and rejections are kept. Continue?";
  if (!replacesTrainedRun || confirm(question)) await startJob("detector", { method });
}

/** Called when the user has checked a line. It continues a review that uses the quick method. */
export async function retrainIfEnabled() {
  const isEnabled = state.tab === "review" && getElement("retrain").checked && getElement("method").value === RETRAINING_METHOD;
  if (isEnabled && !isJobActive(state.survey.jobs.detector)) await startJob("detector", { method: RETRAINING_METHOD });
}

export function initReviewPanel() {
  const { methods, run } = state.survey;
  const methodSelect = getElement("method");
  const createOption = (value) => createElement("option", { value }, METHODS[value].title);
  methodSelect.append(...Object.keys(METHODS).filter((value) => methods.includes(value)).map(createOption));
  if (methods[0] !== "model" && methods.includes(run?.made_by)) methodSelect.value = run.made_by;
  methodSelect.onchange = getElement("this-line").onchange = renderReviewPanel;
  bindJobControls("detector", getElement("train"));
  getElement("train").onclick = reportErrors(startDetector);
  getElement("review-next").onclick = reportErrors(showNextProposal);
  getElement("accept").onclick = () => submitDecision("add");
  getElement("reject").onclick = () => submitDecision("reject");
  addStateListener(renderReviewPanel);
}
