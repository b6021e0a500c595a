;; Saves the profile of a WASI command. The rewriter links these functions into the command.
;;
;; WASI reads and writes only the program's own memory, in which no place is known to be free. So this borrows the
;; start of it, keeps those bytes in locals meanwhile, and puts them back.
(module
  (import "wasi_snapshot_preview1" "environ_sizes_get" (func $environ_sizes_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $environ_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_prestat_get" (func $fd_prestat_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_prestat_dir_name" (func $fd_prestat_dir_name (param i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $fd_close (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock_time_get (param i32 i64 i32) (result i32)))
  (import "program" "counter" (func $counter (param i32) (result i64)))

  ;; This is the first function, and the one that the command calls.
  (func $save
    (if (global.get {{IS_SAVED}}) (then (return)))
    (global.set {{IS_SAVED}} (i32.const 1))
    (call $borrow (i32.const 0)))

  ;; Each call keeps 256 bytes. The innermost one saves the profile.
  (func $borrow (param $at i32) (local {{32 WORDS}})
    (if (i32.ge_u (local.get $at) (i32.const 4096))
      (then
        (if (i32.ge_u (local.get $at) (call $environment_end))
          (then (call $save_profile) (return)))))
    {{KEEP THE WORDS}}
    (call $borrow (i32.add (local.get $at) (i32.const 256)))
    {{RESTORE THE WORDS}})

  ;; The environment goes at 4096: a pointer for each variable, and then their text. One that would not end in the first
  ;; page counts as empty. The number of variables is left at 0.
  (func $environment_end (result i32) (local $end i64)
    (if (call $environ_sizes_get (i32.const 0) (i32.const 4)) (then (return (i32.const 4096))))
    (local.set $end
      (i64.add (i64.const 4096) (i64.add (i64.mul (i64.load32_u (i32.const 0)) (i64.const 4)) (i64.load32_u (i32.const 4)))))
    (select (i32.wrap_i64 (local.get $end)) (i32.const 4096) (i64.le_u (local.get $end) (i64.const 0x10000))))

  (func $variable (result i32)
    (local $end i32) (local $text i32) (local $next i32) (local $length i32)
    (local.set $end (call $environment_end))
    (if (i32.eq (local.get $end) (i32.const 4096)) (then (return (i32.const 0))))
    (local.set $next (i32.add (i32.const 4096) (i32.mul (i32.load (i32.const 0)) (i32.const 4))))
    (if (call $environ_get (i32.const 4096) (local.get $next)) (then (return (i32.const 0))))
    (local.set $text (local.get $next))
    (loop $bytes (result i32)
      (if (i32.ge_u (local.get $next) (local.get $end)) (then (return (i32.const 0))))
      (if (i32.eqz (i32.load8_u (local.get $next)))
        (then
          (local.set $length (call $names_variable (local.get $text) (i32.sub (local.get $next) (local.get $text))))
          (local.set $text (i32.add (local.get $text) (local.get $length)))
          (if (i32.and (i32.ne (local.get $length) (i32.const 0)) (i32.eq (i32.load8_u (local.get $text)) (i32.const 0x3d)))
            (then
              (local.set $text (i32.add (local.get $text) (i32.const 1)))
              (call $found (local.get $text) (i32.sub (local.get $next) (local.get $text)))
              (return (i32.ne (local.get $next) (local.get $text)))))
          (local.set $text (i32.add (local.get $next) (i32.const 1)))))
      (local.set $next (i32.add (local.get $next) (i32.const 1)))
      (br $bytes)))

  (func $current_folder (call $found (i32.const 0) (i32.const 0)))

  ;; Preopened folders are numbered from 3. The program may have closed some, so a gap does not end them.
  (func $folder_count (result i32) (i32.const 128))

  (func $folder (param $n i32) (result i32) (local $size i32)
    (local.set $n (i32.add (local.get $n) (i32.const 3)))
    (if (call $fd_prestat_get (local.get $n) (i32.const 0)) (then (return (i32.const -1))))
    (local.set $size (i32.load (i32.const 4)))
    (if (i32.or (i32.eqz (local.get $size)) (i32.gt_u (local.get $size) (i32.const 1024)))
      (then (call $found (i32.const 128) (i32.const 0)) (return (select (i32.const -1) (local.get $n) (local.get $size)))))
    (if (call $fd_prestat_dir_name (local.get $n) (i32.const 128) (local.get $size)) (then (return (i32.const -1))))
    ;; Some engines count a NUL at the end of the name.
    (call $found (i32.const 128) (i32.sub (local.get $size) (i32.eqz (i32.load8_u offset=127 (local.get $size)))))
    (local.get $n))

  ;; The low bits of the time. Bun's `random_get` would fill all of the memory.
  (func $random (result i32)
    (drop (call $clock_time_get (i32.const 0) (i64.const 1) (i32.const 0)))
    (i32.load (i32.const 0)))

  ;; Gives the new file, or -2 if the name is taken, or -1.
  (func $create (param $folder i32) (param $path i32) (param $size i32) (result i32) (local $errno i32)
    (local.set $errno
      (call $path_open (local.get $folder) (i32.const 0) (local.get $path) (local.get $size)
        (i32.const 5 (; creat, excl ;)) (i64.const 0x40 (; fd_write ;)) (i64.const 0) (i32.const 0) (i32.const 0)))
    (if (i32.eqz (local.get $errno)) (then (return (i32.load (i32.const 0)))))
    (select (i32.const -2) (i32.const -1) (i32.eq (local.get $errno) (i32.const 20 (; exist ;)))))

  ;; The profile passes through the bytes from 128 to 4096, a word at a time: first its head, and then the counters.
  (func $write_profile (param $file i32) (result i32) (local $word i32) (local $at i32)
    (local.set $at (i32.const 128))
    (loop $words
      (if (i32.lt_u (local.get $word) (i32.const {{HEAD_WORDS}}))
        (then (drop (call $load (local.get $at) (i32.mul (local.get $word) (i32.const 8)) (i32.const 8))))
        (else (i64.store (local.get $at) (call $counter (i32.sub (local.get $word) (i32.const {{HEAD_WORDS}}))))))
      (local.set $word (i32.add (local.get $word) (i32.const 1)))
      (local.set $at (i32.add (local.get $at) (i32.const 8)))
      (if (i32.or (i32.eq (local.get $at) (i32.const 4096)) (i32.eq (local.get $word) (i32.const {{PROFILE_WORDS}})))
        (then
          (if (i32.eqz (call $write (local.get $file) (i32.const 128) (local.get $at))) (then (return (i32.const 0))))
          (local.set $at (i32.const 128))))
      (br_if $words (i32.lt_u (local.get $word) (i32.const {{PROFILE_WORDS}}))))
    (i32.const 1))

  (func $write (param $file i32) (param $at i32) (param $end i32) (result i32)
    (loop $parts
      (i32.store (i32.const 0) (local.get $at))
      (i32.store (i32.const 4) (i32.sub (local.get $end) (local.get $at)))
      (if (call $fd_write (local.get $file) (i32.const 0) (i32.const 1) (i32.const 8)) (then (return (i32.const 0))))
      (if (i32.eqz (i32.load (i32.const 8))) (then (return (i32.const 0))))
      (local.set $at (i32.add (local.get $at) (i32.load (i32.const 8))))
      (br_if $parts (i32.lt_u (local.get $at) (local.get $end))))
    (i32.const 1))

  (func $close (param $file i32) (drop (call $fd_close (local.get $file))))

  (func $print (param $text i32) (param $size i32)
    (drop (call $write (i32.const 2) (local.get $text) (i32.add (local.get $text) (local.get $size)))))

  {{SAVE}})
