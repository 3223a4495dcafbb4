// Rendering of the objects on the plan and on the radargram.

import { strokeWithOutline } from "./cursor.js";
import { getStatus, hasPosition, listVisibleObjects } from "./objects.js";
import { getVertexLevel, plot as planPlot } from "./plan.js";
import { plot as radargramPlot } from "./radargram.js";
import { state } from "./state.js";
import { intersectTrack } from "./tracks.js";

const STATUS_COLOURS = { detected: "#4de3ff", confirmed: "#6dff7a", drawn: "#ffffff", rejected: "#9aa3b0" };
const NUMBER_SIZE_PX = [26, 17];
const OTHER_DEPTH_OPACITY = 0.65;

export const toPixelPath = (vertices) => vertices.map(({ x_m, y_m }) => planPlot.toPixel(x_m, y_m));

function drawNumber(context, number, [x, y], colour) {
  const width = context.measureText(number).width + 8;
  Object.assign(context, { fillStyle: colour, textAlign: "center", textBaseline: "middle" });
  context.beginPath();
  context.roundRect(x - width / 2, y - 8, width, 16, 4);
  context.fill();
  context.fillStyle = "#000";
  context.fillText(number, x, y + 1);
}

function drawRing(context, pixel, colour, isSelected) {
  context.beginPath();
  context.arc(...pixel, isSelected ? 8 : 6, 0, 2 * Math.PI);
  strokeWithOutline(context, colour, isSelected ? 4 : 2.5);
}

export function drawPolyline(context, vertices, colour, isSelected) {
  const pixels = toPixelPath(vertices);
  context.lineCap = "round";
  d3.pairs(pixels).forEach(([start, end], index) => {
    context.setLineDash(vertices[index].bridged ? [3, 7] : []);
    context.beginPath();
    context.moveTo(...start);
    context.lineTo(...end);
    strokeWithOutline(context, colour, isSelected ? 4 : 2.5);
  });
  context.setLineDash([]);
  if (!isSelected) return;
  pixels.forEach(([x, y], index) => {
    const halfSize = index === state.selectedVertex ? 6 : 3.5;
    Object.assign(context, { fillStyle: index === state.selectedVertex ? "#ffd400" : colour, strokeStyle: "#000", lineWidth: 1 });
    context.fillRect(x - halfSize, y - halfSize, 2 * halfSize, 2 * halfSize);
    context.strokeRect(x - halfSize, y - halfSize, 2 * halfSize, 2 * halfSize);
  });
}

function isNearSlice({ vertices }) {
  const { slices } = state.plan;
  const [min, max] = d3.extent(vertices, getVertexLevel);
  if (!slices || min === undefined) return true;
  const [top, bottom] = [slices.tops[state.sliceIndex], slices.bottoms[state.sliceIndex]];
  return max >= top - (bottom - top) && min <= bottom + (bottom - top);
}

/** `dragged` is {id, vertices} while an object is being moved. */
export function drawObjectsOnPlan(context, dragged) {
  const [xMin, xMax, yMin, yMax] = planPlot.visibleBox;
  const isInView = ({ vertices, midpoint: { x_m, y_m } }) => vertices.length > 1 || (xMin <= x_m && x_m <= xMax && yMin <= y_m && y_m <= yMax);
  const objects = listVisibleObjects().filter((object) => hasPosition(object) && isInView(object));
  for (const object of objects) {
    const vertices = object.id === dragged?.id ? dragged.vertices : object.vertices;
    const [colour, isSelected] = [STATUS_COLOURS[getStatus(object)], state.selectedIds.has(object.id)];
    context.globalAlpha = isSelected || isNearSlice(object) ? 1 : OTHER_DEPTH_OPACITY;
    if (vertices.length > 1) drawPolyline(context, vertices, colour, isSelected);
    else drawRing(context, toPixelPath(vertices)[0], colour, isSelected);
  }
  context.globalAlpha = 1;
  drawPlanNumbers(context, objects);
}

/** Number the selected objects, the lines, and the objects near the slice, skipping overlaps. */
function drawPlanNumbers(context, objects) {
  const getPriority = (object) => (state.selectedIds.has(object.id) ? 0 : object.vertices.length > 1 ? 1 : 2);
  const candidates = objects.filter((object) => object.number && (getPriority(object) < 2 || isNearSlice(object)));
  const placed = [];
  for (const object of d3.sort(candidates, getPriority)) {
    const [x, y] = toPixelPath([object.midpoint])[0];
    const pixel = [Math.min(x + 19, planPlot.margin.left + planPlot.frame.width - 14), y - 17];
    if (placed.some((other) => other.every((value, axis) => Math.abs(value - pixel[axis]) < NUMBER_SIZE_PX[axis]))) continue;
    placed.push(pixel);
    drawNumber(context, object.number, pixel, STATUS_COLOURS[getStatus(object)]);
  }
}

export function drawUnexaminedGround(context) {
  context.setLineDash([4, 4]);
  context.beginPath();
  for (const [start, end] of state.plan?.unexamined_segments ?? []) {
    context.moveTo(...planPlot.toPixel(...start));
    context.lineTo(...planPlot.toPixel(...end));
  }
  strokeWithOutline(context, "#ff5c5c", 2);
}

/** Where each object lies on the open line, as {object, pixel}. */
export function listRadargramMarkers() {
  if (!state.plan || !state.metadata || state.metadata.is_elevation_corrected) return [];
  const [track, timeAxis] = [state.plan.tracks.get(state.line), radargramPlot.axes.y];
  return listVisibleObjects().flatMap((object) => {
    const hasTime = timeAxis.unit === "ns" && object.vertices.every(({ time_ns }) => time_ns !== null);
    const crossings = track && hasTime && hasPosition(object) ? intersectTrack(track, object.vertices, state.plan.line_tolerance_m) : [];
    const points = crossings.length
      ? crossings.map(({ trace, time_ns }) => [trace + 0.5, timeAxis.scale.invert(time_ns)])
      : object.hits.filter(({ line }) => line === state.line).map(({ trace, sample }) => [trace + 0.5, sample + 0.5]);
    const [{ x_m, time_ns }] = object.vertices;
    if (!hasPosition(object) && !object.hits.length && hasTime && x_m !== null && object.lines.includes(state.line)) {
      points.push([radargramPlot.axes.x.scale.invert(x_m), timeAxis.scale.invert(time_ns)]);
    }
    return points.map((point) => ({ object, pixel: radargramPlot.toPixel(...point) }));
  });
}

export function drawObjectsOnRadargram(context) {
  if (state.tab !== "plan") return;
  for (const { object, pixel } of listRadargramMarkers()) {
    const colour = STATUS_COLOURS[getStatus(object)];
    drawRing(context, pixel, colour, state.selectedIds.has(object.id));
    // The number goes above the apex, where it hides no part of the hyperbola.
    if (object.number) drawNumber(context, object.number, [pixel[0], Math.max(pixel[1] - 24, radargramPlot.margin.top + 9)], colour);
  }
}
