;; What wabt cannot assemble: GC and `try_table`. The wide type has every function's code checked against the limits.
(module
  (type $point (struct (field $x (mut i32))))
  (type $bytes (array (mut i8)))
  (type $maker (func (result (ref $point))))
  (import "env" "wide" (func (param 
    i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32
    i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
  (memory $first 1)
  (memory $second 1)
  (tag $oops (param i32))
  (global $chosen (ref $maker) (ref.func $make))
  (func $make (type $maker) (struct.new $point (i32.const 1)))
  (func $forward (type $maker) (return_call_ref $maker (global.get $chosen)))
  (func $cast (export "cast") (param anyref) (result (ref $point))
    (block $found (result (ref $point))
      (drop (br_on_cast $found anyref (ref $point) (local.get 0)))
      (drop (array.new_default $bytes (i32.load $second (i32.const 0))))
      (call_ref $maker (global.get $chosen))))
  (func $catcher (export "run") (result i32)
    (block $caught (result i32)
      (throw_ref
        (block $other (result exnref)
          (try_table (catch $oops $caught) (catch_all_ref $other) (throw $oops (i32.const 3)))
          (unreachable))))))
