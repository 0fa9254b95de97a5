// What the JavaScript probes share: the verifier's request, and a writer of the same lines that sitecustomize.py writes.
const fs = require("fs");
const path = require("path");

// Tests replace these functions and variables, so they are taken now.
const { appendFileSync } = fs;
const { stringify } = JSON;
const destination = process.env.FLEET_REPORT;
const request = JSON.parse(fs.readFileSync(process.env.FLEET_REQUEST, "utf8"));
const timesSeen = new Map();

const log = (...record) => appendFileSync(destination, stringify(record) + "\n");

module.exports = {
  log,
  /** The files that a narrow run is to test. It is empty for a whole run. */
  wanted: [...new Set(request.only.map((name) => path.join(request.root, name.split("::")[0])))],
  relative: (file) => path.relative(request.root, String(file || "").replace(/^file:\/\//, "")),

  /** A test's name. A title that is used twice in a file gets a number, so that each test counts. */
  nameOf(file, titles) {
    const name = [file, ...titles].join("::");
    timesSeen.set(name, (timesSeen.get(name) || 0) + 1);
    return timesSeen.get(name) > 1 ? `${name}[${timesSeen.get(name)}]` : name;
  },

  /** `stage` is "load" or "setup" where the test itself did not start. */
  logCase(name, outcome, error, stage = "") {
    const causes = [];
    for (let link = error; link && causes.length < 4; link = link.cause || (link.errors || [])[0]) {
      const kind = [link.name, link.code].filter(Boolean).join(" ");
      causes.push(link.message === undefined ? String(link) : `${kind}: ${link.message}`);
    }
    const summary = causes.map((line) => line.slice(0, 400)).join("\n");
    const detail = String((error && error.stack) || summary).replace(/\n +at .*(node:|node_modules).*/g, "");
    const weak = Boolean(stage) || /is not a (function|constructor)|is not defined/.test(summary);
    log("case", name, outcome, detail.slice(0, 1500), weak, stage, summary);
  },
};
