(module
  (import "env" "memory" (memory i64 1))
  (global $__stack_pointer (mut i64) (i64.const 4096))
  (data (i64.const 1024) "text")
  (func $load (export "load") (param i64) (result i32) (i32.load (local.get 0)))
  (func $grow (export "_initialize") (drop (memory.grow (i64.const 1)))))
