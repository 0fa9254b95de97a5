// Loaded through NODE_OPTIONS, so that it works behind `npm test` and `make`. It asks Jest and Vitest for a JSON report,
// attaches the probes for Mocha and ava, narrows a run of any runner to the files that were asked for, and reports markers.
const Module = require("module");
const fs = require("fs");
const path = require("path");

function programName() {
  const script = fs.existsSync(process.argv[1]) ? fs.realpathSync(process.argv[1]) : process.argv[1];
  if (/[\\/]ava[\\/](entrypoints[\\/])?cli\.m?js$/.test(script)) return "ava";
  if (/[\\/]react-scripts[\\/]scripts[\\/]test\.js$/.test(script)) return "jest";
  return path.basename(process.argv[1]).replace(/\.[cm]?js$/, "");
}

function patchMochaOnceLoaded() {
  const { load } = Module.prototype;
  Module.prototype.load = function (file) {
    const result = load.call(this, file);
    if (/[\\/]mocha[\\/]lib[\\/]runner\.c?js$/.test(file)) require("./mocha.cjs")(this.exports.Runner || this.exports);
    return result;
  };
}

function attach() {
  const { log, wanted } = require("./report.cjs");
  const program = programName();
  const report = `${process.env.FLEET_REPORT}.${process.pid}.json`;
  if (program === "jest") {
    log("json", program, report);
    process.argv.push("--bail=0", "--json", `--outputFile=${report}`, ...wanted.map((file) => file.replace(/[^\w/]/g, ".")));
  } else if (program === "vitest") {
    log("json", program, report);
    process.argv.push("--reporter=default", "--reporter=json", `--outputFile.json=${report}`, ...wanted);
  } else if (program === "ava") {
    require("./ava.cjs")();
    process.argv.splice(2, 0, "--no-fail-fast", ...wanted.map((file) => path.relative(process.cwd(), file)));
  } else if (process.env.NODE_TEST_CONTEXT) {
    if (wanted.length && !wanted.includes(path.resolve(process.argv[1]))) process.exit(0);
  } else {
    return patchMochaOnceLoaded();
  }
  process.env.FLEET_PROBE_ACTIVE = "1";
}

// Reports a marker that the verifier has put into the code. Given a value, it reports its kind and returns it.
function marker(destination) {
  const [seen, { appendFileSync }, { stringify }] = [new Set(), fs, JSON];
  const kinds = { boolean: "bool", number: "int", string: "str", function: "function" };
  const { isMap, isPromise, isSet } = require("util").types;
  const tests = Object.entries({ list: Array.isArray, set: isSet, dict: isMap, promise: isPromise });
  const kindOf = (value) => kinds[typeof value] || (tests.find(([, is]) => is(value)) || ["object"])[0];
  return (place, ...values) => {
    const [value] = values;
    const name = values.length ? `${place} ${value === undefined || value === null ? "none" : kindOf(value)}` : place;
    if (!seen.has(name)) {
      seen.add(name);
      [place, name].forEach((each) => appendFileSync(destination, stringify(["mark", each, ""]) + "\n"));
    }
    return value;
  };
}

if (process.env.FLEET_REPORT) process.fleetMark = marker(process.env.FLEET_REPORT);
const isOutermost = !process.env.FLEET_PROBE_ACTIVE && require("worker_threads").isMainThread;
if (process.env.FLEET_REQUEST && process.argv[1] && isOutermost) attach();
