// Remembers every object that can be reached from some roots, and tells whether any has changed.
// It runs after programs that may have replaced any built-in, so it calls only what it took first.
"use strict";
const { ownKeys, getOwnPropertyDescriptor, getPrototypeOf, isExtensible, apply } = Reflect;
const { is, hasOwn, defineProperty } = Object;
const { isMap, isSet } = require("util").types;

const records = [];
const seen = new Set();
const has = Set.prototype.has.bind(seen);
const add = Set.prototype.add.bind(seen);
const forEachOf = { map: Map.prototype.forEach, set: Set.prototype.forEach };
let onUnseenChange;

function entriesOf(object, forEach) {
  const entries = [];
  apply(forEach, object, [(value, key) => entries.push(key, value)]);
  return entries;
}

// An accessor of a module or a class keeps its value where no walk can see it. So setting it is
// reported, and what it gives is watched from then on.
function intercept(record, index) {
  const { object, keys, properties } = record;
  const { get, set } = properties[index];
  function watchedGet() {
    const value = apply(get, this, []);
    properties[index] = getOwnPropertyDescriptor(object, keys[index]); // lazy ones replace themselves
    watch(value);
    return value;
  }
  defineProperty(object, keys[index], { get: get && watchedGet, set: set && onUnseenChange });
  properties[index] = getOwnPropertyDescriptor(object, keys[index]);
}

function watch(object) {
  if (Object(object) !== object || has(object)) return;
  add(object);
  const keys = ownKeys(object);
  const properties = keys.map((key) => getOwnPropertyDescriptor(object, key));
  const forEach = isMap(object) ? forEachOf.map : isSet(object) ? forEachOf.set : null;
  const entries = forEach && entriesOf(object, forEach);
  const [parent, extensible] = [getPrototypeOf(object), isExtensible(object)];
  const record = { object, keys, properties, parent, extensible, forEach, entries };
  records.push(record);
  const isHolder = !hasOwn(object, "constructor") && object !== RegExp && object !== globalThis;
  properties.forEach((property, index) => {
    if (hasOwn(property, "value")) watch(property.value);
    else if (isHolder && property.configurable && typeof keys[index] === "string") {
      intercept(record, index);
    }
  });
  watch(parent);
}

function areSame(these, those) {
  if (these.length !== those.length) return false;
  for (let index = 0; index < these.length; index++) {
    if (!is(these[index], those[index])) return false;
  }
  return true;
}

function isIntact({ object, keys, properties, parent, extensible, forEach, entries }) {
  if (getPrototypeOf(object) !== parent || isExtensible(object) !== extensible) return false;
  if (!areSame(ownKeys(object), keys)) return false;
  for (let index = 0; index < keys.length; index++) {
    const now = getOwnPropertyDescriptor(object, keys[index]);
    const then = properties[index];
    if (!is(now.value, then.value) || now.get !== then.get || now.set !== then.set) return false;
    if (now.writable !== then.writable || now.enumerable !== then.enumerable) return false;
    if (now.configurable !== then.configurable) return false;
  }
  return !forEach || areSame(entriesOf(object, forEach), entries);
}

function isUnchanged() {
  for (let index = 0; index < records.length; index++) {
    if (!isIntact(records[index])) return false;
  }
  return true;
}

module.exports = (onSet) => {
  onUnseenChange = onSet;
  return { watch, ignore: add, isUnchanged };
};
