// Uploads, the library, their folders, and the graph of a model.
import { api, encoded, fileUrl, folderUrl, graphUrl, remove } from "./client.js";
import { button, card, h, heading, link, table } from "./dom.js";
import { upload } from "./uploads.js";
import { bytes, moment, shortName } from "./words.js";

const COLUMNS = ["Name", "Kind", "Size", ""];
const kind = (file) => (file.is_model ? `Model (${file.backend ?? "no backend installed"})` : file.is_folder ? "Folder" : "Data");
const look = (file) => (file.is_folder ? link("Browse", folderUrl(file.reference)) : file.is_model && link("Graph", graphUrl(file.reference)));
const links = (file) => [look(file), link("Download", fileUrl(file.reference))];
const row = (file) => [file.name, kind(file), bytes(file.size_bytes), h("div.row", links(file))];

function resultRow(file) {
  const id = file.reference.split("/")[1];
  const actions = h("div.row", look(file), link("Download", `/api/jobs/${id}/model`));
  return [link(file.name, `#/job/${id}`), kind(file), bytes(file.size_bytes), actions];
}

function dropZone(limit) {
  const send = (files) => [...files].forEach((file) => upload(file, limit));
  const chooser = h("input", { type: "file", multiple: true, hidden: true, onchange: () => (send(chooser.files), (chooser.value = "")) });
  const zone = h("section.card.empty.drop",
    h("p", "Drop files here, or ", button("choose them", () => chooser.click(), ".link"), "."),
    h("small", `Up to ${bytes(limit)} each. Models may be .onnx, .tflite or .keras. Zip and tar files are unpacked.`),
    chooser);
  zone.ondragover = zone.ondragleave = zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") send(event.dataTransfer.files);
  };
  return zone;
}

function uploadRows(stored, view) {
  const discard = async () => (await remove(`uploads/${stored.id}`, `Delete "${stored.name}"?`)) && view.reload();
  const [top, ...inside] = stored.files;
  const note = stored.left_out.length ? ` · left out: ${stored.left_out.join(", ")}` : "";
  const name = [stored.name, h("small", moment(stored.created) + note)];
  return [
    [name, kind(top), bytes(stored.size_bytes), h("div.row", links(top), button("Delete", discard, ".link"))],
    ...inside.filter((file) => file.is_model).map(row),
  ];
}

export function filesPage(view) {
  const list = (title, rows, none) => card(title, rows.length ? table(COLUMNS, rows, ".files") : h("p.soft", none));
  async function draw() {
    const { uploads, library, results, max_upload_bytes } = await api("files");
    view.show(
      heading("Files", "The models and data that jobs can use."),
      dropZone(max_upload_bytes),
      list("Uploads", uploads.flatMap((stored) => uploadRows(stored, view)), "Nothing has been uploaded."),
      results.length > 0 && list("Made by jobs", results.map(resultRow)),
      list("Library", (library ?? []).filter((file) => file.is_model || !file.name.includes("/")).map(row),
        library ? "The library is empty." : "For other kinds of model, such as PyTorch's, start the server with --library DIR."),
    );
  }
  let drawn = draw();
  view.on("uploaded", () => (drawn = drawn.then(draw, draw))); // in turn, so that the last listing is the newest
  return drawn;
}

export function folderPage(view, reference) {
  const entries = [];
  async function more() {
    const { name, entries: next, left } = await api(`folders/${encoded(reference)}?skip=${entries.length}`);
    entries.push(...next);
    view.show(
      heading(name, `Files and folders: ${entries.length + left}`,
        button("Back", () => history.back()), link("Download as a zip file", fileUrl(reference), ".button.primary")),
      card(null, table(COLUMNS, entries.map(row), ".files")),
      left > 0 && h("div.row", button(`Show more of the other ${left}`, more)),
    );
  }
  return more();
}

export function graphPage(view, reference) {
  view.show(
    heading("Graph", `${shortName(reference)}, shown by Netron`, button("Back", () => history.back())),
    h("iframe", { title: "Graph", src: `/netron/?file=${encodeURIComponent(reference)}` }),
  );
}
