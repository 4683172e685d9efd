// The list of jobs.
import { api } from "./client.js";
import { card, h, heading, link, table } from "./dom.js";
import { duration, moment, percent, sentenceCase, stateBadge, times } from "./words.js";

const COLUMNS = ["Job", "State", "Speed-up", "Smaller", "Loss", "Took", "Submitted"];

const row = (job) => [
  [link(job.name, `#/job/${job.id}`), h("small", sentenceCase(job.command))],
  stateBadge(job),
  times(job.figures?.speedup),
  times(job.figures?.times_smaller),
  percent(job.figures?.relative_loss),
  job.ended ? duration(job) : "–",
  h("span.soft", moment(job.created)),
];

const welcome = () =>
  h("section.card.empty",
    h("h2", "Make a model faster and smaller"),
    h("p.soft", "Give lpcore a model, some data and the accuracy that you can spare. It measures the rest."),
    link("Start the first job", "#/new", ".button.primary"));

export const jobsPage = (view) =>
  view.watch(async () => {
    const jobs = await api("jobs");
    view.show(
      heading("Jobs", "They run one at a time, so that timings are undisturbed.", link("New job", "#/new", ".button.primary")),
      jobs.length ? card(null, table(COLUMNS, jobs.map(row))) : welcome(),
    );
    return true;
  });
