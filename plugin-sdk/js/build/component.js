// Writes the plugin's file: a component that holds the planned modules and the saved memory.

import { concat, KINDS, name, sized, unsigned, vector } from "./binary.js";
import { defineFunction } from "./component-types.js";
import { withMemory, withoutData } from "./snapshot.js";

/** @import { Bytes } from "./binary.js" */
/** @import { Scope } from "./component-types.js" */
/** @import { Plan, Unit } from "./link.js" */
/** @import { Interface } from "./wit.js" */

const HEADER = [0x00, 0x61, 0x73, 0x6d, 0x0d, 0x00, 0x01, 0x00];
const SECTION = { module: 1, coreInstance: 2, alias: 6, type: 7, canon: 8, import: 10, export: 11 };
const SORT = { core: 0, func: 1, type: 3, instance: 5, coreInstance: 0x12 };
const ALIAS = { export: 0, coreExport: 1, outer: 2 };
const CANON = { lift: [0, 0], lower: [1, 0], drop: 3, memory: 3, realloc: 4 };
const DECLARE = { type: 1, alias: 2, export: 4, instanceType: 0x42 };
const BOUND = { equal: 0, resource: 1 };

/** The name of an import or an export. */
const externName = (/** @type {string} */ text) => [0, name(text)];

/**
 * @param {Plan} plan
 * @param {Map<string, Interface>} interfaces
 * @param {Buffer} memory
 */
export function writeComponent(plan, interfaces, memory) {
  const component = new Component(interfaces);
  for (const unit of plan.units) {
    if (unit.name === "engine") component.instantiate(unit, withMemory(unit.module, memory));
    else
      component.instantiate(
        unit,
        plan.extensions.includes(unit.name) ? withoutData(unit.module) : unit.module.encode(),
      );
  }
  for (const [exported, signature] of plan.exports) component.export(exported, signature);
  return concat([HEADER, component.sections]);
}

class Component {
  /** @type {Bytes[]} */
  sections = [];
  /** @type {Record<string, number>} How many items of each sort there are so far. */
  #counts = {};
  /** @type {Map<string, number>} The index of each item that is needed more than once. */
  #known = new Map();
  #interfaces;

  /** @type {Scope} */
  #scope = {
    define: (definition) => this.#add("type", SECTION.type, definition),
    giveName: (index) =>
      this.#add("type", SECTION.import, [externName(`type${index}`), SORT.type, BOUND.equal, unsigned(index)]),
    resource: (id) => this.#once(id, () => this.#aliasImport("type", id)),
  };

  /** @param {Map<string, Interface>} interfaces */
  constructor(interfaces) {
    this.#interfaces = interfaces;
  }

  /**
   * @param {Unit} unit
   * @param {Buffer} bytes
   */
  instantiate(unit, bytes) {
    this.sections.push([SECTION.module, sized(bytes)]);
    const module = this.#count("module");
    const given = [...new Set(unit.imports.map((wanted) => wanted.module))].map((namespace) => {
      const items = unit.imports
        .filter((wanted) => wanted.module === namespace)
        .map(({ name: wanted, kind, from, as }) => {
          return [
            name(wanted),
            KINDS.indexOf(kind),
            unsigned(from === "node" ? this.#lower(as) : this.#coreExport(from, as, kind)),
          ];
        });
      return [
        name(namespace),
        SORT.coreInstance,
        unsigned(this.#add("coreInstance", SECTION.coreInstance, [1, vector(items)])),
      ];
    });
    this.#known.set(unit.name, this.#add("coreInstance", SECTION.coreInstance, [0, unsigned(module), vector(given)]));
  }

  /**
   * @param {string} exported
   * @param {import("../src/engine/layout.js").Signature} signature
   */
  export(exported, signature) {
    const [core, type] = [this.#coreExport("glue", exported, "function"), defineFunction(this.#scope, signature)];
    const lifted = this.#add("func", SECTION.canon, [CANON.lift, unsigned(core), this.#options(), unsigned(type)]);
    this.#add("func", SECTION.export, [externName(exported), SORT.func, unsigned(lifted), 0]);
  }

  /** @param {string} id */
  #lower(id) {
    if (id.includes("[drop]")) {
      return this.#add("function", SECTION.canon, [
        CANON.drop,
        unsigned(this.#scope.resource(id.replace("[drop]", ""))),
      ]);
    }
    return this.#add("function", SECTION.canon, [
      CANON.lower,
      unsigned(this.#aliasImport("func", id)),
      this.#options(),
    ]);
  }

  #options() {
    const [memory, realloc] = [
      this.#coreExport("engine", "memory", "memory"),
      this.#coreExport("allocator", "realloc", "function"),
    ];
    return vector([
      [CANON.memory, unsigned(memory)],
      [CANON.realloc, unsigned(realloc)],
    ]);
  }

  /** @type {(unit: string, item: string, kind: string) => number} */
  #coreExport = (unit, item, kind) =>
    this.#once(`${unit} ${item}`, () => {
      const instance = unsigned(this.#known.get(unit) ?? 0);
      return this.#add(kind, SECTION.alias, [SORT.core, KINDS.indexOf(kind), ALIAS.coreExport, instance, name(item)]);
    });

  /**
   * @param {"func" | "type"} sort
   * @param {string} id An interface's id, `#`, and an item's name.
   */
  #aliasImport(sort, id) {
    const [owner, item] = id.split("#");
    const instance = this.#once(owner, () => {
      const type = this.#scope.define(this.#interfaceType(/** @type {Interface} */ (this.#interfaces.get(owner))));
      return this.#add("instance", SECTION.import, [externName(owner), SORT.instance, unsigned(type)]);
    });
    return this.#add(sort, SECTION.alias, [SORT[sort], ALIAS.export, unsigned(instance), name(item)]);
  }

  /** @param {Interface} owner */
  #interfaceType({ id, resources, functions }) {
    /** @type {Bytes[]} */
    const declarations = [];
    let count = 0;
    const declareType = (/** @type {Bytes} */ declaration) => (declarations.push(declaration), count++);
    const exportType = (/** @type {string} */ label, /** @type {Bytes} */ bound) =>
      declareType([DECLARE.export, externName(label), SORT.type, bound]);
    const indices = new Map(resources.map((resource) => [`${id}#${resource}`, exportType(resource, BOUND.resource)]));
    /** @type {Scope} */
    const scope = {
      define: (definition) => declareType([DECLARE.type, definition]),
      giveName: (index) => exportType(`type${index}`, [BOUND.equal, unsigned(index)]),
      resource: (resource) => {
        if (!indices.has(resource)) {
          const outer = declareType([
            DECLARE.alias,
            SORT.type,
            ALIAS.outer,
            1,
            unsigned(this.#scope.resource(resource)),
          ]);
          indices.set(resource, exportType(resource.split("#")[1], [BOUND.equal, unsigned(outer)]));
        }
        return /** @type {number} */ (indices.get(resource));
      },
    };
    for (const [label, signature] of functions) {
      const type = defineFunction(scope, signature);
      declarations.push([DECLARE.export, externName(label), SORT.func, unsigned(type)]);
    }
    return [DECLARE.instanceType, vector(declarations)];
  }

  /**
   * Appends a section of one item, and gives the item's index among its sort.
   * @param {string} sort
   * @param {number} section
   * @param {Bytes} item
   */
  #add(sort, section, item) {
    this.sections.push([section, sized(vector([item]))]);
    return this.#count(sort);
  }

  /** @param {string} sort */
  #count(sort) {
    this.#counts[sort] ??= 0;
    return this.#counts[sort]++;
  }

  /**
   * @param {string} key
   * @param {() => number} add
   */
  #once(key, add) {
    const index = this.#known.get(key) ?? add();
    this.#known.set(key, index);
    return index;
  }
}
