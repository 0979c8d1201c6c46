/** @param {unknown} value */
const tagOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** @type {(...tags: string[]) => (value: unknown) => boolean} */
const tagged =
  (...tags) =>
  (value) =>
    Object(value) === value && tags.includes(tagOf(value));

/** @type {(Kind: Function) => (value: unknown) => boolean} */
const instance = (Kind) => (value) => value instanceof Kind;

const never = () => false;

const types = {
  isAnyArrayBuffer: tagged("ArrayBuffer", "SharedArrayBuffer"),
  isArgumentsObject: tagged("Arguments"),
  isArrayBuffer: tagged("ArrayBuffer"),
  isArrayBufferView: ArrayBuffer.isView,
  isAsyncFunction: tagged("AsyncFunction", "AsyncGeneratorFunction"),
  isBigInt64Array: instance(BigInt64Array),
  isBigIntObject: tagged("BigInt"),
  isBigUint64Array: instance(BigUint64Array),
  isBooleanObject: tagged("Boolean"),
  isBoxedPrimitive: tagged("BigInt", "Boolean", "Number", "String", "Symbol"),
  isCryptoKey: tagged("CryptoKey"),
  isDataView: instance(DataView),
  isDate: instance(Date),
  isExternal: never,
  isFloat32Array: instance(Float32Array),
  isFloat64Array: instance(Float64Array),
  isGeneratorFunction: tagged("GeneratorFunction", "AsyncGeneratorFunction"),
  isGeneratorObject: tagged("Generator", "AsyncGenerator"),
  isInt16Array: instance(Int16Array),
  isInt32Array: instance(Int32Array),
  isInt8Array: instance(Int8Array),
  isKeyObject: tagged("KeyObject"),
  isMap: instance(Map),
  isMapIterator: tagged("Map Iterator"),
  isModuleNamespaceObject: tagged("Module"),
  isNativeError: instance(Error),
  isNumberObject: tagged("Number"),
  isPromise: instance(Promise),
  /** JavaScript has no way to tell. */
  isProxy: never,
  isRegExp: instance(RegExp),
  isSet: instance(Set),
  isSetIterator: tagged("Set Iterator"),
  isSharedArrayBuffer: tagged("SharedArrayBuffer"),
  isStringObject: tagged("String"),
  isSymbolObject: tagged("Symbol"),
  isTypedArray: instance(Object.getPrototypeOf(Uint8Array)),
  isUint16Array: instance(Uint16Array),
  isUint32Array: instance(Uint32Array),
  isUint8Array: instance(Uint8Array),
  isUint8ClampedArray: instance(Uint8ClampedArray),
  isWeakMap: instance(WeakMap),
  isWeakSet: instance(WeakSet),
};

export const {
  isAnyArrayBuffer, isArgumentsObject, isArrayBuffer, isArrayBufferView, isAsyncFunction, isBigInt64Array,
  isBigIntObject, isBigUint64Array, isBooleanObject, isBoxedPrimitive, isCryptoKey, isDataView, isDate, isExternal,
  isFloat32Array, isFloat64Array, isGeneratorFunction, isGeneratorObject, isInt16Array, isInt32Array, isInt8Array,
  isKeyObject, isMap, isMapIterator, isModuleNamespaceObject, isNativeError, isNumberObject, isPromise, isProxy,
  isRegExp, isSet, isSetIterator, isSharedArrayBuffer, isStringObject, isSymbolObject, isTypedArray, isUint16Array,
  isUint32Array, isUint8Array, isUint8ClampedArray, isWeakMap, isWeakSet,
} = types;
export default types;
