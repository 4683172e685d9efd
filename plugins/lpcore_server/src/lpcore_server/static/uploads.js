// Uploads outlast the page that started them, so a tray shows each, and keeps any refusal until it is closed.
import { refusal } from "./client.js";
import { button, h } from "./dom.js";
import { bytes } from "./words.js";

const tray = document.getElementById("uploads");
let underWay = 0;

// Unlike fetch, this tells how far an upload has come.
function send(file, query, bar) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `/api/uploads?${new URLSearchParams({ name: file.name, ...query })}`);
    request.responseType = "json";
    request.upload.onprogress = (event) => (bar.value = event.loaded / event.total);
    request.onerror = () => reject(new Error("It could not be sent. For a folder, upload a zip file of it."));
    request.onload = () => (request.status === 201 ? resolve(request.response) : reject(refusal(request.status, request.response)));
    request.send(file);
  });
}

// Gives the encoding that the user picks, or nothing.
function explain(row, file, { message, encodings }) {
  return new Promise((resolve) => {
    const choices = Object.entries(encodings ?? {}).map(([name, reading]) => button(reading, () => resolve(name)));
    row.className = `notice ${choices.length ? "warn" : "bad"}`;
    row.replaceChildren(
      h("p", { role: "alert" }, `${file.name} was not uploaded. ${message}`, choices.length > 0 && " Which of these is right?"),
      h("div.row", choices, button("Close", () => resolve(null))));
  });
}

// Gives the stored upload, or null once its refusal is closed. The window gets an `uploaded` event.
export async function upload(file, limit, query = {}) {
  const bar = h("progress");
  const row = tray.appendChild(h("div.notice.busy", `Uploading ${file.name}`, bar));
  underWay++;
  const sending = file.size > limit ? Promise.reject(new Error(`It is over the server's limit of ${bytes(limit)}.`)) : send(file, query, bar);
  try {
    const stored = await sending.finally(() => underWay--);
    dispatchEvent(new CustomEvent("uploaded", { detail: stored }));
    return stored;
  } catch (error) {
    const encoding = await explain(row, file, error);
    return encoding && upload(file, limit, { encoding });
  } finally {
    row.remove();
  }
}

export const isUploading = () => underWay > 0;
addEventListener("beforeunload", (event) => isUploading() && event.preventDefault());
