// One job: its progress, and then its result.
import { api, fileUrl, graphUrl, remove } from "./client.js";
import { badge, button, card, folded, h, heading, link, table } from "./dom.js";
import { plainControl, setValue, showFaults } from "./fields.js";
import { bytes, duration, number, sentenceCase, shortName, stateBadge } from "./words.js";

const ROUTES = { chosen: "Chosen", beaten: "Not the best", missed: "Missed the goal", dropped: "Behind in a first sketch", skipped: "Skipped" };
const BUDGETS = { timeout: "From when it goes on. Empty means no limit.", max_trials: "The finished trials count too." };
const isActive = (job) => ["queued", "running"].includes(job.state);
const hasReport = (job) => job.files.includes(`jobs/${job.id}/out/report.html`);
const downloadLink = (job) => job.download && link("Download model", `/api/jobs/${job.id}/model`, ".button.primary");

function actions(job, view) {
  const post = (action) => () => api(`jobs/${job.id}/${action}`, "POST").then(view.reload);
  if (isActive(job)) return !job.is_stopping && button("Cancel", post("cancel"));
  const discard = async () => (await remove(`jobs/${job.id}`, `Delete "${job.name}" and its results?`)) && (location.hash = "#/jobs");
  return [
    button("Delete", discard),
    link("Edit a copy", `#/new/${job.id}`, job.has_bad_input ? ".button.primary" : ".button"),
    job.can_resume && job.state !== "finished" && button("Resume", post("resume")),
    job.download && link("Graph", graphUrl(job.output), ".button"),
    hasReport(job) && link("Report", `#/report/${job.id}`, ".button"),
    downloadLink(job),
  ];
}

function progress(job) {
  const { state, ahead, progress } = job;
  if (state === "queued") return card("Waiting", h("p.soft", ahead ? `Jobs ahead of this one: ${ahead}.` : "It is next."));
  const bar = h("progress", progress.total ? { value: progress.done, max: progress.total } : {});
  return card(`Running for ${duration(job.seconds)}`, h("p", { role: "status" }, progress.text), bar);
}

// For a job that used up its time or its trials.
function goOn(job, fields, view) {
  const controls = Object.entries(BUDGETS).map(([name, help]) => plainControl({ ...fields[name], help }));
  const [time, trials] = controls;
  const isOutOfTrials = job.result.stop === "max_trials";
  const twice = (given) => String(given ?? "").replace(/[\d.]+/, (figure) => 2 * figure);
  setValue(time, isOutOfTrials ? String(job.settings.timeout ?? "") : twice(job.settings.timeout));
  setValue(trials, isOutOfTrials ? twice(job.result.trials) : String(job.settings.max_trials ?? ""));
  async function onsubmit(event) {
    event.preventDefault();
    const budgets = Object.fromEntries(controls.map(({ field, input }) => [field.name, input.value.trim() || null]));
    await api(`jobs/${job.id}/resume`, "POST", budgets).then(view.reload, (error) => {
      if (!error.fields) throw error;
      showFaults(controls, error.fields);
    });
  }
  return card(`It ran out of ${isOutOfTrials ? "trials" : "time"}, and can go on from there`,
    h("form", { onsubmit }, h("div.fields", controls.map((each) => each.element)), h("div.row", h("button", "Resume"))));
}

function outcome(job, fields, view) {
  const result = job.result ?? {};
  const closest = result.closest && " The figures are those of the closest candidate, which is among the files.";
  const errors = Object.entries(result.errors ?? {}).map(([name, error]) => [name, error.toExponential(1)]);
  const snippet = result.runtime?.snippet ?? result.loading;
  const tile = ({ label, figure, note }) => h("div.card", h("small", label), h("strong", figure), h("small", note));
  const route = (each) => [each.backend, each.achieved, each.size, each.loss, [ROUTES[each.status], each.reason && h("small", each.reason)]];
  return [
    job.error && h("p.notice.bad", job.error),
    (job.verdict || job.advice) && h("p.notice.warn", job.verdict, closest, job.verdict && job.advice && "\n", job.advice),
    job.tiles.length > 0 && h("div.tiles", job.tiles.map(tile)),
    job.warnings.map((warning) => h("p.notice.warn", warning)),
    job.state === "finished" && job.can_resume && goOn(job, fields, view),
    job.routes.length > 0 && card(`Backends, against the original on ${result.baseline_backend}`,
      table(["Backend", "Result", "Size", "Loss", "Outcome"], job.routes.map(route))),
    job.download && snippet && card("How to load it", h("pre", snippet.replaceAll(...loadedName(job)))),
    result.route && card(`Exported by ${result.route}, and checked on ${result.checked.length} inputs`,
      table(["Output", "Worst error, relative to its norm"], errors)),
  ];
}

// A model of one file is downloaded under the job's name, and the others keep theirs within a zip file.
function loadedName({ result, download }) {
  return [result.model, download.endsWith(".zip") ? result.model : download];
}

function verdict(trial) {
  if (trial.error) return [badge("Failed", "bad"), h("small", trial.error)];
  if (trial.passed) return badge("Passed", "good");
  if (trial.objection) return badge("Refused", "warn");
  if (trial.accurate) return badge(trial.measurement.fits ? "No gain" : "Over a limit");
  return badge(trial.abandoned ? "Abandoned" : "Too much loss", "warn");
}

function trials(job) {
  const rows = job.trials.map((trial) => [
    `Trial ${trial.number}`, number(trial.metric), number(trial.loss), trial.achieved, bytes(trial.measurement.size_bytes),
    [verdict(trial), " ", job.download && job.result?.best?.trial === trial.number && badge("Chosen", "busy")],
  ]);
  const columns = ["Trial", job.result?.metric ?? "Metric", "Absolute loss", "Result", "Size", "Outcome"];
  return rows.length > 0 && card("Trials", table(columns, rows));
}

function inputs(job, fields) {
  const text = (value) => (typeof value === "string" ? job.source_names[value] ?? shortName(value) : JSON.stringify(value));
  const rows = Object.entries(job.settings).map(([name, value]) => [fields[name]?.label ?? name, text(value)]);
  const [kind, id] = job.model.split("/");
  const model = kind === "jobs" ? link(job.source_names[`jobs/${id}`], `#/job/${id}`) : link(shortName(job.model), graphUrl(job.model));
  return card("Settings", table(["Setting", "Value"], [["Model", model], ...rows], ".pairs"));
}

function files(job) {
  const links = job.files.map((reference) => link(shortName(reference), fileUrl(reference), ".button"));
  return links.length > 0 && folded("All its files", h("div.row", link("All, as a zip file", `/api/jobs/${job.id}/archive`, ".button"), links));
}

export async function jobPage(view, id) {
  const { fields } = await api("plugins");
  const log = h("pre", { tabIndex: 0 });
  const logCard = folded("Log", log);
  let wasActive;
  return view.watch(async () => {
    const job = await api(`jobs/${encodeURIComponent(id)}`);
    const { scrollTop, clientHeight, scrollHeight } = log;
    if (log.textContent !== job.log) log.textContent = job.log;
    if (wasActive !== isActive(job)) logCard.open = wasActive = isActive(job);
    const took = job.ended && job.runs ? ` · took ${duration(job.seconds)}` : "";
    const resumed = job.runs > 1 ? " · resumed" : "";
    view.show(
      heading(job.name, [stateBadge(job), ` ${sentenceCase(job.command)}${took}${resumed}`], actions(job, view)),
      isActive(job) ? progress(job) : outcome(job, fields, view),
      trials(job), inputs(job, fields), files(job), job.log && logCard,
    );
    log.scrollTop = scrollTop + clientHeight >= scrollHeight - 8 ? log.scrollHeight : scrollTop;
    return isActive(job);
  });
}

export async function reportPage(view, id) {
  const job = await api(`jobs/${encodeURIComponent(id)}`);
  const href = `/api/jobs/${job.id}/report`;
  const lack = isActive(job) ? "The report is written when the job ends." : "This job has no report, since it made no search.";
  view.show(
    heading("Report", job.name,
      link("Back to the job", `#/job/${job.id}`, ".button"),
      hasReport(job) && h("a.button", { href, download: `${job.name} report.html` }, "Save the report"),
      downloadLink(job)),
    hasReport(job) ? h("iframe", { title: "Report", src: href }) : h("p.notice.warn", lack),
  );
}
