;; Two instances of a nested component, a module that it takes from outside, and one whose instances cannot be seen.
(component $root
  (core module $shared (func $double (export "double") (param i32) (result i32) (i32.add (local.get 0) (local.get 0))))
  (core module $given (func $unseen (export "unseen")))
  (component $taker (import "module" (core module $m)) (core instance (instantiate $m)))
  (instance (instantiate $taker (with "module" (core module $given))))
  (component $middle
    (component $inner
      (alias outer $root $shared (core module $m))
      (core instance $i (instantiate $m))
      (func (export "double") (param "n" u32) (result u32) (canon lift (core func $i "double"))))
    (instance $i (instantiate $inner))
    (export "double" (func $i "double")))
  (instance $one (instantiate $middle))
  (instance $other (instantiate $middle))
  (core func $one (canon lower (func $one "double")))
  (core func $other (canon lower (func $other "double")))
  (core module $top
    (import "" "one" (func $one (param i32) (result i32)))
    (import "" "other" (func $other (param i32) (result i32)))
    (func $never)
    (func $fail (export "fail") (call $crash))
    (func $crash unreachable)
    (func $eight (export "eight") (param i32) (result i32)
      (if (i32.eqz (local.get 0)) (then (call $never)))
      (call $one (call $other (call $one (local.get 0))))))
  (core instance $top (instantiate $top (with "" (instance (export "one" (func $one)) (export "other" (func $other))))))
  (func (export "fail") (canon lift (core func $top "fail")))
  (func (export "eight") (param "n" u32) (result u32) (canon lift (core func $top "eight"))))
