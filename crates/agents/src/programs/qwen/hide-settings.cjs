// Qwen Code rewrites a project's settings file to its newest format, even in a folder that it does
// not trust, and that change would land as the task's work. Here it finds no such file.

const fs = require("node:fs");

// The agent's commands inherit NODE_OPTIONS too.
if (process.argv.includes("--acp")) {
  const name = "/.qwen/settings.json";
  const exists = fs.existsSync;
  const isProjects = (path) => path.endsWith(name) && fs.realpathSync(path.slice(0, -name.length)) === process.cwd();
  fs.existsSync = (path) => exists(path) && !isProjects(String(path));
  require("node:module").syncBuiltinESMExports();
}
