;; A command that follows none of wit-component's conventions. It could exit, but returns.
(component
  (import "wasi:cli/exit@0.2.0" (instance $exit (export "exit" (func (param "status" (result))))))
  (core func $exit (canon lower (func $exit "exit")))
  (core module $program
    (import "host" "leave" (func $leave (param i32)))
    (func $run (export "go") (result i32) (if (i32.const 0) (then (call $leave (i32.const 1)))) (i32.const 0))
    (func $after (export "after") (param i32)))
  (core instance $program (instantiate $program (with "host" (instance (export "leave" (func $exit))))))
  (func $run (result (result)) (canon lift (core func $program "go") (post-return (core func $program "after"))))
  (instance $run (export "run" (func $run)))
  (export "wasi:cli/run@0.2.0" (instance $run)))
