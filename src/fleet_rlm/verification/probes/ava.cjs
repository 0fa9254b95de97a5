// Listens to the messages that ava's workers send to its main process. Each worker runs one test file.
const childProcess = require("child_process");
const threads = require("worker_threads");
const { log, logCase, nameOf, relative } = require("./report.cjs");

const OUTSIDE_A_TEST = ["uncaught-exception", "unhandled-rejection", "internal-error"];

function errorOf({ name, message, stack, formattedDetails, values, formattedError, formatted } = {}) {
  const shown = (formattedDetails || values || []).map((part) => `${part.label} ${part.formatted}`).join("\n");
  const text = [message, formattedError, formatted, shown].filter(Boolean).join("\n");
  // ava also calls it an assertion error when a test throws.
  const thrown = /^(Error thrown in|Rejected promise returned by) test/.test(message || "");
  return { name: thrown ? "Error" : name, message: text, stack: `${text}\n${stack || ""}` };
}

function listen(worker, fileOfWorker) {
  const waiting = new Map();
  let [isLoaded, lastError] = [false, undefined];
  worker.on("message", ({ ava: event }) => {
    if (!event || !fileOfWorker()) return;
    const file = relative(fileOfWorker());
    if (event.type === "selected-test") {
      isLoaded = true;
      const name = nameOf(file, [event.title]);
      if (event.skip || event.todo) logCase(name, "skipped");
      else waiting.set(event.title, name);
    } else if (event.type === "test-passed" || event.type === "test-failed") {
      const outcome = event.type === "test-failed" ? "failed" : event.knownFailing ? "skipped" : "passed";
      logCase(waiting.get(event.title), outcome, event.err && errorOf(event.err));
      waiting.delete(event.title);
    } else if (event.type === "hook-failed" || OUTSIDE_A_TEST.includes(event.type)) {
      lastError = errorOf(event.err);
      if (!isLoaded) logCase(file, "failed", lastError, "load");
    }
  });
  worker.on("exit", () => {
    const error = lastError || { name: "Error", message: "The test did not finish: it timed out, or its worker ended." };
    waiting.forEach((name) => logCase(name, "failed", error, "setup"));
  });
}

module.exports = function patch() {
  const { Worker } = threads;
  threads.Worker = class extends Worker {
    constructor(script, options = {}) {
      super(script, options);
      const { options: given = {} } = options.workerData || {};
      listen(this, () => given.file);
    }
  };
  const { fork } = childProcess;
  childProcess.fork = (...parameters) => {
    const child = fork(...parameters);
    const send = child.send.bind(child);
    let file;
    child.send = (message, ...rest) => {
      if (message.ava && message.ava.type === "options") file = message.ava.options.file;
      return send(message, ...rest);
    };
    listen(child, () => file);
    return child;
  };
  require("module").syncBuiltinESMExports();
  log("begin", "ava");
  process.on("exit", () => log("end"));
};
