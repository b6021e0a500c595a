(module
  (import "env" "host" (func $host (param i32)))
  (memory 1)
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (func $_ZN4game4step17h5f1c0a9e3b7d2486E (export "step") (call $host (i32.const 1)))
  (func $_ZN3geo5PointIiE4moveEii (param i32) (result i32) (i32.add (local.get 0) (i32.const 1)))
  (func $_RNvNtCs1234_4game7physics5solve (call $foo))
  (func $foo (unreachable))
  (func (export "bar") (call $foo)))
