;; Functions that wasm-bindgen would interpret.
(module
  (import "__wbindgen_placeholder__" "__wbindgen_describe" (func $describe (param i32)))
  (func $inner (call $describe (i32.const 1)))
  (func $__wasm_call_ctors)
  (func (export "__wbindgen_describe_greet") (call $__wasm_call_ctors) (call $inner))
  (func (export "greet")))
