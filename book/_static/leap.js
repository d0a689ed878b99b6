// MathJax breaks no lines, so a formula that is wider than the page is shrunk until it fits.
// Below this size it would be too small to read, and scrolls instead.
const LEAST_PIXELS = 10;

function fitFormulas() {
  for (const box of document.querySelectorAll("div.math")) {
    box.style.fontSize = "";
    let size = parseFloat(getComputedStyle(box).fontSize);
    while (box.scrollWidth > box.clientWidth + 1 && size > LEAST_PIXELS) {
      size = Math.max(LEAST_PIXELS, size - 0.5);
      box.style.fontSize = `${size}px`;
    }
  }
}

addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitFormulas();
  addEventListener("resize", fitFormulas);
  document.documentElement.dataset.fitted = "true";
});
