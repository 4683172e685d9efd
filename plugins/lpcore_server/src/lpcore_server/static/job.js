// One job: its progress, and then its result.
import { api, fileUrl, graphUrl } from "./client.js";
import { badge, button, card, h, heading, link, table } from "./dom.js";
import { bytes, duration, number, percent, sentenceCase, shortName, stateBadge, times } from "./words.js";

const SHORTFALLS = {
  no_gain: "Whatever stayed within the limits was no better than the original.",
  not_met: "No candidate stayed within the limits.",
};
const ROUTES = { chosen: "Chosen", beaten: "Not the best", missed: "Missed the goal", dropped: "Slower in a sketch", skipped: "Skipped" };
const isActive = (job) => ["queued", "running"].includes(job.state);
const tile = (label, figure, note) => h("div.card", h("small", label), h("strong", figure), h("small", note));

function actions(job, view) {
  const post = (action) => () => api(`jobs/${job.id}/${action}`, "POST").then(view.reload);
  if (isActive(job)) return button("Cancel", post("cancel"));
  async function remove() {
    if (!confirm(`Delete "${job.name}" and its results?`)) return;
    await api(`jobs/${job.id}`, "DELETE");
    location.hash = "#/jobs";
  }
  return [
    button("Delete", remove),
    link("Edit a copy", `#/new/${job.id}`, ".button"),
    job.state !== "finished" && button("Resume", post("resume")),
    job.output && link("Graph", graphUrl(job.output), ".button"),
    job.files.includes(`jobs/${job.id}/out/report.html`) && link("Report", `#/report/${job.id}`, ".button"),
    job.output && link("Download model", `/api/jobs/${job.id}/model`, ".button.primary"),
  ];
}

function progress(job) {
  const { state, ahead, progress } = job;
  if (state === "queued") return card("Waiting", h("p.soft", ahead ? `Jobs ahead of this one: ${ahead}.` : "It is next."));
  const bar = h("progress", progress.total ? { value: progress.done, max: progress.total } : {});
  return card(`Running for ${duration(job)}`, h("p", { role: "status" }, progress.text), bar);
}

function figures({ result, figures }) {
  const { baseline, best, limits } = result;
  const change = (key, format) => `${format(baseline[key])} → ${format(best[key])}`;
  const allowed = limits.loss != null && baseline.metric ? `; ${percent(limits.loss / Math.abs(baseline.metric))} allowed` : "";
  return h("div.tiles",
    best.requests_per_second
      ? tile("Throughput", times(best.gain.value), `${change("requests_per_second", number)} requests a second`)
      : tile("Speed-up", times(figures.speedup), best.speedup ? `${change("latency_ms", number)} ms` : "Not measured"),
    tile("Smaller", times(figures.times_smaller), change("size_bytes", bytes)),
    tile(`Loss in ${result.metric}`, percent(figures.relative_loss), change("metric", number) + allowed));
}

function routes(result) {
  const tried = [result, ...(result.stages ?? [])].find((search) => search.routes?.length > 1)?.routes;
  const row = (route) => [
    route.backend, route.gain ? times(route.gain.value) : "–", route.size_bytes ? bytes(route.size_bytes) : "–",
    route.loss != null && result.baseline.metric ? percent(route.loss / Math.abs(result.baseline.metric)) : "–",
    [ROUTES[route.status], route.reason && h("small", route.reason)],
  ];
  return tried && card(`Backends, against the original on ${result.baseline_backend}`,
    table(["Backend", `Gain in ${result.objective}`, "Size", "Loss", "Outcome"], tried.map(row)));
}

function outcome(job) {
  const result = job.result ?? {};
  const closest = result.closest ? " The figures are those of the closest candidate, which is among the files." : "";
  const errors = Object.entries(result.errors ?? {}).map(([name, error]) => [name, error.toExponential(1)]);
  const snippet = result.runtime?.snippet ?? result.loading;
  return [
    job.error && h("p.notice.bad", job.error),
    SHORTFALLS[job.status] && h("p.notice.warn", SHORTFALLS[job.status] + closest),
    job.figures && figures(job),
    result.warnings?.map((warning) => h("p.notice.warn", warning)),
    routes(result),
    job.output && snippet && card("How to load it", h("pre", snippet)),
    result.route && card(`Exported by ${result.route}, and checked on ${result.checked.length} inputs`,
      table(["Output", "Worst error, relative to its norm"], errors)),
  ];
}

function verdict(trial) {
  if (trial.error) return [badge("Failed", "bad"), h("small", trial.error)];
  if (trial.passed) return badge("Passed", "good");
  if (trial.accurate) return badge(trial.measurement.fits ? "No gain" : "Over a limit");
  return badge(trial.abandoned ? "Abandoned" : "Too much loss", "warn");
}

function trials(job) {
  const rows = job.trials.map((trial) => [
    trial.number, number(trial.metric), number(trial.loss), trial.error ? "–" : times(trial.measurement.gain.value),
    bytes(trial.measurement.size_bytes),
    [verdict(trial), " ", job.output && job.result?.best?.trial === trial.number && badge("Chosen", "busy")],
  ]);
  return rows.length > 0 && card("Trials", table(["Trial", "Metric", "Absolute loss", "Gain", "Size", "Outcome"], rows));
}

function inputs(job) {
  const text = (value) => (typeof value === "string" ? shortName(value) : JSON.stringify(value));
  const rows = Object.entries(job.settings).map(([name, value]) => [h("code", name), text(value)]);
  return card("Settings", table(["Name", "Value"], [[h("code", "model"), link(shortName(job.model), graphUrl(job.model))], ...rows]));
}

function files(job) {
  const links = job.files.map((reference) => link(shortName(reference), fileUrl(reference), ".button"));
  return links.length > 0 && card("Files", h("div.row", links, link("All, as a zip file", `/api/jobs/${job.id}/archive`, ".button")));
}

export function jobPage(view, id) {
  const log = h("pre", { tabIndex: 0 });
  const logCard = card("Log", log);
  return view.watch(async () => {
    const job = await api(`jobs/${encodeURIComponent(id)}`);
    const { scrollTop, clientHeight, scrollHeight } = log;
    if (log.textContent !== job.log) log.textContent = job.log;
    const took = job.started && job.ended ? ` · ${duration(job)}` : "";
    const resumed = job.runs > 1 ? " · resumed" : "";
    view.show(
      heading(job.name, [stateBadge(job), ` ${sentenceCase(job.command)}${took}${resumed}`], actions(job, view)),
      isActive(job) ? progress(job) : outcome(job),
      trials(job), job.log && logCard, files(job), inputs(job),
    );
    log.scrollTop = scrollTop + clientHeight >= scrollHeight - 8 ? log.scrollHeight : scrollTop;
    return isActive(job);
  });
}

export async function reportPage(view, id) {
  const job = await api(`jobs/${encodeURIComponent(id)}`);
  view.show(
    heading("Report", job.name,
      link("Back to the job", `#/job/${job.id}`, ".button"),
      link("Save the report", fileUrl(`jobs/${job.id}/out/report.html`), ".button"),
      job.output && link("Download model", `/api/jobs/${job.id}/model`, ".button.primary")),
    h("iframe", { title: "Report", src: `/api/jobs/${job.id}/report` }),
  );
}
