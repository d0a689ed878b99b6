// MathJax breaks no lines, so a formula that is wider than the page is shrunk until it fits.
// Below this size it would be too small to read, and scrolls instead.
const LEAST_PIXELS = 10;
// The first holds a table that a cell shows, and the second a Markdown table.
const TABLE_BOXES = ".scrolling, .pst-scrollable-table-container";

const overflows = (element) => element.scrollWidth > element.clientWidth + 1;

function fitToThePage() {
  for (const box of document.querySelectorAll("div.math")) {
    const parts = [box, ...box.querySelectorAll("mjx-container")];
    box.style.fontSize = "";
    let size = parseFloat(getComputedStyle(box).fontSize);
    while (parts.some(overflows) && size > LEAST_PIXELS) {
      size = Math.max(LEAST_PIXELS, size - 0.5);
      box.style.fontSize = `${size}px`;
    }
  }
  for (const box of document.querySelectorAll(TABLE_BOXES)) {
    markHiddenColumns(box);
  }
}

// A table that is cut off looks complete, so a line above it says that it scrolls.
function markHiddenColumns(box) {
  if (!box.previousElementSibling?.matches(".scroll-notice")) {
    const notice = document.createElement("p");
    notice.className = "scroll-notice";
    notice.textContent = "Scroll sideways for more columns →";
    box.before(notice);
  }
  box.previousElementSibling.hidden = !overflows(box);
}

addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitToThePage();
  addEventListener("resize", fitToThePage);
  document.documentElement.dataset.fitted = "true";
});
