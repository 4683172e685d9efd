// The controls of a form. Each has an `element`, an `input` whose value is text, and a place for its fault.
import { button, complain, h } from "./dom.js";
import { upload } from "./uploads.js";
import { bytes, moment, shortName } from "./words.js";

const EXAMPLES = { SECONDS: "such as 90s or 10min" };
const option = (value, text = value) => h("option", { value }, text);

function control(field, input, body = input) {
  input.id = `field-${field.name}`;
  const fault = h("p.fault", { id: `fault-${field.name}`, role: "alert" });
  const help = h("small", { id: `help-${field.name}` }, field.help);
  input.setAttribute("aria-describedby", `${fault.id} ${help.id}`);
  const made = { field, input, fault, help, element: h("div.field", h("label", { htmlFor: input.id }, field.label), body, fault, help) };
  input.oninput = () => {
    setFault(made, "");
    explainChoice(made);
  };
  return made;
}

function explainChoice({ field, input, help }) {
  help.textContent = field.notes?.[input.value] ?? field.help;
}

export function setFault({ input, fault }, message) {
  fault.textContent = message;
  input.ariaInvalid = message ? "true" : null;
}

// A select shows a value that it does not list, such as one from a copied job.
export function setValue(made, value) {
  const { input } = made;
  if (input.options && ![...input.options].some((each) => each.value === value)) input.append(option(value, shortName(value)));
  input.value = value;
  explainChoice(made);
}

export function setChoices(made, choices, usual = made.field.default) {
  const { field, input } = made;
  const chosen = input.value;
  // A target's name alone says little, so it comes with the start of its note.
  const text = (choice) => (field.name === "target" && field.notes[choice] ? `${choice}: ${field.notes[choice].split(/[.,]/)[0]}` : choice);
  const named = { true: "yes", false: "no" }[usual] ?? usual;
  input.replaceChildren(option("", named ? `Default: ${named}` : "Default"), ...choices.map((choice) => option(choice, text(choice))));
  setValue(made, choices.includes(chosen) ? chosen : "");
}

export function plainControl(field) {
  if (field.type === "boolean" || (field.type === "choice" && !field.many)) {
    const made = control(field, h("select"));
    setChoices(made, field.type === "boolean" ? ["yes", "no"] : field.choices);
    return made;
  }
  const example = /\d/.test(field.metavar) ? `such as ${field.metavar.replace("|", " or ")}` : EXAMPLES[field.metavar];
  const hint = { mapping: "JSON" }[field.type] ?? (field.many ? "with commas between" : example || (field.default ?? ""));
  return control(field, h("input", { placeholder: hint, autocomplete: "off" }));
}

// Uploads that share a name are told apart by their times.
function uploadedFiles(uploads) {
  const hasTwin = (stored) => uploads.some((other) => other !== stored && other.name === stored.name);
  return uploads.flatMap((stored) => stored.files.map((file) => ({ ...file, when: hasTwin(stored) && moment(stored.created, "medium") })));
}

// Its `fill` lists `files` anew. What is uploaded through it is chosen in the `draft`.
export function fileControl(field, files, draft) {
  const wantsModel = field.name === "model";
  const select = h("select");
  const chooser = h("input", { type: "file", hidden: true, id: `upload-${field.name}` });
  const send = !field.library_only && button("Upload", () => chooser.click());
  const made = control(field, select, h("div.row", select, send, chooser));
  const fits = (file) => (wantsModel ? file.is_model : field.library_only || file.is_folder || !file.is_model);

  made.fill = () => {
    const { uploads, library, results } = files;
    const groups = field.library_only
      ? { Library: library ?? [] }
      : { Uploads: uploadedFiles(uploads), Library: library ?? [], "Made by jobs": wantsModel ? results : [] };
    const about = (file) => [file.is_folder ? "folder" : bytes(file.size_bytes), file.when].filter(Boolean).join(", ");
    const entry = (file) => option(file.reference, `${file.name} (${about(file)})`);
    const lists = Object.entries(groups).map(([label, listed]) => [label, listed.filter(fits).map(entry)]);
    const chosen = select.value;
    select.replaceChildren(
      option("", wantsModel ? "Choose or upload…" : "None"),
      ...(field.choices ?? []).filter((choice) => !choice.endsWith(":")).map((choice) => option(choice)),
      ...lists.filter(([, options]) => options.length).map(([label, options]) => h("optgroup", { label }, options)),
    );
    setValue(made, chosen);
  };

  chooser.onchange = async () => {
    const [file] = chooser.files;
    chooser.value = "";
    const stored = file && (await upload(file, files.max_upload_bytes));
    if (!stored) return;
    const isConfig = (each) => /\.(ya?ml|json)$/i.test(each.name);
    const first = stored.files.find(field.name === "config" ? isConfig : fits);
    if (first) return draft.choose(field.name, first.reference);
    const lack = `${stored.name} holds no ${wantsModel ? ".onnx, .tflite or .keras model" : `file for “${field.label}”`}.`;
    if (select.isConnected) setFault(made, lack);
    else complain(new Error(lack));
  };
  made.fill();
  return made;
}

// Puts each fault beside its field, and goes to the first. Gives those that have no field here.
export function showFaults(controls, faults) {
  for (const each of controls) setFault(each, faults[each.field.name] ?? "");
  const invalid = controls.filter((each) => each.fault.textContent);
  for (const each of invalid) each.element.closest("details")?.setAttribute("open", "");
  invalid[0]?.input.form.querySelector("[aria-invalid]").focus();
  return Object.entries(faults).filter(([name]) => !invalid.some((each) => each.field.name === name)).map(([, message]) => message);
}
