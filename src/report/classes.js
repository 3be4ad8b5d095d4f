// The part of the report that shows a run's classes.json. It runs within page.html, and uses its helpers.
const styled = (className, node) => Object.assign(node, {className});
const percent = (part, whole) => whole > 0 ? `${(100 * part / whole).toFixed(1)}%` : "";

function classTable({classes, class_count}) {
  const row = ({name, training, actual, predicted, hits}) => styled(actual > 0 && predicted === 0 ? "never" : "", html("tr",
    ...[name, short(training), short(actual), percent(hits, actual), predicted > 0 ? percent(hits, predicted) : "never predicted"]
      .map(text => html("td", text))));
  return html("section", html("h3", "Recall and precision",
    html("small", `the lowest recall first${classes.length < class_count ? `; ${classes.length} of ${class_count} classes` : ""}`)),
    styled("scrolls", html("div", html("table",
      html("tr", ...["class", "training", "held out", "recall", "precision"].map(text => html("th", text))), ...classes.map(row)))));
}

function confusionMatrix({confusion: {names, rows}, class_count}) {
  const isPart = names.length < class_count;
  const heading = (name, content) => Object.assign(html("th", content), {title: name});
  const row = (counts, actual) => {
    const total = counts.reduce((a, b) => a + b);
    return html("tr", heading(names[actual], names[actual]), ...counts.slice(0, names.length + isPart).map((count, predicted) => {
      const cell = html("td", count || "");
      if (count > 0) cell.style.background = `rgba(${actual === predicted ? "26, 154, 108" : "217, 69, 69"}, ${0.12 + 0.7 * count / total})`;
      return cell;
    }));
  };
  const columns = isPart ? [...names, "all others"] : names;
  return html("section", html("h3", "Confusion matrix",
    html("small", `a row for each label, a column for each prediction${isPart ? `; the ${names.length} most confused classes` : ""}`)),
    styled("confusion", html("table", html("tr", html("th"), ...columns.map(name => heading(name, html("span", name)))), ...rows.map(row))));
}

function pictureSheet(title, pictures, caption) {
  const figure = picture => html("figure",
    picture.jpeg ? Object.assign(html("img"), {src: `data:image/jpeg;base64,${picture.jpeg}`, alt: picture.label}) : "",
    html("figcaption", ...caption(picture)));
  return pictures.length === 0 ? "" : html("div", html("h3", title), styled("pictures", html("div", ...pictures.map(figure))));
}

function resultsByClass(run) {
  const {step, sets, augmented} = JSON.parse(run.classes);
  const mistake = ({label, predicted, probability, file}) => [html("div", "is ", html("b", label || "nothing")),
    html("div", "taken for ", html("b", predicted || "nothing"), predicted ? ` (${percent(probability, 1)})` : ""),
    Object.assign(html("small", file.split("/").slice(-2).join("/")), {title: file})];
  const ofSet = set => [
    html("h2", `Results by class${set.name && ` on ${set.name}`}, at step ${step}`, inColourOf(run, html("small", run.name))),
    styled("side-by-side", html("div", classTable(set), set.confusion ? confusionMatrix(set) : "")),
    pictureSheet("The worst mistakes", set.mistakes, mistake)];
  return [...sets.flatMap(ofSet), pictureSheet("Training images, as the model sees them", augmented, ({label}) => [label])];
}

for (const run of runs.filter(run => run.classes)) {
  try {
    byId("classes").append(...resultsByClass(run));
  } catch {
    byId("classes").append(html("p", `The classes.json of ${run.name} is damaged.`));
  }
}