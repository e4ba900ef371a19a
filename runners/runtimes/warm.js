// Runs one program after another as the main module of this very realm, as `node PROGRAM` would.
//
// Each order is a byte. The first runs the program, and is answered with its exit status at the
// moment when a process of its own would have ended, or with "declined". The second, sent once its
// output has been read, is answered with "clean" if it left no trace. Wherever we cannot be sure
// that a new process would do the same, we give up: this process ends, and a new one runs the job.
"use strict";
const fs = require("fs");
const Module = require("module");
const { inspect, types } = require("util");
const vm = require("vm");

const [ORDERS, ANSWERS, EFFECTS] = [60, 61, 62];
const real = process;
const [node, , program] = real.argv;
const folder = real.cwd();
const { readSync, writeSync, readFileSync, readdirSync, fstatSync } = fs;
const { setImmediate } = globalThis;
const giveUp = () => real.reallyExit(0);
const { watch, ignore, isUnchanged } = require("./fingerprint.js")(giveUp);
const words = (text) => new Set(text.split(/\s+/));

// What a program may use: things that keep no state, or keep it where the fingerprint sees it.
const MODULES = words(`assert assert/strict buffer crypto events fs fs/promises os path path/posix
  path/win32 process querystring readline stream stream/promises string_decoder timers
  timers/promises url util util/types zlib`);
const GLOBALS = words(`global process console Buffer URL URLSearchParams TextEncoder TextDecoder
  atob btoa structuredClone queueMicrotask setTimeout clearTimeout setInterval clearInterval
  setImmediate clearImmediate`);
const STATEFUL_INTRINSICS = words("Atomics FinalizationRegistry WeakRef WebAssembly");
const CONSOLE = words("log info debug warn error dir table assert");
const PROCESS = words("arch argv cwd exitCode nextTick platform version versions");
// What neither the fingerprint nor a trap would notice, or would notice only at the cost of this
// process: stacks, the loader, Buffer's shared pool, the last match, and settings held out of sight.
const UNFIT = [
  /\.stack\b|StackTrace|\.caller\b|\barguments\.callee|\bimport\b|\beval\b|\bFunction\(/,
  /\brequire\.(?!main === module)|\bmodule(\.(?!exports\b)|\[)/,
  /allocUnsafe|SlowBuffer|byteOffset|\.(buffer|parent|offset)\b|[{,]\s*buffer\s*[,}:]/,
  /\bRegExp(\.(?!escape|prototype)|\[)|getOwnPropertyDescriptors?\(global|getCallSite/,
  /defaultOptions|[dD]efaultMaxListeners|setMaxListeners|captureRejections|[fF]ips|setEngine/,
  /setDefault|setPriority|\bwatch(File)?\b|\.unref\b|\bprocess\.(stdin|on|once|env\.\w+\s*=[^=])\b/,
];
// A deprecation is spent even when it is not shown. So after a program that hides them, this
// process serves only those that do so too, before anything else; to others it answers "spent".
const HIDES = /^(\s|\/\/.*\n|const \w+ = require\("[\w:/]+"\);)*process\.noDeprecation = true;/;
let hiding = false;
const opened = new Set(); // descriptors, which a program that throws often leaves open

let state = "idle"; // or "running", or "ended" while what the program left in the loop drains
const UNWIND = Symbol("process.exit");
const order = Buffer.alloc(1);

function answer(text) {
  writeSync(ANSWERS, text);
  if (readSync(ORDERS, order, 0, 1, null) !== 1) giveUp();
}

function end(status) {
  if (state !== "running") return;
  if (typeof status !== "number" || status % 1 !== 0) giveUp();
  state = "ended";
  answer(`${status & 255}`);
}

function uncaught(error) {
  if (state !== "running") return;
  if (!types.isNativeError(error) || typeof error.stack !== "string") giveUp();
  const report = inspect(error, { customInspect: false, depth: 5 });
  writeSync(2, `${report}\n\nNode.js ${real.version}\n`);
  end(1);
}

// `target` as a program sees it: `members` stand in for its own, and only `allowed` show through.
function restricted(target, allowed, members = {}) {
  const traps = {
    get(_, key) {
      if (Object.hasOwn(members, key)) return members[key];
      return allowed(key) ? target[key] : giveUp();
    },
    set(_, key, value) {
      const harmless = key === "exitCode" || (key === "noDeprecation" && value === true && hiding);
      return target === real && harmless ? Reflect.set(target, key, value) : giveUp();
    },
  };
  for (const trap of Reflect.ownKeys(Reflect)) traps[trap] ??= giveUp;
  const proxy = new Proxy(target, traps);
  Object.values(members).forEach(watch);
  ignore(proxy);
  return proxy;
}

function restrictProcess() {
  const output = (stream) =>
    restricted(stream, (key) => key === "isTTY" || key === "fd" || key === "columns", {
      write: (...parts) => stream.write(...parts),
    });
  return restricted(real, (key) => PROCESS.has(key), {
    stdout: output(real.stdout),
    stderr: output(real.stderr),
    env: restricted(real.env, (key) => typeof key === "string"),
    exit(...given) {
      if (given.length > 0 && given[0] === undefined) giveUp(); // versions differ on that
      end(given.length > 0 ? given[0] : (real.exitCode ?? 0));
      throw UNWIND;
    },
  });
}

function setTraps() {
  const seenProcess = restrictProcess();
  const intrinsics = new Set(vm.runInNewContext("Object.getOwnPropertyNames(globalThis)"));
  const listed = new Set(Object.keys(globalThis));
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (GLOBALS.has(name) || (intrinsics.has(name) && !STATEFUL_INTRINSICS.has(name))) {
      const value = name === "process" ? seenProcess : globalThis[name];
      if (GLOBALS.has(name)) Object.defineProperty(globalThis, name, { value, writable: true });
    } else {
      if (!listed.has(name)) delete globalThis[name]; // redefining a lazy one would load it
      Object.defineProperty(globalThis, name, { get: giveUp, set: giveUp, configurable: true });
    }
  }
  for (const name of Object.keys(console)) {
    if (typeof console[name] === "function" && !CONSOLE.has(name)) console[name] = giveUp;
  }
  const [timeout, immediate] = [setTimeout(giveUp), setImmediate(giveUp)];
  clearTimeout(timeout);
  clearImmediate(immediate);
  for (const timer of [timeout, immediate].map(Object.getPrototypeOf)) {
    timer.unref = timer[Symbol.toPrimitive] = timer[inspect.custom] = giveUp;
    watch(timer);
  }
  real.emitWarning = (_, type) => {
    // Most warnings are given once in a process.
    if (!hiding || (type?.type ?? type) !== "DeprecationWarning") giveUp();
  };
  const after = (name, note) => {
    fs[name] = new Proxy(fs[name], {
      apply(original, self, given) {
        const result = Reflect.apply(original, self, given);
        note(result, given[0]);
        return result;
      },
    });
  };
  after("openSync", (descriptor) => opened.add(descriptor));
  for (const name of ["close", "closeSync"]) after(name, (_, closed) => opened.delete(closed));
  const load = Module.prototype.require;
  Module.prototype.require = function (request) {
    const name = request.replace(/^node:/, "");
    if (name === "process") return seenProcess;
    if (!MODULES.has(name)) giveUp();
    const module = load.call(this, request);
    watch(module);
    return module;
  };
}

function watchEverything() {
  console.log("%s", ""); // binds its streams, which would otherwise count as a change
  console.error("%s", "");
  for (const unreachable of [real, real.stdout, real.stderr]) ignore(unreachable);
  const iterables = [[], "", new Map(), new Set(), "".matchAll(/./g), new URLSearchParams()];
  const hidden = [
    ...iterables.map((iterable) => iterable[Symbol.iterator]()),
    ...[function* () {}, async function () {}, async function* () {}],
    ...[[].values().map?.(String), globalThis.Iterator?.from({ next() {} })].filter(Boolean),
  ];
  hidden.map(Object.getPrototypeOf).forEach(watch);
  real.argv = [node, program];
  [globalThis, inspect.defaultOptions, ...[...PROCESS].map((key) => real[key])].forEach(watch);
}

function descriptors() {
  return `${readdirSync("/dev/fd")} ${[0, 1, 2, EFFECTS].map((number) => fstatSync(number).ino)}`;
}

function isFit(source) {
  if (UNFIT.some((pattern) => pattern.test(source))) return false;
  for (const [, name] of source.matchAll(/\brequire\(\s*["'](?:node:)?([^"']*)/g)) {
    if (!MODULES.has(name)) return false;
  }
  try {
    // Newer versions would try such a program again as an ES module.
    vm.compileFunction(source, ["exports", "require", "module", "__filename", "__dirname"]);
  } catch {
    return false;
  }
  return true;
}

let fit; // the last source that was

function next() {
  end(real.exitCode ?? 0);
  if (!isUnchanged()) giveUp();
  for (const descriptor of opened) fs.closeSync(descriptor);
  if (descriptors() !== descriptorsAtStart) giveUp();
  answer("clean");
  for (let source; (source = readFileSync(program, "utf8")) !== fit; ) {
    if (isFit(source)) fit = source;
    else answer("declined");
  }
  if (hiding && !HIDES.test(fit)) answer("spent");
  hiding = HIDES.test(fit);
  real.chdir(folder); // it may have been made anew
  real.exitCode = undefined;
  delete Module._cache[program];
  state = "running";
  try {
    Module._load(program, null, true);
  } catch (error) {
    uncaught(error);
  }
  setImmediate(() => {}); // one more turn of the loop, after which we are called again
}

setTraps();
real.on("uncaughtException", uncaught);
// As after a main module, ticks and promises come next, and then the loop from its timers on.
real.on("beforeExit", next);
watchEverything();
const descriptorsAtStart = descriptors();
