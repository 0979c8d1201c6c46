// Asks the operator, and tells what came of it.

import { byId, h } from "./dom.js";

const NOTE_MS = 6000;

/**
 * Gives the fields' values, or null if the operator backs out.
 * @param {{title: string, body?: Child, confirm: string, danger?: boolean}} question
 * @returns {Promise<FormData | null>}
 */
export function ask({ title, body, confirm, danger }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  return new Promise((resolve) => {
    /** @param {SubmitEvent} event */
    const onsubmit = (event) => {
      event.preventDefault();
      resolve(new FormData(/** @type {HTMLFormElement} */ (event.target)));
      dialog.close();
    };
    const buttons = [
      h("button", { type: "button", onclick: () => dialog.close() }, "Go back"),
      h(danger ? "button.danger" : "button.primary", { type: "submit" }, confirm),
    ];
    dialog.replaceChildren(h("form", { onsubmit }, h("h2", { id: "question" }, title), body, h("div.actions", null, buttons)));
    dialog.addEventListener("close", () => resolve(null), { once: true });
    dialog.showModal();
  });
}

/**
 * @param {string} label
 * @param {Record<string, unknown>} attributes
 */
export function field(label, attributes) {
  return h("label.field", null, label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }));
}

/**
 * A failure stays until it is dismissed.
 * @param {Tone} tone
 * @param {string} message
 */
export function note(tone, message) {
  const element = h(`div.note.${tone}`, null, h("span", null, message.charAt(0).toUpperCase() + message.slice(1)));
  if (tone === "good") setTimeout(() => element.remove(), NOTE_MS);
  else element.append(h("button.quiet", { onclick: () => element.remove() }, "Dismiss"));
  byId("notes").append(element);
}
