// A reporter for `node --test`.
const path = require("path");

const NEVER_STARTED = ["hookFailed", "cancelledByParent"];

module.exports = async function* (events) {
  const { log, logCase, nameOf, relative } = require("./report.cjs");
  const titles = [];
  const printedErrors = new Map();
  log("begin", "node");
  for await (const { type, data } of events) {
    const file = relative(data?.file);
    if (type === "test:stderr") printedErrors.set(file, ((printedErrors.get(file) ?? "") + data.message).slice(-1500));
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const error = data.details?.error;
    const isSuite = data.details?.type === "suite";
    if (data.nesting === 0 && relative(path.resolve(data.name)) === file) {
      // The file itself, which stands in when it fails outside a test or declares none.
      if (error) logCase(file, "failed", printedErrors.get(file) || error, "load");
    } else if (error ? error.failureType !== "subtestsFailed" : !isSuite) {
      const outcome = data.skip || data.todo ? "skipped" : error ? "failed" : "passed";
      const stage = isSuite ? "load" : NEVER_STARTED.includes(error?.failureType) ? "setup" : "";
      const reason = typeof data.skip === "string" ? data.skip : (error?.cause ?? error);
      logCase(nameOf(file, [...titles.slice(0, data.nesting), data.name]), outcome, reason, stage);
    }
  }
  log("end");
};
