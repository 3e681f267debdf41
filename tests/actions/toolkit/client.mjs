// node client.mjs PACKAGE CALLS OUTPUT: makes the calls [[function, ...arguments], ...] and writes their results, as JSON.
import { writeFileSync } from "node:fs";

const [name, calls, output] = process.argv.slice(2);
const module = await import(name);
const client = {
  artifact1: () => module.create(),
  artifact2: () => new module.DefaultArtifactClient(),
  artifact6: () => new module.DefaultArtifactClient(),
  glob7: () => ({ glob: async (...given) => (await module.create(...given)).glob() }),
}[name]?.() ?? module;

const results = [];
for (const [method, ...given] of JSON.parse(calls)) {
  results.push(await client[method](...given).catch((error) => ({ error: error.message })));
}
writeFileSync(output, JSON.stringify(results));
process.exit(0);
