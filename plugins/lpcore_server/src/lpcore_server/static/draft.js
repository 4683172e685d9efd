// What a form holds stays in this browser until its job is started, whatever page is opened in between.

export class Draft {
  constructor(copiedId) {
    this.key = `lpcore-draft-${copiedId}`;
  }

  // The text of each field by its name, and the command. Null if nothing was entered.
  read() {
    try {
      return JSON.parse(localStorage.getItem(this.key)) ?? history.state;
    } catch {
      return null; // a browser may forbid storage
    }
  }

  write(values) {
    try {
      if (values) localStorage.setItem(this.key, JSON.stringify(values));
      else localStorage.removeItem(this.key);
    } catch {
      // The form works without.
    }
  }

  // The next form starts empty, but Back still leads to this one as it was.
  close() {
    history.replaceState(this.read(), "");
    this.write(null);
  }

  clear() {
    history.replaceState(null, "");
    this.write(null);
  }

  // For an upload that may end after its form was left. A form that is open hears of it.
  choose(name, value) {
    this.write({ ...this.read(), [name]: value });
    dispatchEvent(new CustomEvent(this.key, { detail: { name, value } }));
  }
}
