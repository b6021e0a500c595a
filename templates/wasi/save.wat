;; Chooses a folder and a name for a command's profile, and has it written. preview1.wat and preview2.wat each put these
;; functions in a module, with those that talk to the host. A word in double braces is filled in by the rewriter: a
;; text's name stands for the two arguments of `$load`.
;;
;; It works in the first 4096 bytes of memory:
;;      0  what the host returns
;;     64  the start and the end of the text that `$variable`, `$current_folder` or `$folder` found
;;    128  the name of a preopened folder, up to 1024 bytes
;;   1152  the profile's path, of which the folder may take 1024 bytes
;;   3072  a message, or the variable's name

(func $save_profile (local $file i32) (local $is_astray i32) (local $n i32)
  (block $created
    (if (call $variable)
      (then
        (local.set $file (call $create_below (i32.load (i32.const 64)) (i32.load (i32.const 68))))
        (br_if $created (i32.ge_s (local.get $file) (i32.const 0)))
        (local.set $is_astray (i32.const 1))))
    (call $current_folder)
    (local.set $file (call $create_below (i32.load (i32.const 64)) (i32.load (i32.const 68))))
    (loop $folders
      (br_if $created (i32.ge_s (local.get $file) (i32.const 0)))
      (if (i32.ge_u (local.get $n) (call $folder_count))
        (then (call $tell {{NO_FOLDER}}) (return)))
      (local.set $file (call $create_in (call $folder (local.get $n)) (i32.const 0) (i32.const 0)))
      (local.set $n (i32.add (local.get $n) (i32.const 1)))
      (br $folders)))
  (if (call $write_profile (local.get $file))
    (then (if (local.get $is_astray) (then (call $tell {{ASTRAY}}))))
    (else (call $tell {{UNWRITTEN}})))
  (call $close (local.get $file)))

;; Creates the profile in the folder with this path, through the preopened folder that has most of the path as its name.
(func $create_below (param $path i32) (param $end i32) (result i32)
  (local $n i32) (local $folder i32) (local $rest i32) (local $best i32) (local $best_rest i32)
  (local.set $path (call $without_root (local.get $path) (local.get $end)))
  (local.set $best (i32.const -1))
  (loop $folders
    (if (i32.lt_u (local.get $n) (call $folder_count))
      (then
        (local.set $folder (call $folder (local.get $n)))
        (if (i32.ge_s (local.get $folder) (i32.const 0))
          (then
            (local.set $rest (call $after_folder (local.get $path) (local.get $end)))
            (if (i32.gt_s (local.get $rest)
                  (select (local.get $best_rest) (i32.const -1) (i32.ge_s (local.get $best) (i32.const 0))))
              (then (local.set $best (local.get $folder)) (local.set $best_rest (local.get $rest))))))
        (local.set $n (i32.add (local.get $n) (i32.const 1)))
        (br $folders))))
  (call $create_in (local.get $best) (call $without_root (local.get $best_rest) (local.get $end)) (local.get $end)))

;; Skips `/` and `./`. As in wasi-libc, `/`, `.` and no name at all are one folder.
(func $without_root (param $at i32) (param $end i32) (result i32)
  (loop $bytes
    (if (i32.lt_u (local.get $at) (local.get $end))
      (then
        (if (i32.or
              (i32.eq (i32.load8_u (local.get $at)) (i32.const 0x2f))
              (i32.and
                (i32.eq (i32.load8_u (local.get $at)) (i32.const 0x2e))
                (call $ends_name (i32.add (local.get $at) (i32.const 1)) (local.get $end))))
          (then (local.set $at (i32.add (local.get $at) (i32.const 1))) (br $bytes))))))
  (local.get $at))

(func $ends_name (param $at i32) (param $end i32) (result i32)
  (if (i32.ge_u (local.get $at) (local.get $end)) (then (return (i32.const 1))))
  (i32.eq (i32.load8_u (local.get $at)) (i32.const 0x2f)))

;; Where the path goes on after the name that `$folder` found, or -1 if it is not in that folder.
(func $after_folder (param $path i32) (param $end i32) (result i32) (local $name i32) (local $size i32)
  (local.set $name (call $without_root (i32.load (i32.const 64)) (i32.load (i32.const 68))))
  (local.set $size (i32.sub (i32.load (i32.const 68)) (local.get $name)))
  (if (i32.eqz (local.get $size)) (then (return (local.get $path))))
  (if (call $ends_name (i32.sub (i32.load (i32.const 68)) (i32.const 1)) (i32.load (i32.const 68)))
    (then (local.set $size (i32.sub (local.get $size) (i32.const 1)))))
  (if (i32.le_u (local.get $size) (i32.sub (local.get $end) (local.get $path)))
    (then
      (if (i32.and
            (call $equal (local.get $path) (local.get $name) (local.get $size))
            (call $ends_name (i32.add (local.get $path) (local.get $size)) (local.get $end)))
        (then (return (i32.add (local.get $path) (local.get $size)))))))
  (i32.const -1))

(func $equal (param $one i32) (param $other i32) (param $size i32) (result i32)
  (loop $bytes (result i32)
    (if (i32.eqz (local.get $size)) (then (return (i32.const 1))))
    (local.set $size (i32.sub (local.get $size) (i32.const 1)))
    (br_if $bytes
      (i32.eq
        (i32.load8_u (i32.add (local.get $one) (local.get $size)))
        (i32.load8_u (i32.add (local.get $other) (local.get $size)))))
    (i32.const 0)))

;; Creates NAME.NUMBER.iprof at a path below a folder, and gives the file or -1. WASI has no process id, so the number
;; is arbitrary. Some engines give every run the same time and randomness, so it counts on past those that are taken.
(func $create_in (param $folder i32) (param $path i32) (param $end i32) (result i32)
  (local $size i32) (local $digits i32) (local $number i32) (local $file i32)
  (local.set $size (i32.sub (local.get $end) (local.get $path)))
  (if (i32.or (i32.lt_s (local.get $folder) (i32.const 0)) (i32.gt_u (local.get $size) (i32.const 1024)))
    (then (return (i32.const -1))))
  (memory.copy (i32.const 1152) (local.get $path) (local.get $size))
  (i32.store8 offset=1152 (local.get $size) (i32.const 0x2f))
  (local.set $digits (i32.add (i32.add (i32.const 1152) (local.get $size)) (i32.ne (local.get $size) (i32.const 0))))
  (local.set $digits (call $load (local.get $digits) {{FILE_NAME}}))
  (local.set $end (call $load (i32.add (local.get $digits) (i32.const 10)) {{EXTENSION}}))
  (local.set $number (call $random))
  (loop $numbers
    (call $spell (local.get $number) (local.get $digits) (i32.const 10))
    (local.set $file (call $create (local.get $folder) (i32.const 1152) (i32.sub (local.get $end) (i32.const 1152))))
    (local.set $number (i32.add (local.get $number) (i32.const 1)))
    (br_if $numbers (i32.eq (local.get $file) (i32.const -2))))
  (local.get $file))

(func $spell (param $number i32) (param $at i32) (param $digits i32)
  (loop $next
    (local.set $digits (i32.sub (local.get $digits) (i32.const 1)))
    (i32.store8
      (i32.add (local.get $at) (local.get $digits))
      (i32.add (i32.const 0x30) (i32.rem_u (local.get $number) (i32.const 10))))
    (local.set $number (i32.div_u (local.get $number) (i32.const 10)))
    (br_if $next (local.get $digits))))

;; Whether this text starts with the variable's name. If so, it gives the length of the name.
(func $names_variable (param $text i32) (param $size i32) (result i32) (local $length i32)
  (local.set $length (i32.sub (call $load (i32.const 3072) {{VARIABLE}}) (i32.const 3072)))
  (if (i32.lt_u (local.get $size) (local.get $length)) (then (return (i32.const 0))))
  (select (local.get $length) (i32.const 0) (call $equal (local.get $text) (i32.const 3072) (local.get $length))))

(func $found (param $text i32) (param $size i32)
  (i32.store (i32.const 64) (local.get $text))
  (i32.store (i32.const 68) (i32.add (local.get $text) (local.get $size))))

(func $tell (param $offset i32) (param $size i32)
  (drop (call $load (i32.const 3072) (local.get $offset) (local.get $size)))
  (call $print (i32.const 3072) (local.get $size)))

;; Copies from the data segment that the rewriter adds, and gives the end of the copy.
(func $load (param $to i32) (param $offset i32) (param $size i32) (result i32)
  (memory.init {{SEGMENT}} (local.get $to) (local.get $offset) (local.get $size))
  (i32.add (local.get $to) (local.get $size)))
