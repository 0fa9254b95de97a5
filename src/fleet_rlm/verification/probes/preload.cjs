// Loaded through NODE_OPTIONS, so that it works behind `npm test` and `make`. It asks Jest and Vitest for a JSON report,
// and narrows a run of any of the three runners to the files that were ordered.
const fs = require("node:fs");
const path = require("node:path");

if (process.env.FLEET_ORDERS && process.argv[1] && require("node:worker_threads").isMainThread) {
  const orders = JSON.parse(fs.readFileSync(process.env.FLEET_ORDERS, "utf8"));
  const files = [...new Set(orders.only.map((name) => path.join(orders.root, name.split("::")[0])))];
  const program = path.basename(process.argv[1]).replace(/\.[cm]?js$/, "");

  if ((program === "jest" || program === "vitest") && !process.env.FLEET_PROBE_ACTIVE) {
    process.env.FLEET_PROBE_ACTIVE = "1";
    const report = `${process.env.FLEET_REPORT}.${process.pid}.json`;
    fs.appendFileSync(process.env.FLEET_REPORT, JSON.stringify(["json", program, report]) + "\n");
    if (program === "jest") {
      const patterns = files.map((file) => file.replace(/[^\w/]/g, "."));
      process.argv.push("--json", `--outputFile=${report}`, ...patterns);
    } else {
      process.argv.push("--reporter=default", "--reporter=json", `--outputFile.json=${report}`, ...files);
    }
  } else if (process.env.NODE_TEST_CONTEXT && !process.env.FLEET_PROBE_ACTIVE) {
    process.env.FLEET_PROBE_ACTIVE = "1";
    if (files.length && !files.includes(path.resolve(process.argv[1]))) process.exit(0);
  }
}
