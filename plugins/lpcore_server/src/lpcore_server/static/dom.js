// Building blocks. Text only ever becomes a text node, never markup.

export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (content[0]?.constructor === Object) Object.assign(element, content.shift());
  element.append(...present(content));
  return element;
}

export const present = (content) => content.flat(Infinity).filter((item) => item || item === 0);
export const link = (text, href, style = "") => h(`a${style}`, { href }, text);
export const button = (text, onclick, style = "") => h(`button${style}`, { type: "button", onclick }, text);
export const badge = (text, tone) => h(tone ? `span.badge.${tone}` : "span.badge", text);
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const folded = (title, ...content) => h("details.card", h("summary", title), content);

export function heading(title, subtitle, ...actions) {
  document.title = `${title} · lpcore`;
  return h("div.heading", h("div", h("h1", title), h("p.soft", subtitle)), h("div.row", actions));
}

// Each cell knows its column's name, since a narrow screen has no room for a head.
export function table(columns, rows, style = "") {
  function cell(content, place) {
    const made = h("td", [content]);
    made.dataset.column = columns[place];
    return made;
  }
  const head = h("thead", h("tr", columns.map((name) => h("th", name))));
  return h(`table${style}`, head, h("tbody", rows.map((cells) => h("tr", cells.map(cell)))));
}

export function complain(error) {
  const notice = document.getElementById("trouble");
  notice.textContent = error?.message ?? "";
  notice.hidden = !error;
}
