// A reporter for `node --test` that writes the same lines as sitecustomize.py.
const fs = require("node:fs");
const path = require("node:path");

module.exports = async function* (events) {
  const { root } = JSON.parse(fs.readFileSync(process.env.FLEET_ORDERS, "utf8"));
  const log = (...record) => fs.appendFileSync(process.env.FLEET_REPORT, JSON.stringify(record) + "\n");
  const titles = [];
  let errors = "";
  log("begin", "node");
  for await (const { type, data } of events) {
    if (type === "test:stderr") errors = (errors + data.message).slice(-1500);
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const file = path.relative(root, (data.file ?? "").replace(/^file:\/\//, ""));
    const error = data.details?.error;
    if (data.nesting === 0 && path.resolve(data.name) === path.resolve(root, file)) {
      // The file itself, which stands in when it fails outside a test or declares none.
      if (error) log("case", file, "failed", errors || String(error), true);
    } else if (error ? error.failureType !== "subtestsFailed" : data.details?.type !== "suite") {
      const outcome = data.skip || data.todo ? "skipped" : error ? "failed" : "passed";
      const detail = String(error?.cause?.stack ?? error ?? "").replace(/\n +at .*\(?node:.*/g, "");
      const name = [file, ...titles.slice(0, data.nesting), data.name].join("::");
      log("case", name, outcome, detail.slice(0, 1500), /is not a (function|constructor)|is not defined/.test(detail));
    }
  }
  log("end");
};
