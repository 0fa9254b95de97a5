// Listens to Mocha's runner, whichever reporter the project uses and however Mocha is started.
const { log, logCase, nameOf, relative, wanted } = require("./report.cjs");

function eachSuite(suite, visit) {
  visit(suite);
  suite.suites.forEach((child) => eachSuite(child, visit));
}

function listen(runner) {
  const names = new Map();
  const reported = new Set();
  const record = (test, outcome, error, stage) => {
    const original = (test.retriedTest && test.retriedTest()) || test;
    if (!names.has(original)) names.set(original, nameOf(relative(test.file), test.titlePath()));
    reported.add(original);
    logCase(names.get(original), outcome, error, stage);
  };

  eachSuite(runner.suite, (suite) => {
    suite.bail(false);
    if (wanted.length) suite.tests = suite.tests.filter((test) => wanted.includes(test.file));
  });
  log("begin", "mocha");
  runner.on("pass", (test) => record(test, "passed"));
  runner.on("pending", (test) => record(test, "skipped"));
  runner.on("fail", (runnable, error) => {
    if (runnable.type === "test") return record(runnable, "failed", error);
    // After a hook fails, Mocha runs no further test of its suite.
    const waiting = [];
    if (runnable.parent) runnable.parent.eachTest((test) => reported.has(test) || waiting.push(test));
    if (runnable.type === "hook") waiting.forEach((test) => record(test, "failed", error, "setup"));
    if (runnable.type !== "hook" || !waiting.length) {
      logCase([relative(runnable.file), runnable.title].join("::"), "failed", error, "setup");
    }
  });
  runner.on("end", () => log("end"));
}

module.exports = function patch(Runner) {
  const { run } = Runner.prototype;
  let isRunning = false;
  Runner.prototype.run = function (...parameters) {
    // A runner that a test starts stays out of the report.
    if (!isRunning && !process.env.FLEET_PROBE_ACTIVE) {
      isRunning = true;
      process.env.FLEET_PROBE_ACTIVE = "1";
      listen(this);
      this.on("end", () => {
        isRunning = false;
        delete process.env.FLEET_PROBE_ACTIVE;
      });
    }
    return run.apply(this, parameters);
  };
};
