// Runs a migration of Prisma or Drizzle, unless its database is one that the nursery did not make.
//
//     node guard.cjs prisma migrate deploy
//
// The tool is first asked for its address, with the same flags, folder and variables, by a command that writes
// nothing. What Prisma prints would not do: it leaves out a `?host=`. Without an answer, nothing is migrated.

const childProcess = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const querystring = require("node:querystring");

const { spawn, spawnSync } = childProcess;
const WORKTREE = fs.realpathSync(process.env.NURSERY_WORKTREE);
const PORTS = (process.env.NURSERY_DATABASE_PORTS ?? "").split(" ");
const ANSWER = "nursery-answer ";

function refuse(address) {
  fs.writeSync(2, `\nrefused database: ${address}\n`);
  process.exit(78);
}

function checkServer(host, port) {
  if (!["127.0.0.1", "localhost"].includes(host) || !PORTS.includes(String(port))) refuse(`${host}:${port}`);
}

/** Where a file is or would be created, through every link, including a link to nothing. */
function realPath(file, links = 0) {
  if (fs.existsSync(file)) return fs.realpathSync.native(file);
  const folder = realPath(path.dirname(file), links);
  const place = path.join(folder, path.basename(file));
  if (!fs.lstatSync(place, { throwIfNoEntry: false })) return place;
  return links > 40 ? refuse(file) : realPath(path.resolve(folder, fs.readlinkSync(place)), links + 1);
}

function checkFile(url, folder) {
  const name = url.replace(/^file:(\/\/(?=\/))?/, "").split("?")[0];
  if (/^\w\w+:/.test(name)) refuse(URL.canParse(name) ? new URL(name).host : name.split(":")[0]);
  // Clients differ in whether they decode a path.
  for (const spelling of [name, querystring.unescape(name)]) {
    const file = realPath(path.isAbsolute(spelling) ? spelling : `${folder}${path.sep}${spelling}`);
    const status = fs.statSync(file, { throwIfNoEntry: false });
    if (!file.startsWith(WORKTREE + path.sep) || (status?.isFile() && status.nlink > 1)) refuse(file);
  }
}

/** A query such as `?host=` wins over the rest of a URL in some clients and not in others, so both are checked. */
function checkUrl(text) {
  if (!URL.canParse(text)) refuse("a database whose address is not a URL");
  const { protocol, hostname, port, host, searchParams } = new URL(text);
  if (!/^postgres(ql)?:$/.test(protocol)) refuse(host);
  for (const name of [hostname, ...searchParams.getAll("host"), ...searchParams.getAll("hostaddr")]) {
    for (const number of [port || 5432, ...searchParams.getAll("port")]) checkServer(name, number);
  }
}

const TOOLS = {
  prisma: {
    harmlessCall: ["migrate", "status"],
    /** Prisma starts its engine with the URL that a migration would use, which is `directUrl` if there is one. */
    listen() {
      childProcess.spawn = (program, argv, options) => {
        if (!argv?.includes?.("--datasource")) return spawn(program, argv, options);
        const source = argv[argv.indexOf("--datasource") + 1];
        const { url } = source.startsWith("{") ? JSON.parse(source) : { url: source };
        answer({ url, folder: path.resolve(options?.cwd ?? ".") });
      };
    },
    check: ({ url = "", folder }) => (url.startsWith("file:") ? checkFile(url, folder) : checkUrl(url)),
  },
  "drizzle-kit": {
    harmlessCall: ["check"],
    listen() {
      const { load } = Module.prototype;
      Module.prototype.load = function (file) {
        load.call(this, file);
        // Only drizzle-kit's own `require` gives the final config. That file may import another and change it.
        if (this.parent !== process.mainModule) return;
        const config = this.exports?.default ?? this.exports;
        if (config && Object.hasOwn(config, "dialect")) answer(config);
      };
    },
    check({ dialect, driver, dbCredentials: { url, host, port = 5432 } = {} }) {
      const isFile = driver === "pglite" || (!driver && ["sqlite", "turso"].includes(dialect));
      if (url && isFile) checkFile(url, process.cwd());
      else if (url && !driver) checkUrl(url);
      else if (host && !driver && dialect === "postgresql") checkServer(host, port);
      else refuse(host ?? `a database of the kind ${driver ?? dialect}`);
    },
  },
};

/** Inside the tool: pass its settings to the guard, and end it before it connects. */
function answer(settings) {
  fs.writeSync(1, `\n${ANSWER}${JSON.stringify(settings)}\n`);
  process.exit(0);
}

function ask(tool, argv) {
  const env = { ...process.env, NURSERY_ASKED_TOOL: tool };
  const options = { env, stdio: ["ignore", "pipe", "inherit"], encoding: "utf8" };
  const { stdout } = spawnSync(process.execPath, ["--require", __filename, ...argv], options);
  const line = stdout.split("\n").find((text) => text.startsWith(ANSWER));
  if (line) return JSON.parse(line.slice(ANSWER.length));
  fs.writeSync(2, stdout);
  refuse(`a database that ${tool} does not name`);
}

function programOf(tool) {
  const folders = Module.createRequire(path.resolve("package.json")).resolve.paths(tool);
  const manifest = folders.map((folder) => path.join(folder, tool, "package.json")).find(fs.existsSync);
  if (!manifest) {
    console.error(`${tool} is not in node_modules`);
    process.exit(1);
  }
  const { bin } = JSON.parse(fs.readFileSync(manifest));
  return path.join(path.dirname(manifest), bin[tool] ?? bin);
}

function main(tool, ...call) {
  const program = programOf(tool);
  const { harmlessCall, check } = TOOLS[tool];
  const flags = call.slice(harmlessCall.length);
  check(ask(tool, [program, ...harmlessCall, ...flags]));
  // `drizzle-kit push` exits with 0 even if it has given up, as it does before a change that would lose data.
  const isPush = call[0] === "push";
  const stdio = ["ignore", isPush ? "pipe" : "inherit", "inherit"];
  const { status, stdout } = spawnSync(process.execPath, [program, ...call], { stdio, maxBuffer: Infinity });
  if (isPush) process.stdout.write(stdout);
  process.exitCode = isPush && !/Changes applied|No changes detected/.test(stdout) ? 1 : (status ?? 1);
}

if (require.main === module) main(...process.argv.slice(2));
else TOOLS[process.env.NURSERY_ASKED_TOOL].listen();
