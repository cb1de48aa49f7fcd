// Opens the pictures behind a cell of the confusion matrix. Names only ever pass through `textContent`.
"use strict";

const dialog = document.querySelector("dialog");
const pictures = document.querySelector("template").content;

/** The actual class, the predicted class and the count that a cell or a pair stands for. */
function describe(button) {
  const cell = button.closest("td");
  if (!cell) {
    return [...button.querySelectorAll("b, data")].map((part) => part.textContent);
  }
  const row = [...cell.parentElement.cells];
  const column = row.slice(0, cell.cellIndex).reduce((sum, earlier) => sum + earlier.colSpan, 0);
  return [row[0], cell.closest("table").rows[0].cells[column], button].map((part) => part.textContent);
}

function heading(button) {
  const [actual, predicted] = describe(button);
  return actual === predicted ? `${actual}, recognised` : `${actual} taken for ${predicted}`;
}

function show(button) {
  const count = Number(describe(button)[2]);
  const figures = [...pictures.querySelectorAll(`[data-cell="${button.dataset.cell}"]`)];
  const images = count === 1 ? "1 image" : `${count.toLocaleString("en")} images`;
  dialog.querySelector("h2").textContent = heading(button);
  dialog.querySelector("p").textContent =
    figures.length === count ? images : `${images}, of which this page holds ${figures.length || "none"}`;
  dialog.querySelector(".cards").replaceChildren(...figures.map((figure) => figure.cloneNode(true)));
  dialog.showModal();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-cell]");
  if (button) {
    show(button);
  }
});

// A click on the backdrop arrives as one on the dialog, at a point outside it.
dialog.addEventListener("click", ({ target, clientX, clientY }) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (clientX < left || clientX > right || clientY < top || clientY > bottom)) {
    dialog.close();
  }
});

for (const type of ["mouseover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (target.matches("td button")) {
      target.title = heading(target);
    }
  });
}
