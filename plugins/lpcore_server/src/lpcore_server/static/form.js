// The form for a new job. Its commands, fields and choices are those of the installed plugins.
import { api } from "./client.js";
import { card, h, heading } from "./dom.js";
import { fileControl, plainControl, setChoices, setValue } from "./fields.js";
import { sentenceCase } from "./words.js";

const CONVERT = { summary: "Export a model, and check the file against it.", featured: ["via", "batch_size"] };
const INPUTS = ["model", "data", "calib", "config", "preprocess", "tokenizer"];
const CONVERTING = ["data", "via", "batch_size", "reader", "backend", "threads", "seed"];
// These only steer a training function, which the server does not take.
const TRAINING = /^(method|pruning\.(rounds|initial_sparsity|start_epoch|end_epoch|frequency))$/;
const OWN = [
  { name: "model", type: "file", help: "An .onnx, .tflite or .keras file. Zip a model with its external data." },
  { name: "config", type: "file", help: "Optional. What this form says overrides it." },
  { name: "name", type: "text", help: "For the list of jobs. Default: the model's.", group: "Output" },
];

export async function formPage(view, copiedId) {
  const [catalogue, files, copied] = await Promise.all([
    api("plugins"), api("files"), copiedId && api(`jobs/${encodeURIComponent(copiedId)}`),
  ]);
  const parts = catalogue.plugins.flatMap((plugin) => plugin.provides).filter((part) => !part.lacks.length);
  const named = (kind) => parts.filter((part) => part.kind === kind).map((part) => part.name);
  const adaptors = parts.filter((part) => part.kind === "adaptor");
  const commands = { ...catalogue.spaces, convert: CONVERT };
  const shelf = Object.assign(new EventTarget(), { files });
  const controls = new Map([...OWN, ...Object.values(catalogue.fields)].map((field) =>
    [field.name, field.type === "file" ? fileControl(field, shelf) : plainControl(field)]));
  const value = (name) => controls.get(name).input.value.trim();
  const radios = Object.keys(commands).map((name) => h("input", { type: "radio", name: "command", value: name }));
  const reasons = radios.map(() => h("small"));
  const command = () => radios.find((radio) => radio.checked).value;
  const [inputs, goal, more] = [h("div.fields"), h("div.fields"), h("div")];
  const fault = h("p.notice.bad", { hidden: true, role: "alert" });
  const start = h("button.primary", "Start");
  let shown = [];

  function backends() {
    const { uploads, library, results } = files;
    const file = [...uploads.flatMap((each) => each.files), ...(library ?? []), ...results].find((each) => each.reference === value("model"));
    const names = [file?.backend, value("backend")];
    return file?.backend && value("backend") !== "auto" ? adaptors.filter((adaptor) => names.includes(adaptor.name)) : adaptors;
  }

  function offerCommands(candidates) {
    radios.forEach((radio, place) => {
      const { name, backends, summary: help } = commands[radio.value];
      const opens = (adaptor) => adaptor.spaces.includes(name) || backends?.includes(adaptor.name);
      // lpcore converts a model first where only a backend of the exported format has the space.
      const converting = !name || adaptors.some((adaptor) => !adaptor.exports.length && opens(adaptor));
      radio.disabled = !candidates.some((adaptor) => opens(adaptor) || (converting && adaptor.exports.length));
      reasons[place].textContent = radio.disabled ? `No installed backend does this${value("model") ? " for this model" : ""}.` : help;
    });
    if (!radios.some((radio) => radio.checked && !radio.disabled)) (radios.find((radio) => !radio.disabled) ?? radios[0]).checked = true;
  }

  function applies(field, candidates) {
    const { name: space, settings, switch: ownSwitch } = commands[command()];
    if (OWN.includes(field)) return true;
    if (TRAINING.test(field.name)) return false;
    if (!field.owners.length) {
      if (!space) return CONVERTING.includes(field.name);
      if (field.name === "keep_routes") return value("backend") === "auto";
      if (field.name === "via") return candidates.some((adaptor) => adaptor.exports.length);
      return field.name !== ownSwitch && (!field.space || settings.includes(field.name));
    }
    const added = Object.values(commands).filter((each) => controls.has(each.switch) && value(each.switch) === "yes");
    const active = [
      space, ...added.map((each) => each.name), ...["metric", "strategy", "objective", "reader", "timer"].map(value),
      ...(value("model") ? candidates.map((adaptor) => adaptor.name) : []), ...(field.flag ? named("reader") : []),
    ];
    const hasShortName = field.flag && field.name.includes(".") && controls.has(field.name.split(".").pop());
    return !hasShortName && field.owners.some((owner) => active.includes(owner));
  }

  function arrange() {
    const candidates = backends();
    offerCommands(candidates);
    for (const [name, key] of [["approach", "approaches"], ["target", "targets"], ["via", "exports"]]) {
      const control = controls.get(name);
      const all = value("via") && name !== "via" ? adaptors : candidates;
      setChoices(control, control.field.choices.filter((choice) => all.some((adaptor) => adaptor[key].includes(choice))));
    }
    // What a copied job had stays, whether or not the form would offer it.
    const isCopied = ({ field }) => copied?.command === command() && field.name in copied.settings;
    const now = [...controls.values()].filter((control) => applies(control.field, candidates) || isCopied(control));
    if (shown.command === command() && String(now.map((each) => each.field.name)) === String(shown.map((each) => each.field.name))) return;
    shown = Object.assign(now, { command: command() });
    const focused = document.activeElement;
    const elements = (names) => names.flatMap((name) => shown.filter((each) => each.field.name === name)).map((each) => each.element);
    inputs.replaceChildren(...elements(INPUTS));
    goal.replaceChildren(...elements(commands[command()].featured));
    const groups = new Map();
    for (const { field, element } of shown.filter(({ field }) => ![...INPUTS, ...commands[command()].featured].includes(field.name))) {
      const owner = field.owners?.[0];
      const title = !owner ? field.group : field.flag && named("reader").includes(owner) ? "Data" : sentenceCase(owner);
      groups.set(title, [...(groups.get(title) ?? []), element]);
    }
    more.replaceChildren(...[...groups].flatMap(([title, members]) => [h("h3", title), h("div.fields", members)]));
    focused?.focus();
  }

  function read({ field }) {
    try {
      return field.type === "mapping" ? JSON.parse(value(field.name)) : value(field.name);
    } catch (error) {
      throw new Error(`${field.name} must be JSON: ${error.message}`);
    }
  }

  async function submit(event) {
    event.preventDefault();
    start.disabled = true;
    try {
      if (form.querySelector("progress:not([hidden])")) throw new Error("Wait for the upload to end.");
      const filled = shown.filter(({ field }) => value(field.name));
      const { model, config, name, ...settings } = Object.fromEntries(filled.map((each) => [each.field.name, read(each)]));
      // A config file may have given a copied job settings that have no control.
      for (const [key, given] of Object.entries(copied?.settings ?? {})) if (!controls.has(key)) settings[key] = given;
      const job = await api("jobs", "POST", { command: command(), model, config, name, settings });
      location.hash = `#/job/${job.id}`;
    } catch (error) {
      Object.assign(fault, { hidden: false, textContent: error.message });
      start.disabled = false;
    }
  }

  const choices = radios.map((radio, place) => h("label.card", radio, sentenceCase(radio.value), reasons[place]));
  const form = h("form", { onchange: arrange, onsubmit: submit },
    h("div.commands", choices), card("Model and data", inputs), card("Goal", goal),
    h("details.card", h("summary", "More settings"), more), fault, h("div.row", start));
  radios.find((radio) => radio.value === (copied?.command ?? "tune")).checked = true;
  for (const [name, given] of Object.entries(copied ? { ...copied.settings, model: copied.model } : {})) {
    const control = controls.get(name);
    const text = typeof given === "boolean" ? (given ? "yes" : "no") : String(given);
    if (control) setValue(control, control.field.type === "mapping" ? JSON.stringify(given) : text);
  }
  arrange();
  view.show(heading("New job", "Anything left empty takes its default."), form);
}
