// What is installed, and what the API offers.
import { api } from "./client.js";
import { badge, card, h, heading, link, table } from "./dom.js";
import { sentenceCase } from "./words.js";

export async function pluginsPage(view) {
  const { plugins } = await api("plugins");
  const row = (part) => [
    [h("code", part.name), h("small", sentenceCase(part.kind))],
    [part.summary, " ", part.lacks.length > 0 && badge(`Needs ${part.lacks.join(", ")}`, "warn"), part.error && h("p.notice.bad", part.error)],
  ];
  view.show(
    heading("Plugins", "The forms are filled from these."),
    plugins.map((plugin) => card([plugin.name, " ", badge(plugin.version)],
      plugin.error ? h("p.notice.bad", plugin.error) : table(["Name", "Summary"], plugin.provides.map(row), ".prose"))),
  );
}

export async function apiPage(view) {
  const [{ paths }, example] = await Promise.all([api("openapi.json"), fetch("/static/example.txt").then((answer) => answer.text())]);
  const rows = Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, about]) =>
    [[badge(method.toUpperCase(), { get: "busy", post: "good", delete: "bad" }[method]), " ", h("code", path)], about.description]));
  view.show(
    heading("API", "All that these pages do, a script can do.", link("OpenAPI description", "/api/openapi.json", ".button")),
    card("Upload, tune, wait and save, in Python", h("pre.whole", example.replace("http://127.0.0.1:8470", location.origin))),
    card("Routes", table(["Route", "What it does"], rows, ".prose")),
  );
}
