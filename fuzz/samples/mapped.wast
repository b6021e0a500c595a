;; Binaryen makes a source map of the lines that these comments give.
(module
  (func (export "run") (param i32) (result i32)
    ;;@ src/a.c:3:1
    (if (local.get 0) (then
      ;;@ src/b.c:7:5
      (return (i32.const 7))))
    ;;@ src/a.c:9:1
    (i32.const 9)))
