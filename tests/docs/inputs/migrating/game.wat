(module
  (func $walk)
  (func $sing)
  (func $play (export "play") (call $walk)))
