// What a reader would find wrong with the open page, at its present width and theme.
async () => {
  fitToThePage();
  const faults = [];
  const article = document.querySelector("article.bd-article");
  const each = (selector, fault) => {
    for (const element of article.querySelectorAll(selector)) {
      const found = fault(element);
      if (found) faults.push(`${found}: ${element.textContent.trim().slice(0, 70)}`);
    }
  };
  const right = (element) => element.getBoundingClientRect().right;
  const isClipped = (element) => element.scrollWidth > element.clientWidth + 1;
  const scroller = (element) => {
    for (let up = element.parentElement; up !== article; up = up.parentElement) {
      if (getComputedStyle(up).overflowX !== "visible" && isClipped(up)) return up;
    }
  };

  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
  each("mjx-merror", () => "wrong TeX");
  each(".math", (box) => !box.querySelector("mjx-container") && "maths not typeset");
  each("div.math, div.math mjx-container", (box) => isClipped(box) && "clipped maths");
  each(".traceback", () => "an error");
  each("p, li, dt, img, span.math, code", (element) => {
    const isOutside = right(element) > right(article) + 1;
    return isOutside && !scroller(element)?.querySelector("table") && "overflow";
  });
  each("table", (table) => {
    const isSticky = getComputedStyle(table.querySelector("td, th")).position === "sticky";
    return scroller(table) && !isSticky && "row names scroll away";
  });
  each("table", (table) => {
    const box = scroller(table);
    if (box && innerWidth > 1000) return "a wide table";
    const notice = box?.previousElementSibling;
    if (box && !(notice?.matches(".scroll-notice") && notice.offsetHeight)) return "hidden columns";
    return box && getComputedStyle(box).isolation !== "isolate" && "sticky cells may cover the menu";
  });
  each("p .pre", (word) => /^--[a-z-]+$/.test(word.textContent) && word.getClientRects().length > 1 && "a broken flag");
  each(".stream pre", (printed) => {
    const mayWrap = printed.closest(".tag_wrapped") && !/\S {3,}\S/.test(printed.textContent);
    const wraps = innerWidth < 600 && getComputedStyle(printed).whiteSpace !== "pre";
    return wraps && !mayWrap && "printed columns wrap";
  });

  for (const image of article.querySelectorAll("img")) {
    await image.decode().catch(() => faults.push(`an image does not load: ${image.alt}`));
  }
  const isDark = document.documentElement.dataset.theme === "dark";
  each("img", (image) => {
    if (!image.alt) return "an image with no description";
    // Labels are set at 11 points, or 14.7 px.
    if (image.clientWidth < 0.7 * image.naturalWidth) return `small text in ${image.alt}`;
    if (isDark !== getComputedStyle(image).filter.includes("invert")) return `glare in ${image.alt}`;
  });
  each(".cell_output img", (image) => {
    const figure = image.closest("figure");
    const isWhole = figure?.querySelector("figcaption") && figure.querySelector("[download$=pdf]");
    return !isWhole && `no caption or no PDF for ${image.alt}`;
  });
  return faults;
}
