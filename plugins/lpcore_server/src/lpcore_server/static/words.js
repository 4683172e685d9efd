// Figures and states, as people read them.
import { badge } from "./dom.js";

const STATES = {
  queued: ["Queued"], running: ["Running", "busy"], cancelled: ["Cancelled"], failed: ["Failed", "bad"],
  met: ["Goal met", "good"], converted: ["Converted", "good"], no_gain: ["No gain", "warn"], not_met: ["Goal not met", "warn"],
};

export const stateBadge = (job) => badge(...(STATES[job.state === "finished" ? job.status : job.state] ?? [job.status]));
const orDash = (format) => (value) => (value == null ? "–" : format(value).replace(/^-/, "−"));
export const number = orDash((value) => String(Number(value.toPrecision(4))));
export const moment = (time, timeStyle = "short") => new Date(1000 * time).toLocaleString([], { dateStyle: "medium", timeStyle });
export const sentenceCase = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const shortName = (reference) => reference.replace(/^(uploads\/\w+|jobs\/\w+\/out|library)\/(?=.)/, "");

export const bytes = orDash((count) => {
  const [unit, size] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, size]) => count >= size) ?? [];
  return unit ? `${(count / size).toFixed(1)} ${unit}` : `${count} B`;
});

export function duration(time) {
  const seconds = Math.round(time);
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}
