;; A function that checks its stack and can be resumed, as Go's do.
(module
  (import "gojs" "runtime.wasmExit" (func (param i32)))
  (memory 1)
  (global $sp (mut i32) (i32.const 0))
  (global $g (mut i64) (i64.const 0))
  (func (export "getsp") (result i32) (global.get $sp))
  (func $main.main (param i32) (result i32) (local i32)
    (block (block (br_table 0 1 (local.get 0)))
      (if (i32.le_u (local.get 1) (i32.load offset=16 (i32.wrap_i64 (global.get $g))))
        (then (i64.store (local.get 1) (i64.const 0x10000)) (return (i32.const 1)))))
    (i32.const 0)))
