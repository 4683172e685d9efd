// Shows the page that the address names.
import { apiPage, pluginsPage } from "./about.js";
import { complain, h, heading, link, present } from "./dom.js";
import { filesPage, folderPage, graphPage } from "./files.js";
import { formPage } from "./form.js";
import { jobPage, reportPage } from "./job.js";
import { comparePage, jobsPage } from "./jobs.js";

const PAGES = {
  jobs: jobsPage, job: jobPage, report: reportPage, compare: comparePage, new: formPage,
  files: filesPage, folder: folderPage, graph: graphPage, plugins: pluginsPage, api: apiPage,
};
const POLL_MS = 1000;
const main = document.querySelector("main");
let visit = new AbortController();

async function route() {
  const [, name = "jobs", argument = ""] = location.hash.split("/");
  visit.abort();
  const { signal } = (visit = new AbortController());
  const view = {
    show(...content) {
      if (signal.aborted) return;
      const nodes = present(content);
      // Unchanged parts stay, and with them the focus and the selection.
      nodes.forEach((node, place) => {
        const old = main.children[place];
        if (!old) main.append(node);
        else if (old !== node && (!view.isShown || !old.isEqualNode(node))) old.replaceWith(node);
      });
      while (main.children.length > nodes.length) main.lastChild.remove();
      view.isShown = true;
    },
    // Repeats `draw` for as long as it returns true, through an outage too.
    async watch(draw) {
      let goesOn = await draw();
      for (let failed = false; goesOn; ) {
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        if (signal.aborted) return;
        if (document.hidden) continue;
        try {
          goesOn = await draw();
          if (failed) complain(null);
          failed = false;
        } catch (error) {
          complain(error);
          failed = true;
        }
      }
    },
    // Neither outlasts the page, which may have been left before a request ends.
    reload: () => signal.aborted || route(),
    on: (type, listen) => addEventListener(type, (event) => listen(event.detail), { signal }),
  };
  const tab = { job: "jobs", report: "jobs", compare: "jobs", folder: "files", graph: "files" }[name] ?? name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#/${tab}` ? "page" : null;
  complain(null);
  try {
    await (Object.hasOwn(PAGES, name) ? PAGES[name] : jobsPage)(view, decodeURIComponent(argument));
  } catch (error) {
    view.show(heading("This page cannot be shown", null, link("Go to the jobs", "#/jobs", ".button")), h("p.notice.bad", { role: "alert" }, error.message));
  }
}

addEventListener("hashchange", () => {
  scrollTo(0, 0);
  route();
});
addEventListener("unhandledrejection", (event) => {
  complain(event.reason);
  if (event.reason?.detail) event.preventDefault(); // a refusal is no fault of the page
});
route();
