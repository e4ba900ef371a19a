// Loaded before each Node.js program. It reports and refuses forbidden effects, on descriptor 62.
// It watches honest code: it is no sandbox.
"use strict";
const fs = require("fs");
const path = require("path");
const Module = require("module");

const root = path.dirname(process.cwd()) + path.sep;
const report = fs.writeSync;

function refuse(effect) {
  report(62, effect + "\n");
  throw new Error("forbidden effect: " + effect);
}

function guard(owner, name, check) {
  if (typeof owner[name] !== "function") return;
  owner[name] = new Proxy(owner[name], {
    apply(original, self, args) {
      check(args);
      return Reflect.apply(original, self, args);
    },
  });
}

function mustBeInside(target) {
  if (Buffer.isBuffer(target)) target = target.toString();
  if (target?.protocol === "file:") target = require("url").fileURLToPath(target);
  if (typeof target !== "string" || target === "/dev/null" || target === "/dev/stdout") return;
  if (!path.resolve(target).startsWith(root)) refuse("write outside");
}

function guardFiles(owner, suffixes) {
  for (const suffix of suffixes) {
    for (const name of ["writeFile", "appendFile", "truncate", "unlink", "rm", "rmdir", "mkdir"]) {
      guard(owner, name + suffix, (args) => mustBeInside(args[0]));
    }
    for (const name of ["copyFile", "cp", "link", "symlink"]) {
      guard(owner, name + suffix, (args) => mustBeInside(args[1]));
    }
    guard(owner, "rename" + suffix, (args) => args.slice(0, 2).forEach(mustBeInside));
    guard(owner, "open" + suffix, (args) => {
      if (typeof args[1] === "string" && /[wa+]/.test(args[1])) mustBeInside(args[0]);
    });
  }
}

const guardNetwork = () =>
  guard(require("net").Socket.prototype, "connect", () => refuse("network"));

// Each is guarded when the program first asks for it, since loading them all is slow.
const lazy = {
  child_process(module) {
    for (const name of Object.keys(module)) {
      if (/^(exec|spawn|fork)/.test(name)) guard(module, name, () => refuse("process"));
    }
  },
  "fs/promises": (module) => guardFiles(module, [""]),
  dgram: (module) => guard(module, "createSocket", () => refuse("network")),
  net: guardNetwork,
  tls: guardNetwork,
  http: guardNetwork,
  https: guardNetwork,
};

// Not Module._load, which would put a frame of ours under every stack.
const load = Module.prototype.require;
Module.prototype.require = function (request) {
  const module = load.call(this, request);
  const name = request.replace(/^node:/, "");
  if (Object.hasOwn(lazy, name)) {
    const install = lazy[name];
    delete lazy[name];
    install(module);
  }
  return module;
};

guardFiles(fs, ["", "Sync"]);
const promises = Object.getOwnPropertyDescriptor(fs, "promises");
Object.defineProperty(fs, "promises", { ...promises, get: () => require("fs/promises") });
guard(globalThis, "fetch", () => refuse("network"));
