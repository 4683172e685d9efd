// Calls to the JSON API.

const UNREACHABLE = "The server does not answer. Its jobs go on when it starts again.";

export const encoded = (reference) => reference.split("/").map(encodeURIComponent).join("/");
export const fileUrl = (reference) => `/api/files/${encoded(reference)}`;
export const graphUrl = (reference) => `#/graph/${encodeURIComponent(reference)}`;
export const folderUrl = (reference) => `#/folder/${encodeURIComponent(reference)}`;

// An error with the refusal's parts, such as its `fields`.
export function refusal(status, answer) {
  if (status === 401) location.reload(); // which asks for the new token
  return Object.assign(new Error(answer?.detail ?? `The server answered ${status}.`), answer);
}

export async function request(path, method = "GET", body = undefined) {
  const options = { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(`/api/${path}`, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (!response.ok) throw refusal(response.status, await response.json().catch(() => null));
  return response;
}

export const api = async (...call) => (await request(...call)).json().catch(() => null);

// Asks before files go, and names the jobs that take them. `folder` is uploads/ID or jobs/ID.
export async function remove(folder, question) {
  const users = await api(`jobs?using=${folder}`);
  const names = users.map((job) => `\n• ${job.name}`).join("");
  const warning = `\n\nThese jobs take files from it, and can then be neither resumed nor run again:${names}`;
  const isRefused = users.some((job) => ["queued", "running"].includes(job.state)); // and the server says why
  if (!isRefused && !confirm(question + (names && warning))) return false;
  await api(folder, "DELETE");
  return true;
}
