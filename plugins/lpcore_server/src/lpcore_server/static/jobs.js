// The list of jobs, and their comparison.
import { api, request } from "./client.js";
import { button, card, h, heading, link, table } from "./dom.js";
import { duration, moment, sentenceCase, stateBadge } from "./words.js";

const COLUMNS = ["Job", "State", "Result", "Loss", "Took", "Submitted"];
const ticked = new Set();
const canCompare = (job) => job.state === "finished" && job.status !== "converted";

function row(job, onchange) {
  const tick = h("input", { type: "checkbox", ariaLabel: `Compare ${job.name}`, checked: ticked.has(job.id), disabled: !canCompare(job) });
  tick.onchange = () => (ticked[tick.checked ? "add" : "delete"](job.id), onchange());
  return [
    h("div.ticked", tick, h("div", link(job.name, `#/job/${job.id}`), h("small", sentenceCase(job.command)))),
    stateBadge(job),
    job.achieved && [job.achieved, job.status !== "met" && h("small", "closest candidate")],
    job.loss,
    job.ended && job.runs > 0 && duration(job.seconds),
    h("span.soft", moment(job.created)),
  ];
}

const welcome = () =>
  h("section.card.empty",
    h("h2", "Make a model faster and smaller"),
    h("p.soft", "Give lpcore a model, some data and the accuracy that you can spare. It measures the rest."),
    link("Start the first job", "#/new", ".button.primary"));

export function jobsPage(view) {
  let jobs = [];
  function draw() {
    const chosen = () => jobs.filter((job) => canCompare(job) && ticked.has(job.id)).map((job) => job.id).reverse();
    const compare = button("Compare", () => (location.hash = `#/compare/${chosen()}`));
    compare.disabled = chosen().length < 2;
    const offers = jobs.filter(canCompare).length > 1;
    view.show(
      heading("Jobs", offers ? "Tick two or more to see which to ship." : "They run one at a time, so that timings are undisturbed.",
        offers && compare, link("New job", "#/new", ".button.primary")),
      jobs.length ? card(null, table(COLUMNS, jobs.map((job) => row(job, draw)))) : welcome(),
    );
  }
  return view.watch(async () => {
    jobs = await api("jobs");
    draw();
    return true;
  });
}

export async function comparePage(view, ids) {
  const path = `comparison?${new URLSearchParams(ids.split(",").map((id) => ["job", id]))}`;
  await request(path); // for its refusal
  view.show(
    heading("Comparison", null, link("Back to the jobs", "#/jobs", ".button"),
      h("a.button", { href: `/api/${path}`, download: "comparison.html" }, "Save the comparison")),
    h("iframe", { title: "Comparison", src: `/api/${path}` }),
  );
}
