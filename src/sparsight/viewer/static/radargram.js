// The image of the open line: loading, level of detail, prefetching and the view controls.

import { fetchRaster } from "./api.js";
import { createLineAxes, formatAxisValue } from "./axes.js";
import { getElement, memoiseRender, setText } from "./dom.js";
import { Plot } from "./plot.js";
import { Raster, createColourTable, mapToGrey } from "./raster.js";
import { addStateListener, refreshAnnotations, state, updateState } from "./state.js";

const DEBOUNCE_MS = 120;
const PREFETCH_DELAY_MS = 50;
const FULL_LOAD_DELAY_MS = 500; // so that skipping past a long line does not load it in full
const MAX_FOCUS_TRACES = 1200;
const MAX_CACHED_IMAGES = 6;

export const plot = new Plot(getElement("radargram"));
let loadController = new AbortController();
let detailTimer;
let loadedImageKey;
const imageCache = new Map(); // by line name, least recently stored first

const shouldKeepLayers = () => state.tab === "layers" && getElement("keep-layers").checked;

/** Open a line, centred on `trace` if that is given. */
export async function openLine(line, trace) {
  if (line !== state.line || !state.metadata) {
    Object.assign(plot, { view: null, rasters: [] });
    updateState({ line, annotations: null, metadata: null, loadError: null, selectedLabel: null, proposal: null });
    setText("readout", "");
    await Promise.all([loadImage(), refreshAnnotations()]);
  } else {
    await refreshAnnotations();
  }
  if (trace !== undefined && line === state.line && plot.view) centreOnTrace(trace);
}

export function centreOnTrace(trace) {
  const halfWidth = Math.min(plot.view[1] - plot.view[0], MAX_FOCUS_TRACES) / 2;
  plot.setView([trace - halfWidth, trace + halfWidth, ...plot.extent.slice(2)]);
}

async function fetchImage(line, allowPreview, signal) {
  const imageKey = loadedImageKey;
  const image = await fetchRaster("radargram", { line, allow_preview: allowPreview, keep_layers: shouldKeepLayers() }, signal);
  image.raster = new Raster(image);
  imageCache.delete(line);
  if (imageKey === loadedImageKey) imageCache.set(line, image);
  if (imageCache.size > MAX_CACHED_IMAGES) imageCache.delete(imageCache.keys().next().value);
  return image;
}

/** Shows a cached image at once, and then revalidates it, since its file may have changed. */
export async function loadImage() {
  loadController.abort();
  loadController = new AbortController();
  const { signal } = loadController;
  const { line } = state;
  const requestImage = async (allowPreview) => {
    try {
      const image = await fetchImage(line, allowPreview, signal);
      if (!signal.aborted) showImage(image);
    } catch (error) {
      if (signal.aborted) return;
      imageCache.delete(line);
      Object.assign(plot, { view: null, rasters: [] });
      updateState({ loadError: error.message, metadata: null });
    }
  };
  const isCached = imageCache.has(line);
  if (isCached) showImage(imageCache.get(line));
  else await requestImage(true);
  if (signal.aborted) return;
  if (state.metadata?.preview_stride) setTimeout(() => signal.aborted || requestImage(false), FULL_LOAD_DELAY_MS);
  setTimeout(async () => {
    const { lines } = state.survey;
    const index = lines.findIndex(({ name }) => name === line);
    for (const neighbour of [lines[index + 1], lines[index - 1]]) {
      if (neighbour && !neighbour.read_error && !signal.aborted) await prefetchLine(neighbour.name);
    }
    if (isCached && !signal.aborted) await requestImage(true);
  }, PREFETCH_DELAY_MS);
}

export async function prefetchLine(line) {
  if (imageCache.has(line)) return;
  // A failure is marked in the list, and its message is shown when the line is opened.
  const image = await fetchImage(line, true).catch(() => null);
  image?.raster.renderCanvas(plot.colourTable);
}

const isZoomed = () => plot.view && String(plot.view) !== String(plot.extent);

function showImage(image) {
  const { metadata, box } = image;
  const previousView = isZoomed() ? plot.view : null;
  // Traces that the recipe cropped stay in the frame, hatched.
  plot.extent = [0, metadata.n_traces, box[2], box[3]];
  plot.rasters = [image.raster];
  plot.axes = createLineAxes(metadata);
  plot.setView(previousView ?? plot.extent);
  updateState({ metadata, loadError: null });
}

async function loadDetail() {
  const [overview] = plot.rasters;
  if (!overview || state.metadata.preview_stride || !isZoomed()) return;
  const [left, right, top, bottom] = overview.box;
  if (overview.width >= right - left && overview.height >= bottom - top) return;
  const { view } = plot;
  // If the request fails, the decimated overview remains valid.
  const detail = await fetchRaster("radargram", { line: state.line, keep_layers: shouldKeepLayers(), box: view }, loadController.signal).catch(() => null);
  if (!detail || plot.rasters[0] !== overview || plot.view !== view) return;
  plot.rasters = [overview, new Raster(detail)];
  plot.requestRender();
}

const countHiddenTraces = () => plot.extent[1] - (plot.view[1] - plot.view[0]);

plot.onViewChange = () => {
  getElement("scroll").disabled = countHiddenTraces() < 1;
  getElement("scroll").value = plot.view[0] / (countHiddenTraces() || 1);
  clearTimeout(detailTimer);
  detailTimer = setTimeout(loadDetail, DEBOUNCE_MS);
};

export function showReadout({ x, y, isInside }) {
  const { axes } = plot;
  const values = [formatAxisValue(axes.x, x), formatAxisValue(axes.y, y)];
  if (axes.right) values.push(`${formatAxisValue(axes.right, y)} deep`);
  setText("readout", isInside ? values.join(", ") : "");
}

export function panByFraction(fraction) {
  if (plot.view) plot.panView(fraction * (plot.view[1] - plot.view[0]));
}

function applyContrast() {
  plot.colourTable = createColourTable(mapToGrey, getElement("contrast").valueAsNumber);
  plot.requestRender();
}

const renderPlot = memoiseRender((loadError) => {
  plot.hasNoData = Boolean(loadError);
  plot.requestRender();
});

export function initRadargram() {
  applyContrast();
  getElement("keep-layers").onchange = () => updateState();
  getElement("contrast").oninput = applyContrast;
  getElement("zoom-in").onclick = () => plot.zoomView(2, 1);
  getElement("zoom-out").onclick = () => plot.zoomView(0.5, 0.5);
  getElement("zoom-all").onclick = () => plot.view && plot.setView(plot.extent);
  getElement("scroll").oninput = ({ target }) => plot.view && plot.panView(target.value * countHiddenTraces() - plot.view[0]);
  addStateListener(() => {
    const { metadata, survey, loadError, annotations, selectedLabel, proposal, tab } = state;
    renderPlot(loadError, annotations, selectedLabel, proposal, tab);
    // The image depends on the recipe, and its depth axis on the depth model.
    const imageKey = JSON.stringify([survey.recipe, survey.velocity.description, survey.plan_id, shouldKeepLayers()]);
    const isStale = loadedImageKey && loadedImageKey !== imageKey;
    loadedImageKey = imageKey;
    if (isStale) imageCache.clear();
    if (isStale && state.line !== null) loadImage();
    plot.canvas.dataset.line = metadata && annotations ? state.line : "";
  });
}
