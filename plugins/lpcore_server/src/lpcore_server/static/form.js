// The form for a new job. Its commands, fields and choices are those of the installed plugins.
import { api, encoded } from "./client.js";
import { button, card, folded, h, heading } from "./dom.js";
import { Draft } from "./draft.js";
import { fileControl, plainControl, setChoices, setFault, setValue, showFaults } from "./fields.js";
import { isUploading } from "./uploads.js";
import { sentenceCase } from "./words.js";

const CONVERT = { summary: "Export a model, and check the file against it.", featured: ["via", "batch_size"] };
const INPUTS = ["model", "data", "name"];
// The readers' options that most data needs, by the ends of their names.
const READING = ["preprocess", "mean", "std", "scale", "tokenizer", "text_columns", "max_length", "label_column", "label_names"];
const CONVERTING = ["data", "via", "batch_size", "reader", "backend", "threads", "seed"];
// These only steer a training function, which the server does not take.
const TRAINING = /^(method|pruning\.(rounds|narrowest|initial_sparsity|start_epoch|end_epoch|frequency)|allocate\.(candidates|generations))$/;
const INT8 = "runtime.int8";
const OWN = [
  { name: "model", label: "Model", type: "file", help: "An .onnx, .tflite or .keras file. Zip it with its weights or tokenizer." },
  { name: "config", label: "Config file", type: "file", help: "What this form says overrides it.", group: "Config" },
  { name: "name", label: "Name", type: "text", help: "For the job and its download. Default: the model's, and the goal." },
];

function valuesOf(job, controls) {
  const text = ([name, given]) => {
    if (controls.get(name)?.field.type === "mapping") return [name, JSON.stringify(given)];
    return [name, typeof given === "boolean" ? (given ? "yes" : "no") : String(given)];
  };
  const values = Object.fromEntries(Object.entries(job.settings).map(text));
  if (values.quantize === "no") delete values[INT8]; // which the server set for it
  return { ...values, model: job.model, name: job.has_own_name ? job.name : "", command: job.command };
}

export async function formPage(view, copiedId) {
  const [catalogue, files, copied] = await Promise.all([
    api("plugins"), api("files"), copiedId && api(`jobs/${encodeURIComponent(copiedId)}`),
  ]);
  const parts = catalogue.plugins.flatMap((plugin) => plugin.provides).filter((part) => !part.lacks.length);
  const named = (kind) => parts.filter((part) => part.kind === kind).map((part) => part.name);
  const adaptors = parts.filter((part) => part.kind === "adaptor");
  const commands = { ...catalogue.spaces, convert: CONVERT };
  const draft = new Draft(copiedId);
  const controls = new Map([...OWN, ...Object.values(catalogue.fields)].map((field) =>
    [field.name, field.type === "file" ? fileControl(field, files, draft) : plainControl(field)]));
  const inherited = copied ? valuesOf(copied, controls) : { command: "tune" };
  const value = (name) => controls.get(name).input.value.trim();
  const radios = Object.keys(commands).map((name) => h("input", { type: "radio", name: "command", value: name }));
  const reasons = radios.map(() => h("small"));
  const command = () => radios.find((radio) => radio.checked)?.value;
  const [inputs, reading, goal, more] = [h("div.fields"), h("div.fields"), h("div.fields"), h("div")];
  const readingCard = card("How the data is read", reading);
  const fault = h("p.notice.bad", { hidden: true, role: "alert" });
  const start = h("button.primary", "Start");
  const readersOf = new Map(); // by the data's reference; null while the server is asked
  let shown = [];

  function backends() {
    const { uploads, library, results } = files;
    const file = [...uploads.flatMap((each) => each.files), ...(library ?? []), ...results].find((each) => each.reference === value("model"));
    const names = [file?.backend, value("backend")];
    return file?.backend && value("backend") !== "auto" ? adaptors.filter((adaptor) => names.includes(adaptor.name)) : adaptors;
  }

  // Null until it is known which readers take the data.
  function readers() {
    const sources = ["data", "calib", "holdout"].map(value).filter(Boolean);
    for (const source of sources.filter((each) => !readersOf.has(each))) {
      readersOf.set(source, null);
      api(`readers/${encoded(source)}`).catch(() => []).then((names) => (readersOf.set(source, names), arrange()));
    }
    const found = sources.map((source) => readersOf.get(source));
    return found.includes(null) ? null : [...found.flat(), value("reader")];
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

  function offerChoices(candidates) {
    for (const [name, key] of [["approach", "approaches"], ["target", "targets"], ["via", "exports"]]) {
      const control = controls.get(name);
      const all = value("via") && name !== "via" ? adaptors : candidates;
      setChoices(control, control.field.choices.filter((choice) => all.some((adaptor) => adaptor[key].includes(choice))));
    }
    const quantize = controls.get("quantize");
    const isRuntime = command() === "runtime";
    setChoices(quantize, ["yes", "no"], isRuntime ? "if it pays, given data" : "no");
    if (isRuntime) quantize.help.textContent = "“no” keeps float weights, and “yes” first searches layer by layer. By default, INT8 is tried for the whole model.";
  }

  function applies(field, candidates, dataReaders) {
    const { name: space, settings, switch: ownSwitch } = commands[command()];
    if (OWN.includes(field)) return true;
    if (TRAINING.test(field.name) || (field.name === INT8 && value("quantize"))) return false;
    if (!field.owners.length) {
      if (!space) return CONVERTING.includes(field.name);
      if (field.name === "keep_routes") return value("backend") === "auto";
      if (field.name === "via") return candidates.some((adaptor) => adaptor.exports.length);
      return field.name !== ownSwitch && (!field.space || settings.includes(field.name));
    }
    const added = Object.values(commands).filter((each) => controls.has(each.switch) && value(each.switch) === "yes");
    const active = [
      space, ...added.map((each) => each.name), ...["metric", "strategy", "objective", "timer"].map(value),
      ...(value("model") ? candidates.map((adaptor) => adaptor.name) : []), ...(dataReaders ?? []),
    ];
    const hasShortName = field.flag && field.name.includes(".") && controls.has(field.name.split(".").pop());
    // What was entered for the data stays until it is known that no reader takes it.
    return !hasShortName && (field.owners.some((owner) => active.includes(owner)) || (!dataReaders && isForReaders(field) && value(field.name)));
  }

  const isForReaders = (field) => named("reader").includes(field.owners?.[0]);

  function arrange() {
    const [candidates, dataReaders] = [backends(), readers()];
    offerCommands(candidates);
    offerChoices(candidates);
    // What a copied job had stays, whether or not the form would offer it.
    const isCopied = ({ field }) => inherited.command === command() && field.name in inherited;
    const now = [...controls.values()].filter((control) => applies(control.field, candidates, dataReaders) || isCopied(control));
    if (shown.command === command() && String(now.map((each) => each.field.name)) === String(shown.map((each) => each.field.name))) return;
    shown = Object.assign(now, { command: command() });
    const left = new Set(shown);
    const take = (names, nameOf = (field) => field.name) =>
      names.flatMap((name) => shown.filter((each) => nameOf(each.field) === name && left.delete(each))).map((each) => each.element);
    const focused = document.activeElement;
    inputs.replaceChildren(...take(INPUTS));
    goal.replaceChildren(...take(commands[command()].featured));
    reading.replaceChildren(...take(READING, (field) => isForReaders(field) && field.name.split(".").pop()));
    readingCard.hidden = !reading.children.length;
    const groups = new Map();
    for (const { field, element } of left) {
      const title = isForReaders(field) ? "Data" : field.owners?.length ? sentenceCase(field.owners[0]) : field.group;
      groups.set(title, [...(groups.get(title) ?? []), element]);
    }
    more.replaceChildren(...[...groups].flatMap(([title, members]) => [h("h3", title), h("div.fields", members)]));
    focused?.focus();
  }

  function keep() {
    const entered = [...controls].filter(([name]) => value(name) || name in inherited);
    draft.write({ ...Object.fromEntries(entered.map(([name, { input }]) => [name, input.value])), command: command() });
  }

  function order() {
    const [values, fields] = [{}, {}];
    for (const { field } of shown.filter((each) => value(each.field.name))) {
      try {
        values[field.name] = field.type === "mapping" ? JSON.parse(value(field.name)) : value(field.name);
      } catch (error) {
        fields[field.name] = `“${field.label}” must be JSON: ${error.message}`;
      }
    }
    if (Object.keys(fields).length) throw Object.assign(new Error(), { fields });
    const { model = "", config, name, ...settings } = values;
    // A config file may have given a copied job settings that have no control.
    for (const [key, given] of Object.entries(copied?.settings ?? {})) if (!controls.has(key)) settings[key] = given;
    return { command: command(), model, config, name, settings };
  }

  async function submit(event) {
    event.preventDefault();
    start.disabled = true;
    try {
      if (isUploading()) throw new Error("Wait for the upload to end.");
      const job = await api("jobs", "POST", order());
      draft.close();
      location.hash = `#/job/${job.id}`;
    } catch (error) {
      const others = showFaults(shown, error.fields ?? {});
      const textContent = error.fields ? others.join("\n") || "The job was not started. Correct the marked fields." : error.message;
      Object.assign(fault, { hidden: false, textContent });
      start.disabled = false;
    }
  }

  const choices = radios.map((radio, place) => h("label.card", radio, sentenceCase(radio.value), reasons[place]));
  const clear = button("Clear the form", () => (draft.clear(), view.reload()));
  const form = h("form", { oninput: keep, onchange: arrange, onsubmit: submit },
    h("div.commands", choices), card("Model and data", inputs), readingCard, card("Goal", goal),
    folded("More settings", more), fault, h("div.row", start, clear));
  controls.get("name").input.maxLength = 200;
  for (const [name, text] of Object.entries({ ...inherited, ...draft.read() })) {
    if (name === "command") for (const radio of radios) radio.checked = radio.value === text;
    else if (controls.has(name)) setValue(controls.get(name), text);
  }
  view.on("uploaded", (stored) => {
    if (!files.uploads.some((each) => each.id === stored.id)) files.uploads.unshift(stored);
    for (const control of controls.values()) control.fill?.();
  });
  view.on(draft.key, (chosen) => {
    setValue(controls.get(chosen.name), chosen.value);
    setFault(controls.get(chosen.name), "");
    arrange();
  });
  arrange();
  more.parentNode.open = shown.some(({ element, input }) => more.contains(element) && input.value);
  view.show(heading("New job", "Anything left empty takes its default."), form);
}
