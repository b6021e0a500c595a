;; Saves the profile of a command component. The rewriter puts these definitions at the end of the component.
;;
;; It works in the memory of the collector, which leaves its first 4096 bytes free.
(import "wasi:io/error@{{VERSION}}" (instance $error (export "error" (type (sub resource)))))
(alias export $error "error" (type $error))
(import "wasi:io/streams@{{VERSION}}" (instance $streams
  (export "error" (type $e (eq $error)))
  (export "output-stream" (type $stream (sub resource)))
  (type $stream-error' (variant (case "last-operation-failed" (own $e)) (case "closed")))
  (export "stream-error" (type $stream-error (eq $stream-error')))
  (export "[method]output-stream.blocking-write-and-flush"
    (func (param "self" (borrow $stream)) (param "contents" (list u8)) (result (result (error $stream-error)))))))
(alias export $streams "output-stream" (type $output-stream))
(import "wasi:cli/stderr@{{VERSION}}" (instance $stderr
  (export "output-stream" (type $stream (eq $output-stream)))
  (export "get-stderr" (func (result (own $stream))))))
(import "wasi:cli/environment@{{VERSION}}" (instance $environment
  (export "get-environment" (func (result (list (tuple string string)))))
  (export "initial-cwd" (func (result (option string))))))
(import "wasi:random/random@{{VERSION}}" (instance $random (export "get-random-u64" (func (result u64)))))
(import "wasi:filesystem/types@{{VERSION}}" (instance $files
  (export "descriptor" (type $file (sub resource)))
  (type $error-code' (enum
    "access" "would-block" "already" "bad-descriptor" "busy" "deadlock" "quota" "exist" "file-too-large"
    "illegal-byte-sequence" "in-progress" "interrupted" "invalid" "io" "is-directory" "loop" "too-many-links"
    "message-size" "name-too-long" "no-device" "no-entry" "no-lock" "insufficient-memory" "insufficient-space"
    "not-directory" "not-empty" "not-recoverable" "unsupported" "no-tty" "no-such-device" "overflow" "not-permitted"
    "pipe" "read-only" "invalid-seek" "text-file-busy" "cross-device"))
  (export "error-code" (type $error-code (eq $error-code')))
  (type $path-flags' (flags "symlink-follow"))
  (export "path-flags" (type $path-flags (eq $path-flags')))
  (type $open-flags' (flags "create" "directory" "exclusive" "truncate"))
  (export "open-flags" (type $open-flags (eq $open-flags')))
  (type $descriptor-flags'
    (flags "read" "write" "file-integrity-sync" "data-integrity-sync" "requested-write-sync" "mutate-directory"))
  (export "descriptor-flags" (type $descriptor-flags (eq $descriptor-flags')))
  (export "[method]descriptor.open-at"
    (func (param "self" (borrow $file)) (param "path-flags" $path-flags) (param "path" string)
      (param "open-flags" $open-flags) (param "flags" $descriptor-flags) (result (result (own $file) (error $error-code)))))
  (export "[method]descriptor.write"
    (func (param "self" (borrow $file)) (param "buffer" (list u8)) (param "offset" u64)
      (result (result u64 (error $error-code)))))))
(alias export $files "descriptor" (type $descriptor))
(import "wasi:filesystem/preopens@{{VERSION}}" (instance $preopens
  (export "descriptor" (type $folder (eq $descriptor)))
  (export "get-directories" (func (result (list (tuple (own $folder) string)))))))

;; Where the host puts the lists and texts that it returns. They are needed only once, so nothing is freed.
(core module $heap
  (import "collector" "memory" (memory 0))
  (global $next (mut i32) (i32.const 0))
  (func (export "realloc") (param $old i32) (param $old_size i32) (param $align i32) (param $size i32) (result i32)
    (local $new i32)
    (if (i32.eqz (global.get $next)) (then (global.set $next (i32.shl (memory.size) (i32.const 16)))))
    (local.set $new (i32.and (i32.add (global.get $next) (i32.const 7)) (i32.const -8)))
    (global.set $next (i32.add (local.get $new) (local.get $size)))
    (drop (memory.grow (i32.sub (i32.add (i32.shr_u (global.get $next) (i32.const 16)) (i32.const 1)) (memory.size))))
    (memory.copy (local.get $new) (local.get $old)
      (select (local.get $old_size) (local.get $size) (i32.lt_u (local.get $old_size) (local.get $size))))
    (local.get $new))
  (func (export "ignore") (param i32)))
(core instance $heap (instantiate $heap (with "collector" (instance {{COLLECTOR}}))))
(alias core export {{COLLECTOR}} "memory" (core memory $memory))
(alias core export $heap "realloc" (core func $realloc))

(core func $get-stderr (canon lower (func $stderr "get-stderr")))
(core func $print (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))
(core func $get-environment (canon lower (func $environment "get-environment") (memory $memory) (realloc $realloc)))
(core func $initial-cwd (canon lower (func $environment "initial-cwd") (memory $memory) (realloc $realloc)))
(core func $get-random (canon lower (func $random "get-random-u64")))
(core func $get-directories (canon lower (func $preopens "get-directories") (memory $memory) (realloc $realloc)))
(core func $open-at (canon lower (func $files "[method]descriptor.open-at") (memory $memory)))
(core func $write (canon lower (func $files "[method]descriptor.write") (memory $memory)))
(core func $close (canon resource.drop $descriptor))

(core module $saver
  (@name "cargo-instrument:saver")
  (import "collector" "memory" (memory 0))
  (import "collector" "__instrument_profile" (func $profile (result i32)))
  (import "host" "get-stderr" (func $get-stderr (result i32)))
  (import "host" "print" (func $write-and-flush (param i32 i32 i32 i32)))
  (import "host" "get-environment" (func $get-environment (param i32)))
  (import "host" "initial-cwd" (func $initial-cwd (param i32)))
  (import "host" "get-random" (func $get-random (result i64)))
  (import "host" "get-directories" (func $get-directories (param i32)))
  (import "host" "open-at" (func $open-at (param i32 i32 i32 i32 i32 i32 i32)))
  (import "host" "write" (func $write (param i32 i32 i32 i64 i32)))
  (import "host" "close" (func $close (param i32)))
  (import "host" "run" (func $program (result i32)))
  (import "host" "post-return" (func $post-return (param i32)))
  {{IMPORTED_HOOKS}}
  {{FILLED_HOOKS}}
  (data "{{TEXTS}}")
  (global $is_saved (mut i32) (i32.const 0))
  (global $folders (mut i32) (i32.const 0))
  (global $folder_count (mut i32) (i32.const 0))

  ;; The engine would call the post-return function too late for it to be counted.
  (func $run (export "run") (result i32) (local $status i32)
    (call $post-return (local.tee $status (call $program)))
    (call $save)
    (local.get $status))

  (func $save (export "__instrument_save")
    (if (global.get $is_saved) (then (return)))
    (global.set $is_saved (i32.const 1))
    (call $get-directories (i32.const 0))
    (global.set $folders (i32.load (i32.const 0)))
    (global.set $folder_count (i32.load (i32.const 4)))
    (call $save_profile))

  (func $variable (result i32) (local $pair i32) (local $end i32) (local $size i32)
    (call $get-environment (i32.const 0))
    (local.set $pair (i32.load (i32.const 0)))
    (local.set $end (i32.add (local.get $pair) (i32.mul (i32.load (i32.const 4)) (i32.const 16))))
    (loop $pairs (result i32)
      (if (i32.ge_u (local.get $pair) (local.get $end)) (then (return (i32.const 0))))
      (local.set $size (i32.load offset=4 (local.get $pair)))
      (if (i32.and
            (i32.ne (local.get $size) (i32.const 0))
            (i32.eq (call $names_variable (i32.load (local.get $pair)) (local.get $size)) (local.get $size)))
        (then
          (call $found (i32.load offset=8 (local.get $pair)) (i32.load offset=12 (local.get $pair)))
          (return (i32.load offset=12 (local.get $pair)))))
      (local.set $pair (i32.add (local.get $pair) (i32.const 16)))
      (br $pairs)))

  (func $current_folder
    (call $initial-cwd (i32.const 0))
    (if (i32.load8_u (i32.const 0))
      (then (call $found (i32.load (i32.const 4)) (i32.load (i32.const 8))))
      (else (call $found (i32.const 0) (i32.const 0)))))

  (func $folder_count (result i32) (global.get $folder_count))

  (func $folder (param $n i32) (result i32)
    (local.set $n (i32.add (global.get $folders) (i32.mul (local.get $n) (i32.const 12))))
    (call $found (i32.load offset=4 (local.get $n)) (i32.load offset=8 (local.get $n)))
    (i32.load (local.get $n)))

  (func $random (result i32) (i32.wrap_i64 (call $get-random)))

  ;; Gives the new file, or -2 if the name is taken, or -1.
  (func $create (param $folder i32) (param $path i32) (param $size i32) (result i32)
    (call $open-at (local.get $folder) (i32.const 0) (local.get $path) (local.get $size)
      (i32.const 5 (; create, exclusive ;)) (i32.const 2 (; write ;)) (i32.const 0))
    (if (i32.eqz (i32.load8_u (i32.const 0))) (then (return (i32.load (i32.const 4)))))
    (select (i32.const -2) (i32.const -1) (i32.eq (i32.load8_u (i32.const 4)) (i32.const 7 (; exist ;)))))

  (func $write_profile (param $file i32) (result i32) (local $list i32) (local $done i32) (local $left i32)
    (local.set $list (call $profile))
    (loop $parts (result i32)
      (local.set $left (i32.sub (i32.load offset=4 (local.get $list)) (local.get $done)))
      (if (i32.eqz (local.get $left)) (then (return (i32.const 1))))
      (call $write (local.get $file) (i32.add (i32.load (local.get $list)) (local.get $done))
        (select (local.get $left) (i32.const 0x100000) (i32.lt_u (local.get $left) (i32.const 0x100000)))
        (i64.extend_i32_u (local.get $done)) (i32.const 0))
      (if (i32.or (i32.load8_u (i32.const 0)) (i32.eqz (i32.load (i32.const 8)))) (then (return (i32.const 0))))
      (local.set $done (i32.add (local.get $done) (i32.load (i32.const 8))))
      (br $parts)))

  (func $print (param $text i32) (param $size i32)
    (call $write-and-flush (call $get-stderr) (local.get $text) (local.get $size) (i32.const 0)))

  {{SAVE}})

{{PROGRAM}}
(core instance $saver (instantiate $saver
  (with "collector" (instance {{COLLECTOR}}))
  {{HOOKED_INSTANCES}}
  (with "host" (instance
    (export "get-stderr" (func $get-stderr))
    (export "print" (func $print))
    (export "get-environment" (func $get-environment))
    (export "initial-cwd" (func $initial-cwd))
    (export "get-random" (func $get-random))
    (export "get-directories" (func $get-directories))
    (export "open-at" (func $open-at))
    (export "write" (func $write))
    (export "close" (func $close))
    (export "post-return" (func {{POST_RETURN}}))
    (export "run" (func {{RUN}}))))))
(func $run (result (result)) (canon lift (core func $saver "run")))
(instance $run (export "run" (func $run)))
(export "{{INTERFACE}}" (instance $run))
