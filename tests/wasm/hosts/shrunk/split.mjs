// Uses all of tests/cases/wasm/split.wat.

export const newMemory = () => new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true });

export function imports(memory, eager = 0, reenter = (value) => value) {
  return { host: { eager, memory, reenter } };
}

export function attempt(action) {
  try {
    return action();
  } catch (error) {
    return error.name;
  }
}

/** Gives all that two instances of the module can be seen to do. */
export async function exercise(module, memory = newMemory()) {
  const { exports: one } = new WebAssembly.Instance(module, imports(memory, 0, (value) => one.double(value)));
  const before = [one.table.get(0), one.table.get(1), one.table.get(2)];
  const seen = [Object.keys(one), Object.isFrozen(one), one.double.length, one.warm(7), one.add(2n), one.warm(7)];
  const { exports: other } = await WebAssembly.instantiate(module, imports(newMemory(), 1));
  const isSame = (reference, slot) => reference === before[slot] && reference === one.table.get(slot);
  seen.push(other.add(0n), one.add(0n), one.references().map(isSame), before[0] === one.double);
  seen.push(one.chosen.value === one.double, one.table.grow(1), one.grow(), one.table.length, other.table.length);
  seen.push(one.table.get(4) === one.table.get(5), one.through(5, 9), one.through(0, 9), one.through(2, 9));
  one.table.set(0, other.double);
  seen.push(one.double(4), one.table.get(0) === other.double, one.segments(), one.through(1, 9), attempt(one.segments));
  seen.push(one.swap("a"), one.swap("b"), other.swap("c"), one.lane(), one.callback(3), one.even(1_000_001));
  seen.push(one.count(), attempt(() => one.divide(0)), attempt(() => one.through(3, 0)));
  return seen;
}
